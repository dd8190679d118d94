"""ReFactor GNN with a cache that is cleared every few passes."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from refactor_kg.evaluation.split import Split
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.features import scramble
from refactor_kg.models.refactor.forms import Edges
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.refactor.states import States
from refactor_kg.nn import StateCache
from refactor_kg.training import Plan, ResumableBatches, Run, Training
from refactor_kg.training.negative_sampling import Negatives
from refactor_kg.training.progress import logger

_WEIGHT_STD = 0.3
_CONSTANT_FEATURE = 0.7  # Its messages tell an entity which roles it fills.
# A product of several states would vanish with those for triples, so wider facts start nearer 1.
_NARY_SCALE, _NARY_CONSTANT_FEATURE, _NARY_WEIGHT_STD = 0.5, 1.5, 0.1
_INITIAL_SQUARES = 1.0  # From 0, AdaGrad's first step would keep only the gradient's signs.
_HIDDEN_SHARE = 0.2
_SELF_LOOP_SCALE = 3.0  # These logits must travel further than the other weights.
FACTS_PER_BATCH = 50_000
_SCORES_PER_STEP = 2**22
_STEPS, _CHECKS = 240, 6
_SPARSE_BATCH_SIZE = 512
_TIMED_CALLS = 3


class BoundedStates(States):
    """An L-layer network, trained one layer at a time to predict facts hidden from its messages."""

    def __init__(self, method: ReFactor, graph: KnowledgeGraph) -> None:
        scale, constant, std = method.channels**-0.25, _CONSTANT_FEATURE, _WEIGHT_STD
        if (graph.arity != 2).any():
            scale, constant, std = _NARY_SCALE, _NARY_CONSTANT_FEATURE, _NARY_WEIGHT_STD
        super().__init__(method, graph, scale, constant)
        nn.init.normal_(self.conv.relation.weight, std=std)
        # A state resembles itself most, so a query's own entity gets a learned logit instead.
        self.self_loop = nn.Parameter(torch.zeros(int(graph.arity.sum())))
        self.any_self_loop = nn.Parameter(torch.zeros(()))
        self._weights_of_states: Tensor | None = None

    def fit(self, split: Split, run: Run) -> Training:
        """The loop learns what `observe` costs at its first check, which may be the last too."""
        if self.is_sparse and run.clock.is_limited and not run.adapting:
            needed = 2 * self._seconds_to_observe(split.train)
            if (run := run.within(run.clock.seconds_left - needed)).clock.is_over:
                logger.warning(
                    "max_minutes is too short: applying the layers takes about %.0f seconds.",
                    needed,
                )
        return super().fit(split, run)

    def plan(self, facts: FactTable) -> Plan:
        """On a large graph, a step is one of many layer calls, and a check makes all of them."""
        calls = self._num_calls(facts) if self.is_sparse else 1
        steps = max(_STEPS, calls) if self.method.steps is None else self.method.steps
        checks = min(_CHECKS, math.ceil(steps / calls / 2)) if self.is_sparse else _CHECKS
        return Plan(steps, checks, cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.method.learning_rate, betas=(0.9, 0.99))

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        units = self.graph_index.of(facts).hidden_together
        for _ in batches.whole_passes():
            # New random features each time, or the relations would learn to recognise entities.
            draw = batches.new_seed()
            order = torch.randperm(len(facts), generator=batches.generator)
            _, chosen = units.members(order[: math.ceil(_HIDDEN_SHARE * len(facts))])
            is_hidden = chosen.bincount(minlength=len(facts))[order] > 0
            hidden, visible = facts[order[is_hidden]], facts[order[~is_hidden]]
            cache, steps = self._new_cache(draw), self._asked(hidden, batches.generator)
            for _, edges, priority in self._schedule(visible, draw):
                queries, negatives = next(steps)
                x = self._layer(cache, edges, priority, negatives.entity)
                yield self._loss(x, queries, negatives)

    def observe(self, facts: FactTable) -> None:
        before, weights = self.graph_index, parameters_to_vector(self.parameters()).detach().cpu()
        super().observe(facts)
        last, self._weights_of_states = self._weights_of_states, None
        if before is not self.graph_index or last is None or not torch.equal(last, weights):
            for x in self._layers(facts, self.seed):
                self.states = x.detach()
        self._weights_of_states = weights

    def _asked(
        self, hidden: FactTable, generator: torch.Generator
    ) -> Iterator[tuple[Queries, Negatives]]:
        """Each step's queries, and the entities of their softmax."""
        slots, size = len(hidden.member), _SPARSE_BATCH_SIZE
        rate = hidden.member.bincount(minlength=self.num_entities) * (size / len(hidden))
        while True:
            if self.is_sparse:
                queries = hidden.queries(torch.randint(slots, (size,), generator=generator))
                yield queries, Negatives.around(queries.rows[queries.rows >= 0], rate, generator)
            else:
                most = max(64, _SCORES_PER_STEP // self.num_entities)
                queries = hidden.queries(torch.randperm(slots, generator=generator)[:most])
                yield queries, Negatives.every(self.num_entities)

    def _loss(self, x: Tensor, queries: Queries, negatives: Negatives) -> Tensor:
        """`x` has the negatives' states."""
        own = replace(queries, rows=negatives.columns(queries.rows)).to(self.device)
        scores = self._scores(self._tied_to_features(x, negatives.entity), own)
        return cross_entropy(scores.sub_(negatives.log_chance.to(x)), own.answer)

    def _tied_to_features(self, x: Tensor, entity: Tensor) -> Tensor:
        """The same values, with the gradient to the projection that the cache has cut."""
        if self.projection is None:
            return x
        given = self.projection(self.graph.x[entity])
        return x + (given - given.detach())

    def _scores(self, x: Tensor, queries: Queries) -> Tensor:
        given, role = queries.given, self.form.roles(queries)
        query, position = (given >= 0).nonzero().unbind(1)
        own = _SELF_LOOP_SCALE * (self.self_loop.index_select(0, role[query]) + self.any_self_loop)
        return super()._scores(x, queries).index_put_((query, given[query, position]), own)

    def _layers(self, facts: FactTable, draw: int) -> Iterator[Tensor]:
        """The states after each batch of each pass, from a fresh cache."""
        cache = self._new_cache(draw)
        for _, edges, priority in self._schedule(facts, draw):
            self._layer(cache, edges, priority, torch.arange(0))
            yield cache.x

    def _layer(
        self, cache: StateCache, edges: Edges, priority: Tensor | None, wanted: Tensor
    ) -> Tensor:
        """One call. It returns the new states: of all entities, or if sparse, of those wanted."""
        if not self.is_sparse:
            return cache(self.conv, *edges, priority=priority)
        assert priority is not None  # Only a sampled global term is sparse.
        sample = priority.topk(min(self.method.num_samples, self.num_entities)).indices
        return cache.update_rows(self.conv, *edges, sample, wanted.to(self.device))

    @torch.no_grad()
    def _seconds_to_observe(self, facts: FactTable) -> float:
        times = [time.monotonic() for _ in islice(self._layers(facts, self.seed), 1 + _TIMED_CALLS)]
        return (times[-1] - times[0]) / _TIMED_CALLS * self._num_calls(facts)

    @torch.no_grad()
    def _new_cache(self, draw: int) -> StateCache:
        return StateCache(self._initial_states(draw), self.method.depth, _INITIAL_SQUARES)

    def _num_calls(self, facts: FactTable) -> int:
        return _num_batches(facts) * (self.method.depth or 1)

    def _gated_states(self, gate: Tensor) -> Tensor:
        x = self._initial_states(self.seed)
        squares = torch.full_like(x, _INITIAL_SQUARES)
        for batch, edges, priority in self._schedule(self.graph_index.facts, self.seed):
            gated = self.form.gated(gate[batch])
            x = self.conv(x, *edges, **gated, squares=squares, priority=priority)
        return x

    def _schedule(
        self, facts: FactTable, draw: int
    ) -> Iterator[tuple[Tensor, Edges, Tensor | None]]:
        """Each layer call's facts, edges and sample. Names decide them, so row order doesn't."""
        assert self.method.depth is not None
        first, last = self._keys[facts.member[torch.stack([facts.ptr[:-1], facts.ptr[1:] - 1])]]
        number = scramble(first, last) % _num_batches(facts)
        batches = number.argsort(stable=True).split(number.bincount(minlength=1).tolist())
        calls = [(batch, self.form.edges(facts[batch].to(self.device))) for batch in batches]
        for index, call in enumerate(calls * self.method.depth):
            yield *call, self._priority(draw + 1 + index)


def _num_batches(facts: FactTable) -> int:
    return max(1, math.ceil(len(facts) / FACTS_PER_BATCH))
