"""DistMult and ComplEx with N3, reciprocal roles and all entities as candidates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from refactor_kg.data import KnowledgeGraph
from refactor_kg.data.fact_table import FactTable, Queries
from refactor_kg.errors import InputError
from refactor_kg.models.edges import QueryGroups, source_and_type
from refactor_kg.nn.factorization import FACTORIZATIONS, Factorization
from refactor_kg.training import Method, Plan, Scorer, Trainable

INITIAL_SCALE = 1e-3
_MIN_STEPS, _EPOCHS, _CHECKS, _PATIENCE = 400, 60, 30, 6


@dataclass(frozen=True)
class DistMult(Method):
    """A learned vector per entity and role (Yang et al. 2015; trained as Lacroix et al. 2018).

    Args:
        channels: Real numbers per vector.
        n3: The weight of the N3 regulariser.
        learning_rate: AdaGrad's.
        batch_size: Distinct queries per step, each with all of its answers.
        epochs: The most passes over the facts. By default 60, or 400 steps if that is more.
    """

    name: ClassVar[str] = "distmult"
    only_triples: ClassVar[bool] = True

    channels: int = 256
    n3: float = 0.01
    learning_rate: float = 0.1
    batch_size: int = 256
    epochs: int | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "batch_size", "epochs")
        self._require_number("learning_rate")
        self._require_number("n3", zero_allowed=True)
        require_whole_parts(self.channels, self.name)

    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer:
        return Embeddings(self, graph)


@dataclass(frozen=True)
class ComplEx(DistMult):
    """`DistMult` over complex numbers (Trouillon et al. 2016); `channels` counts both parts."""

    name: ClassVar[str] = "complex"

    channels: int = 512


class Embeddings(Trainable):
    title, memorises = "embeddings", True

    def __init__(self, method: DistMult, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.method, self.factorization = method, FACTORIZATIONS[method.name]
        self.entity = nn.Parameter(INITIAL_SCALE * torch.randn(self.num_entities, method.channels))
        self.role = nn.Parameter(
            INITIAL_SCALE * torch.randn(2 * len(graph.relations), method.channels)
        )

    def forward(self, queries: Queries) -> Tensor:
        source, edge_type = source_and_type(queries)
        return (
            self.factorization.multiply(self.entity[source], self.role[edge_type]) @ self.entity.t()
        )

    def plan(self, facts: FactTable) -> Plan:
        return embedding_plan(QueryGroups(facts, self.method.batch_size), self.method.epochs)

    def optimizer(self) -> torch.optim.Optimizer:
        return adagrad(self, self.method.learning_rate)

    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        groups = QueryGroups(facts.to(self.device), self.method.batch_size)
        while True:
            for batch in groups.one_pass(generator):
                yield factorization_loss(
                    self.factorization, self.entity, self.role, self.method.n3, *batch
                )

    def inherit(self, source: Scorer) -> None:
        """Entities are matched by name, and new ones are zero."""
        assert isinstance(source, Embeddings)
        super().inherit(source)
        old_id = source.graph.entities.ids(self.graph.entities).to(self.device)
        self.entity.data = source.entity.data[old_id] * (old_id >= 0)[:, None]


def factorization_loss(
    factorization: Factorization,
    x: Tensor,
    weight: Tensor,
    n3: float,
    source: Tensor,
    edge_type: Tensor,
    group: Tensor,
    target: Tensor,
) -> Tensor:
    """The edges' summed cross-entropy and N3 penalty, for one batch of `QueryGroups`.

    A mean would weigh each edge by the size of its batch, which varies with the groups in it.
    """
    head, role = x.index_select(0, source), weight.index_select(0, edge_type)
    log_p = (factorization.multiply(head, role) @ x.t()).log_softmax(1)
    loss = -log_p.view(-1).index_select(0, group * len(x) + target).sum()
    if n3:
        count = torch.bincount(group).to(x.dtype)
        tails, tail_count = target.unique(return_counts=True)
        cubes = factorization.cubed_norm(torch.cat([head, role, x.index_select(0, tails)]))
        loss = loss + n3 * cubes @ torch.cat([count, count, tail_count])
    return loss


def embedding_plan(groups: QueryGroups, epochs: int | None) -> Plan:
    batches = groups.num_batches
    steps = epochs * batches if epochs else max(_MIN_STEPS, _EPOCHS * batches)
    return Plan(steps, min(_CHECKS, steps // batches), batches, None if epochs else _PATIENCE)


def adagrad(module: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    parameters = list(module.parameters())
    return torch.optim.Adagrad(parameters, learning_rate, fused=parameters[0].is_cpu)


def require_whole_parts(channels: int, factorization: str) -> None:
    if channels % FACTORIZATIONS[factorization].parts:
        raise InputError(f"channels must be even for ComplEx, not {channels}.")
