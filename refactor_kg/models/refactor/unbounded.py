"""ReFactor GNN with a cache that is never cleared."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor, nn

from refactor_kg.evaluation.split import Split
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.overlap import extends
from refactor_kg.models.base.edges import QueryGroups
from refactor_kg.models.embeddings import factorization
from refactor_kg.models.embeddings.multilinear import sampled_steps
from refactor_kg.models.refactor.forms import Edges
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.refactor.states import States
from refactor_kg.nn import StateCache
from refactor_kg.training import Plan, ResumableBatches, Run, Scorer, Training
from refactor_kg.training.negative_sampling import uniform_entities
from refactor_kg.training.optimizers import LazyAdagrad, read_rows
from refactor_kg.training.progress import logger

_WARM_UP_SHARE = 0.5  # Of the time for adapting: to make states with the old relation vectors.


class UnboundedStates(States):
    """The factorization model: the layer is its entity update, and the loop updates the rest."""

    memorises = True
    passes: Tensor  # How long the states have trained, which a transfer repeats.

    def __init__(self, method: ReFactor, graph: KnowledgeGraph) -> None:
        super().__init__(method, graph, scale=factorization.INITIAL_SCALE)
        nn.init.normal_(self.conv.relation.weight, std=self.scale)
        self.register_buffer("passes", torch.zeros((), dtype=torch.float64))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`passes` stays on the host: its small increments need float64, which MPS lacks."""
        return super()._apply(
            lambda tensor: tensor if tensor is self.passes else fn(tensor), recurse
        )

    def rebind(self, source: Scorer, run: Run) -> None:
        super().rebind(source, run)
        if not (run.adapting or extends(self.graph, source.graph)):
            self._make_states(self.graph.table, run)

    def fit(self, split: Split, run: Run) -> Training:
        self._make_states(split.train, run.share(_WARM_UP_SHARE))
        return super().fit(split, run)

    def plan(self, facts: FactTable) -> Plan:
        plan = factorization.embedding_plan(self._groups(facts), None, self.is_sparse)
        if self.method.steps is None:
            return plan
        return Plan(self.method.steps, plan.checks, plan.steps_per_pass)

    def optimizer(self) -> torch.optim.Optimizer:
        return LazyAdagrad(self.conv.parameters(), self.method.learning_rate)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        groups, conv = self._groups(facts), self.conv
        steps = factorization.with_negatives(groups, self.num_entities, self.is_sparse, batches)
        for batch, negatives in steps:
            # A copy from before the layer, since the step is simultaneous.
            x = read_rows(self._cache.x, negatives.entity, sparse=False)
            self._advance(batch, batches)
            self.passes += 1 / groups.num_batches
            yield factorization.factorization_loss(
                conv.factorization, x, conv.relation.weight, conv.n3, batch, negatives
            )

    def working_state(self) -> list[Tensor]:
        return [self._cache.x, self._cache.squares]

    def _make_states(self, facts: FactTable, run: Run) -> None:
        """By as many passes as the relations have trained for."""
        if self.passes:
            groups, generator = self._groups(facts), torch.Generator().manual_seed(self.seed)
            steps = math.ceil(float(self.passes)) * groups.num_batches
            if self.is_sparse:
                steps = min(steps, max(groups.num_batches, sampled_steps(len(groups.count))))
            batches = ResumableBatches(generator)
            for batch in islice(batches.passes(lambda: groups.one_pass(generator)), steps):
                self._advance(batch, batches)
                if run.is_late():
                    logger.warning("max_minutes has cut short the passes over the new graph.")
                    break
        self.observe(facts)

    def _gated_states(self, gate: Tensor) -> Tensor:
        edges = self.form.edges(self.graph_index.facts.to(self.device))
        options = {"squares": torch.ones_like(self.states), "priority": self._priority(self.seed)}
        return self.conv(self.states, *edges, **self.form.gated(gate), **options)

    @cached_property
    @torch.no_grad()
    def _cache(self) -> StateCache:
        """Not a submodule: a model file needs the states alone."""
        return StateCache(self._initial_states(self.seed), depth=None)

    def _groups(self, facts: FactTable) -> Any:
        return QueryGroups(facts.to(self.device), factorization.DistMult.batch_size)

    def _edges(self, batch: Any) -> Edges:
        source, edge_type, group, target = batch
        return torch.stack([source[group], target]), edge_type[group]

    @torch.no_grad()
    def _advance(self, batch: Any, batches: ResumableBatches) -> None:
        index, kind = self._edges(batch)
        if self.is_sparse:
            sample = uniform_entities(self.num_entities, self.method.num_samples, batches.generator)
            self._cache.update_rows(self.conv, index, kind, sample.to(kind), kind[:0])
        else:
            draw = 0 if self.conv.num_samples is None else batches.new_seed()
            self._cache(self.conv, index, kind, priority=self._priority(draw))
        self.states = self._cache.x
