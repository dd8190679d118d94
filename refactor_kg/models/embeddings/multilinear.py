"""Embedding models of any arity whose score is linear in each of a fact's entities.

So a query is a vector, its dot product with an entity is the score, and ranking all entities is
one matrix product. The vectors are messages of the one operation, with a node for each slot.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import Queries, offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.changes import Changes
from refactor_kg.models.embeddings.rebuilding import EmbeddingLookup, least_connected, rebuild
from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.training import Plan, ResumableBatches, Run, Scorer, Trainable
from refactor_kg.training.negative_sampling import Negatives
from refactor_kg.training.optimizers import LazyAdam

_STRANGER_SHARE = 0.2  # How often training takes an entity of one fact for a stranger.
_MIN_STEPS, _STEPS_PER_ROOT_FACT, _CHECKS = 300, 30, 5


class Schedule(Protocol):
    @property
    def batch_size(self) -> int: ...
    @property
    def epochs(self) -> int | None: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def sparse(self) -> bool | None: ...


class EntityVectors(Trainable):
    """A scorer that keeps what it knows in a vector per entity."""

    title, memorises = "embeddings", True
    n3 = 0.0  # The weight of the regulariser that rebuilding a vector uses.

    def __init__(self, graph: KnowledgeGraph, entity: Tensor, sparse: bool | None) -> None:
        super().__init__(graph)
        self.entity = nn.Parameter(entity)
        self.is_sparse = bool(sparse)  # Whether a training step updates only the rows it reads.

    def rebind(self, source: Scorer, run: Run) -> None:
        """Entities are matched by name, and new ones are zero."""
        assert isinstance(source, EntityVectors)
        super().rebind(source, run)
        self.entity.data = self._entity_rows(source, source.entity.data)

    @abstractmethod
    def query_vectors(self, queries: Queries, rows: EmbeddingLookup) -> Tensor:
        """Their dot products with the entities' vectors are the scores."""

    def forward(self, queries: Queries) -> Tensor:
        return self.query_vectors(queries, lambda ids: self.entity[ids]) @ self.entity.t()

    def entity_vectors(self) -> Tensor:
        return self.entity.detach()

    def follow(self, source: Scorer, changes: Changes, run: Run) -> None:
        """Fits each changed fact's least connected entities again, and those that are new."""
        self.rebind(source, run)
        # Its weights for a new relation are untrained.
        facts, added, removed = (
            some[some.relation < len(source.graph.relations)]
            for some in (self.graph.table, *changes)
        )
        table, degree = self.entity.data, facts.member.bincount(minlength=self.num_entities)
        is_free = ~table.any(1).cpu()
        is_free[least_connected(FactTable.cat([added, removed]), degree)] = True
        table[is_free & (degree == 0)] = 0
        free = (is_free & (degree > 0)).nonzero().flatten()
        rebuild(table, free, facts, removed, self.query_vectors, self.n3, run.generator())


class Multilinear(EntityVectors):
    first_role: Tensor

    def __init__(self, schedule: Schedule, graph: KnowledgeGraph, entity: Tensor) -> None:
        super().__init__(graph, entity, schedule.sparse)
        self.schedule = schedule
        # Stands in for a given entity without facts, whose own vector would erase the product.
        self.stranger = nn.Parameter(entity.std() * torch.randn(entity.size(1)))
        self.register_buffer("first_role", offsets(graph.arity), persistent=False)

    @abstractmethod
    def slot_vectors(
        self, facts: FactTable, x: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """For each slot, the query that leaves it open, given each slot's entity vector `x`.

        With a generator, this is a training step.
        """

    def penalty(self, facts: FactTable, x: Tensor) -> Tensor | float:
        return 0.0

    def query_vectors(self, queries: Queries, rows: EmbeddingLookup) -> Tensor:
        facts = queries.answered_by(torch.zeros_like(queries.position))  # Any entity will do.
        is_stranger = self._degree(facts) == 0
        x = rows(facts.member).where(~is_stranger[:, None], self.stranger)
        vectors = self.slot_vectors(facts, x, None)
        return vectors[facts.ptr[:-1] + queries.position]

    def plan(self, facts: FactTable) -> Plan:
        per_pass = math.ceil(len(facts) / self.schedule.batch_size)
        steps = sampled_steps(len(facts))
        if self.schedule.epochs:
            steps = self.schedule.epochs * per_pass
        return Plan(steps, _CHECKS, per_pass, warm_up=0.02, cool_down=0.7)

    def optimizer(self) -> torch.optim.Optimizer:
        return LazyAdam(self.parameters(), self.schedule.learning_rate)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        per_pass = math.ceil(len(facts) / self.schedule.batch_size)
        mentions = facts.member.bincount(minlength=self.num_entities) / per_pass
        for batch in batches.shuffled(len(facts), per_pass):
            yield self._loss(facts[batch].to(self.device), mentions, batches)

    def _degree(self, facts: FactTable) -> Tensor:
        degree = torch.from_numpy(self.graph_index.adjacency.degree)
        return degree[facts.member.cpu()].to(self.device)

    def _loss(self, facts: FactTable, mentions: Tensor, batches: ResumableBatches) -> Tensor:
        generator = batches.generator
        negatives = Negatives.around(facts.member, mentions, generator)
        keys, target = negatives.rows(self.entity, self.is_sparse), negatives.columns(facts.member)
        draws = torch.rand(len(target), generator=generator).to(self.device)
        is_stranger = draws * self._degree(facts) < _STRANGER_SHARE
        x = keys.index_select(0, target).where(~is_stranger[:, None], self.stranger)
        vectors = self.slot_vectors(facts, x, generator)
        logits = torch.addmm(-negatives.log_chance.to(keys), vectors, keys.t())
        return cross_entropy(logits, target) + self.penalty(facts, x)


def sampled_steps(examples: int) -> int:
    """The default number of steps where each scores a sample of the entities."""
    return max(_MIN_STEPS, round(_STEPS_PER_ROOT_FACT * math.sqrt(examples)))


def products_of_others(ptr: Tensor, x: Tensor, weight: Tensor, weight_id: Tensor) -> Tensor:
    """For each row of `x`: its weight, times the other rows of its run in `ptr`."""
    own = torch.arange(len(x), device=x.device)
    return pass_messages(Hypergraph.from_slots(own, ptr, weight_id, len(x), len(weight)), x, weight)


def dropped(x: Tensor, share: float, generator: torch.Generator | None) -> Tensor:
    """Dropout that follows the training run's generator, and is off without one."""
    if generator is None or not share:
        return x
    return x * (torch.rand(x.shape, generator=generator).to(x).ge_(share).div_(1 - share))
