"""ReFactor GNN with a cache that is never cleared."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn

from refactor_kg.facts.fact_table import FactTable
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.edges import QueryGroups, directed_edges
from refactor_kg.models.embeddings import factorization
from refactor_kg.models.embeddings.multilinear import sampled_steps
from refactor_kg.models.refactor.states import States
from refactor_kg.nn import StateCache
from refactor_kg.ops import distributed
from refactor_kg.training import History, Plan, Split, passes
from refactor_kg.training.progress import logger
from refactor_kg.training.sharing import new_draw

if TYPE_CHECKING:
    from refactor_kg.models.refactor.method import ReFactor

_WARM_UP_SHARE = 0.5  # Of the time for adapting: to make states with the old relation vectors.


class UnboundedStates(States):
    """The factorization model: the layer is its entity update, and the loop updates the rest."""

    memorises = True
    passes: Tensor  # How long the states have trained, which a transfer repeats.

    def __init__(self, method: ReFactor, graph: KnowledgeGraph, seed: int) -> None:
        super().__init__(method, graph, seed, scale=factorization.INITIAL_SCALE)
        nn.init.normal_(self.conv.relation.weight, std=self.scale)
        self.register_buffer("passes", torch.zeros((), dtype=torch.float64))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`passes` stays on the host: its small increments need float64, which MPS lacks."""
        return super()._apply(
            lambda tensor: tensor if tensor is self.passes else fn(tensor), recurse
        )

    def trained(
        self, split: Split, seed: int, deadline: float, adapting: bool
    ) -> AbstractContextManager[History]:
        now = time.monotonic()
        self.move_to(split.train, now + _WARM_UP_SHARE * (deadline - now))
        return super().trained(split, seed, deadline, adapting)

    def plan(self, facts: FactTable) -> Plan:
        plan = factorization.embedding_plan(self._groups(facts), None, self.is_sparse)
        if self.method.steps is None:
            return plan
        return Plan(self.method.steps, plan.checks, plan.steps_per_pass)

    def optimizer(self) -> torch.optim.Optimizer:
        return factorization.adagrad(self.conv, self.method.learning_rate)

    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        groups, conv = self._groups(facts), self.conv
        mentions = groups.mentions(self.num_entities)
        for batch in passes(lambda: groups.one_pass(generator), generator):
            x, log_chance, own = self._cache.x, None, batch  # As it was: the step is simultaneous.
            if self.is_sparse:
                rivals, own = factorization.among_rivals(batch, mentions, generator)
                x, log_chance = x[rivals.entity], rivals.log_chance.to(x)
            self._advance(batch, generator)
            self.passes += 1 / groups.num_batches
            yield factorization.shared_factorization_loss(
                conv.factorization, x, conv.relation.weight, conv.n3, own, generator, log_chance
            )

    def working_state(self) -> list[Tensor]:
        return [self._cache.x, self._cache.squares]

    def move_to(self, facts: FactTable, deadline: float) -> None:
        """Make the states, by as many passes as the relations have trained for."""
        if self.passes:
            groups, generator = self._groups(facts), torch.Generator().manual_seed(self.seed)
            steps = math.ceil(float(self.passes)) * groups.num_batches
            if self.is_sparse:
                steps = min(steps, max(groups.num_batches, sampled_steps(len(groups.count))))
            for batch in islice(passes(lambda: groups.one_pass(generator), generator), steps):
                self._advance(batch, generator)
                if distributed.highest(time.monotonic() > deadline):
                    logger.warning("max_minutes has cut short the passes over the new graph.")
                    break
        self.observe(facts)

    def _gated_states(self, gate: Tensor) -> Tensor:
        edges = directed_edges(self.graph_index.facts.to(self.device))
        options = {"squares": torch.ones_like(self.states), "priority": self._priority(self.seed)}
        return self.conv(self.states, *edges, edge_weight=gate.repeat_interleave(2), **options)

    @cached_property
    @torch.no_grad()
    def _cache(self) -> StateCache:
        """Not a submodule: a model file needs the states alone."""
        features = self.scale * self._random_features(self.seed) + self._given_features()
        return StateCache(features, depth=None)

    def _groups(self, facts: FactTable) -> QueryGroups:
        return QueryGroups(facts.to(self.device), factorization.DistMult.batch_size)

    @torch.no_grad()
    def _advance(self, batch: tuple[Tensor, ...], generator: torch.Generator) -> None:
        source, edge_type, group, target = batch
        edges = torch.stack([source[group], target]), edge_type[group]
        if self.is_sparse:
            sample = torch.randint(
                self.num_entities, (self.method.num_samples,), generator=generator
            )
            self._cache.update_rows(self.conv, *edges, sample.to(target), target[:0])
        else:
            draw = 0 if self.conv.num_samples is None else new_draw(generator)
            self._cache(self.conv, *edges, priority=self._priority(draw))
        self.states = self._cache.x
