"""NeuRAN: an embedding's energy, plus a penalty for each axiom that a fact strains."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.nn import Module

from refactor_kg import nn
from refactor_kg.errors import InputError
from refactor_kg.facts import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.energies.pyg import build_kge, kge_name
from refactor_kg.models.energies.translation import TRANSLATIONS, MarginScorer, TransE
from refactor_kg.models.energies.triple_scorer import triples
from refactor_kg.nn.axioms.neuran import AXIOMS
from refactor_kg.training import ResumableBatches


@dataclass(frozen=True, kw_only=True)
class NeuRAN(TransE):
    """An embedding that also checks each fact against learned axioms (Li et al.).

    A fact's energy is `E_embedding + weight · Σ (1 − P_axiom)`. It is trained as `TransE` is.

    Args:
        channels: The width of the entities' and relations' vectors.
        learning_rate: The length of a vector's first step. The optimiser is row-wise AdaGrad.
        batch_size: Facts per step, but never more than a quarter of them.
        epochs: Passes over the facts. By default 25,000 / √facts, and at most 400.
        margin: By how much a fact's energy should be below its corruption's.
        self_loops: The share of corruptions that join an entity to itself.
        embedding: `"transe"`, `"transh"`, or a `KGEModel` as `PyG` takes it.
        axioms: The names of the axioms that are switched on, as a list or with commas.
        weight: The axioms' weight, λ.
        type_channels: The width of the type vectors.
        max_neighbours: The most relations in an entity's neighbourhood.

    Example:
        >>> rk.models.NeuRAN(embedding="transh", axioms="domain,range").axioms
        ('domain', 'range')
    """

    name: ClassVar[str] = "neuran"

    embedding: str | type = "transe"
    axioms: tuple[str, ...] = AXIOMS
    weight: float = 0.05
    type_channels: int = 20
    max_neighbours: int = 32
    self_loops: float = 0.002

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("type_channels", "max_neighbours")
        self._require_number("weight", zero_allowed=True)
        if not (isinstance(self.embedding, str) and self.embedding in TRANSLATIONS):
            object.__setattr__(self, "embedding", kge_name(self.embedding))
        object.__setattr__(self, "axioms", _as_axioms(self.axioms))


class AxiomScorer(MarginScorer):
    module: nn.NeuRAN

    def __init__(self, method: NeuRAN, graph: KnowledgeGraph) -> None:
        kind = TRANSLATIONS.get(str(method.embedding), method.embedding)
        kge = build_kge(kind, graph, method.channels, {})
        options = method.type_channels, method.weight, method.axioms, method.max_neighbours
        super().__init__(method, graph, nn.NeuRAN(kge, *options))
        self._index(graph.table)

    @property
    def kge(self) -> Module:
        return self.module.kge

    def observe(self, facts: FactTable) -> None:
        before = self.graph_index
        super().observe(facts)
        if self.graph_index is not before:
            self._index(facts)

    def _index(self, facts: FactTable) -> None:
        columns = triples(facts.to(self.device))
        self.module.observe(columns[::2], columns[1])

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        self.observe(facts)
        return super().losses(facts, batches)

    def _terms(self, facts: FactTable) -> dict[str, Tensor]:
        head, relation, tail = triples(facts)
        return self.module.terms(head, relation, tail, self.graph_index.known.contains(facts))

    def _may_violate(self, pairs: Tensor) -> Tensor:
        true, false = self.kge(*pairs.flatten(1)).view(2, -1)
        return ~(true - false >= self.method.margin + self.module.weight * len(self.module.axioms))

    def _pair_scores(self, pairs: Tensor) -> Tensor:
        """The fact leaves its corruption's neighbourhood too, or that would tell the two apart."""
        is_counted = (pairs[::2] == pairs[::2, :1]).flatten(1)
        return self.module(*pairs.flatten(1), is_counted).view(2, -1)


def _as_axioms(value: object) -> tuple[str, ...]:
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set) or any(name not in AXIOMS for name in names):
        raise InputError(f"axioms must be some of {', '.join(AXIOMS)}, not {quote(value)}.")
    return tuple(name for name in AXIOMS if name in names)
