"""TransE and TransH, trained by a margin loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from refactor_kg import nn
from refactor_kg.facts import FactTable
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.energies.triple_scorer import TripleMethod, TripleScorer
from refactor_kg.training import ResumableBatches, Scorer
from refactor_kg.training.negative_sampling import with_corruptions


@dataclass(frozen=True, kw_only=True)
class TransE(TripleMethod):
    """A relation is a translation from head to tail (Bordes et al. 2013).

    Args:
        channels: The width of the entities' and relations' vectors.
        learning_rate: The length of a vector's first step. The optimiser is row-wise AdaGrad.
        batch_size: Facts per step, but never more than a quarter of them.
        epochs: Passes over the facts. By default 25,000 / √facts, and at most 400.
        margin: By how much a fact's energy should be below its corruption's.
        self_loops: The share of corruptions that join an entity to itself.

    Example:
        >>> rk.LinkPredictor(rk.models.TransE(channels=100, margin=2.0))
        LinkPredictor('transe', not fitted)
    """

    name: ClassVar[str] = "transe"

    margin: float = 4.0
    self_loops: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_number("margin")
        self._require_number("self_loops", zero_allowed=True, below=1)


@dataclass(frozen=True)
class TransH(TransE):
    """`TransE` within a hyperplane of each relation's own (Wang et al. 2014).

    Args:
        channels: The width of the entities' and relations' vectors.
        learning_rate: The length of a vector's first step. The optimiser is row-wise AdaGrad.
        batch_size: Facts per step, but never more than a quarter of them.
        epochs: Passes over the facts. By default 25,000 / √facts, and at most 400.
        margin: By how much a fact's energy should be below its corruption's.
        self_loops: The share of corruptions that join an entity to itself.

    Example:
        >>> rk.LinkPredictor(rk.models.TransH(channels=100, margin=2.0))
        LinkPredictor('transh', not fitted)
    """

    name: ClassVar[str] = "transh"


TRANSLATIONS = {TransE.name: nn.TransE, TransH.name: nn.TransH}


def translation_scorer(method: TransE, graph: KnowledgeGraph) -> Scorer:
    sizes = len(graph.entities), len(graph.relations), method.channels
    return MarginScorer(method, graph, TRANSLATIONS[method.name](*sizes, sparse=True))


class MarginScorer(TripleScorer):
    method: TransE

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        """A pair beyond the margin has no gradient, and soon most are. A cheap pass finds them."""
        graph_index, self_loops = self.graph_index.of(facts), self.method.self_loops
        for batch in self.triple_batches(facts, batches):
            pairs = with_corruptions(batch, graph_index, self_loops, batches.generator)
            pairs = pairs.to(self.device)
            true, false = self._pair_scores(pairs[:, :, self._may_violate(pairs)])
            yield (self.method.margin - true + false).relu().sum() / batch.size(1)

    @torch.no_grad()
    def _may_violate(self, pairs: Tensor) -> Tensor:
        true, false = self._pair_scores(pairs)
        return ~(true - false >= self.method.margin)  # NaN must reach the loss.

    def _pair_scores(self, pairs: Tensor) -> Tensor:
        return self.module(*pairs.flatten(1)).view(2, -1)
