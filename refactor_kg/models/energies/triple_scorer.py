"""The scorer for modules that score one triple at a time, as PyG's `KGEModel`s do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.edges import source_and_type
from refactor_kg.models.base.method import Method
from refactor_kg.nn.kge.candidates import score_all
from refactor_kg.training import Plan, ResumableBatches, Run, Scorer, Trainable
from refactor_kg.training.optimizers import RowAdagrad

_EXAMPLES_PER_ROOT_FACT, _MOST_EPOCHS = 25_000, 400
_LEAST_BATCHES, _CHECKS = 4, 4


@dataclass(frozen=True, kw_only=True)
class TripleMethod(Method):
    """The options that such methods share.

    Args:
        channels: The width of the entities' and relations' vectors.
        learning_rate: The length of a vector's first step. The optimiser is row-wise AdaGrad.
        batch_size: Facts per step, but never more than a quarter of them.
        epochs: Passes over the facts. By default 25,000 / √facts, and at most 400.
    """

    only_triples: ClassVar[bool] = True

    channels: int = 200
    learning_rate: float = 0.7
    batch_size: int = 2048
    epochs: int | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "batch_size", "epochs")
        self._require_number("learning_rate")


class TripleScorer(Trainable):
    title, memorises = "embeddings", True

    def __init__(self, method: TripleMethod, graph: KnowledgeGraph, module: nn.Module) -> None:
        super().__init__(graph)
        self.method, self.module = method, module.eval()

    def forward(self, queries: Queries) -> Tensor:
        source, _ = source_and_type(queries)
        return score_all(self.module, source, queries.relation, queries.position == 1)

    @torch.no_grad()
    def energies(self, facts: FactTable) -> dict[str, Tensor]:
        """Each fact's `energy`, the negative score, and whatever else the method can tell."""
        blocks = torch.arange(len(facts)).split(self.queries_at_once)
        found = [self._terms(facts[block].to(self.device)) for block in blocks]
        return {name: torch.cat([block[name] for block in found]).cpu() for name in found[0]}

    @property
    def kge(self) -> nn.Module:
        """The `KGEModel` that has the entities' vectors."""
        return self.module

    def entity_vectors(self) -> Tensor:
        """PyG's ComplEx and RotatE keep the imaginary parts in a second table, `node_emb_im`."""
        tables = (w for name, w in self.kge.named_parameters() if name.startswith("node_emb"))
        return torch.column_stack([table.detach() for table in tables])

    def plan(self, facts: FactTable) -> Plan:
        affordable = math.ceil(_EXAMPLES_PER_ROOT_FACT / math.sqrt(len(facts)))
        epochs = self.method.epochs or min(affordable, _MOST_EPOCHS)
        batches = self._num_batches(facts)
        # Ranking one triple at a time costs more than the training between two checks.
        checks = _CHECKS if hasattr(self.kge, "score_all") else 1
        return Plan(epochs * batches, min(checks, epochs), batches, cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        return RowAdagrad(self.parameters(), self.method.learning_rate)

    def triple_batches(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        """`[3, batch]` heads, relations and tails, on the CPU and without end."""
        columns = triples(facts)
        for batch in batches.shuffled(len(facts), self._num_batches(facts)):
            yield columns.index_select(1, batch)

    def rebind(self, source: Scorer, run: Run) -> None:
        """To the same facts with further entities, whose vectors are zero rather than random."""
        for table in self.modules():
            if isinstance(table, nn.Embedding):
                table.weight.data.zero_()
        super().rebind(source, run)

    def _terms(self, facts: FactTable) -> dict[str, Tensor]:
        return {"energy": -self.module(*triples(facts))}

    def _num_batches(self, facts: FactTable) -> int:
        return min(len(facts), max(_LEAST_BATCHES, math.ceil(len(facts) / self.method.batch_size)))


def triples(facts: FactTable) -> Tensor:
    """`[3, facts]`: heads, relations and tails."""
    return torch.stack([facts.member[::2], facts.relation, facts.member[1::2]])
