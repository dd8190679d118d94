"""ReFactor GNN's two regimes: a cache cleared every few passes, and one never cleared."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from refactor_kg.data import KnowledgeGraph
from refactor_kg.data.fact_table import FactTable, Queries
from refactor_kg.explain import Part
from refactor_kg.models import factorization
from refactor_kg.models.attribution import as_paths, gate_levels
from refactor_kg.models.edges import QueryGroups, directed_edges, source_and_type
from refactor_kg.models.features import FeatureProjection, match_features, random_signs, scramble
from refactor_kg.nn import StateCache
from refactor_kg.training import Plan, Reasons, Scorer, Trainable, own_share, passes, whole_passes

if TYPE_CHECKING:
    from refactor_kg.models.refactor import ReFactor

Edges = tuple[Tensor, Tensor]

_CONSTANT_FEATURE = 0.7  # Its messages tell an entity which roles it fills.
_INITIAL_SQUARES = 1.0  # From 0, AdaGrad's first step would keep only the gradient's signs.
_HIDDEN_SHARE = 0.2
_SELF_LOOP_SCALE = 3.0  # These logits must travel further than the other weights.
_FACTS_PER_BATCH = 50_000
_SCORES_PER_STEP = 2**22
_STEPS = 240


class _States(Trainable):
    title = "network"
    states: Tensor

    def __init__(self, method: ReFactor, graph: KnowledgeGraph, seed: int, scale: float) -> None:
        super().__init__(graph)
        self.method, self.seed, self.scale = method, seed, scale
        self.conv = method.layer(2 * len(graph.relations))
        self.projection = None
        if graph.x is not None:
            self.projection = FeatureProjection(graph.x, method.channels, method.channels**-0.25)
        self.register_buffer("states", torch.zeros(self.num_entities, method.channels))

    def forward(self, queries: Queries) -> Tensor:
        return self._scores(self.states, queries)

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        assert isinstance(source, _States)
        match_features(self.projection, source.projection)
        self.inherit(source)

    def explain(self, query: Queries, hidden: int) -> Reasons:
        query = query.to(self.device)
        present = (torch.arange(len(self.evidence.facts)) != hidden).to(self.states)
        states = self.states if hidden < 0 or self.memorises else self._gated_states(present)
        scores, credit = self._scores(states, query)[0], torch.zeros_like(present)
        for level, width in zip(*gate_levels(), strict=True):
            with torch.enable_grad():
                gate = (level * present).requires_grad_()
                score = self._scores(self._gated_states(gate), query)[0, query.answer]
                credit += width * present * torch.autograd.grad(score, gate)[0]
        paths = as_paths(self.graph, query, torch.arange(len(credit)), credit)
        notes = ["The states have memorised the facts: those cited are what one more layer adds."]
        part = Part("network", float(scores[query.answer]), paths)
        return Reasons(scores.cpu(), parts=[part], notes=notes * self.memorises)

    @abstractmethod
    def _gated_states(self, gate: Tensor) -> Tensor:
        """The states as a differentiable function of a gate on each observed fact."""

    @cached_property
    def _keys(self) -> Tensor:
        return self.graph.entities.hashes()

    def _scores(self, x: Tensor, queries: Queries) -> Tensor:
        source, edge_type = source_and_type(queries)
        return self.conv.query(x.index_select(0, source), edge_type) @ x.t()

    def _random_features(self, draw: int) -> Tensor:
        return random_signs(self._keys, self.method.channels, draw).to(self.device)

    def _given_features(self) -> Tensor | float:
        return 0.0 if self.projection is None else self.projection(self.graph.x)

    def _priority(self, draw: int) -> Tensor | None:
        return None if self.conv.num_samples is None else scramble(self._keys, draw).to(self.device)


class BoundedStates(_States):
    """An L-layer network, trained one layer at a time to predict facts hidden from its messages."""

    def __init__(self, method: ReFactor, graph: KnowledgeGraph, seed: int) -> None:
        super().__init__(method, graph, seed, scale=method.channels**-0.25)
        nn.init.normal_(self.conv.relation.weight, std=0.3)
        # A state resembles itself most, so a query's own entity gets a learned logit instead.
        self.self_loop = nn.Parameter(torch.zeros(2 * len(graph.relations)))
        self.any_self_loop = nn.Parameter(torch.zeros(()))

    def plan(self, facts: FactTable) -> Plan:
        steps = _STEPS if self.method.steps is None else self.method.steps
        return Plan(steps, checks=6, cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.method.learning_rate, betas=(0.9, 0.99))

    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        num_queries = max(64, _SCORES_PER_STEP // self.num_entities)
        for _ in whole_passes(generator):
            # New random features each time, or the relations would learn to recognise entities.
            draw = _draw(generator)
            order = torch.randperm(len(facts), generator=generator)
            num_hidden = math.ceil(_HIDDEN_SHARE * len(facts))
            hidden, visible = facts[order[:num_hidden]], facts[order[num_hidden:]]
            for x in self._layers(visible, draw):
                slots = torch.randperm(len(hidden.member), generator=generator)[:num_queries]
                share = own_share(len(slots), generator)
                queries = hidden.queries(slots[share.rows]).to(self.device)
                yield share.of_mean(cross_entropy(self._scores(x, queries), queries.answer))

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        for x in self._layers(facts, self.seed):
            self.states = x.detach()

    def _scores(self, x: Tensor, queries: Queries) -> Tensor:
        source, edge_type = source_and_type(queries)
        own = _SELF_LOOP_SCALE * (self.self_loop.index_select(0, edge_type) + self.any_self_loop)
        return super()._scores(x, queries).scatter_(1, source[:, None], own[:, None])

    def _layers(self, facts: FactTable, draw: int) -> Iterator[Tensor]:
        """The states after each batch of each pass, from a fresh cache."""
        cache = StateCache(self._initial_states(draw), self.method.depth, _INITIAL_SQUARES)
        for _, edges, priority in self._schedule(facts, draw):
            x = cache(self.conv, *edges, priority=priority)
            if self.projection is not None and x.requires_grad:
                given = self.projection(self.graph.x)  # The cache has cut its gradient.
                x = x + (given - given.detach())
            yield x

    def _gated_states(self, gate: Tensor) -> Tensor:
        x = self._initial_states(self.seed)
        squares = torch.full_like(x, _INITIAL_SQUARES)
        for batch, edges, priority in self._schedule(self.evidence.facts, self.seed):
            weight = gate[batch].repeat_interleave(2)
            x = self.conv(x, *edges, edge_weight=weight, squares=squares, priority=priority)
        return x

    def _schedule(
        self, facts: FactTable, draw: int
    ) -> Iterator[tuple[Tensor, Edges, Tensor | None]]:
        """Each layer call's facts, edges and sample. Names decide them, so row order doesn't."""
        assert self.method.depth is not None
        head, tail = self._keys[facts.member.view(-1, 2).t()]
        number = scramble(head, tail) % max(1, math.ceil(len(facts) / _FACTS_PER_BATCH))
        batches = number.argsort(stable=True).split(number.bincount(minlength=1).tolist())
        calls = [(batch, directed_edges(facts[batch].to(self.device))) for batch in batches]
        for index, call in enumerate(calls * self.method.depth):
            yield *call, self._priority(draw + 1 + index)

    def _initial_states(self, draw: int) -> Tensor:
        random = self.scale * (self._random_features(draw) + _CONSTANT_FEATURE)
        return random + self._given_features()


class UnboundedStates(_States):
    """The factorization model: the layer is its entity update, and the loop updates the rest."""

    memorises = True
    passes: Tensor  # How long the states have trained, which a transfer repeats.

    def __init__(self, method: ReFactor, graph: KnowledgeGraph, seed: int) -> None:
        super().__init__(method, graph, seed, scale=factorization.INITIAL_SCALE)
        nn.init.normal_(self.conv.relation.weight, std=self.scale)
        self.register_buffer("passes", torch.zeros((), dtype=torch.float64))

    def plan(self, facts: FactTable) -> Plan:
        plan = factorization.embedding_plan(self._groups(facts), None)
        if self.method.steps is None:
            return plan
        return Plan(self.method.steps, plan.checks, plan.steps_per_pass)

    def optimizer(self) -> torch.optim.Optimizer:
        return factorization.adagrad(self.conv, self.method.learning_rate)

    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        groups, conv = self._groups(facts), self.conv
        for batch in passes(lambda: groups.one_pass(generator), generator):
            x = self._advance(batch, generator)
            self.passes += 1 / groups.num_batches
            yield factorization.shared_factorization_loss(
                conv.factorization, x, conv.relation.weight, conv.n3, batch, generator
            )

    def working_state(self) -> list[Tensor]:
        return [self._cache.x, self._cache.squares]

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        super().transfer_from(source, facts, adapting)
        groups, generator = self._groups(facts), torch.Generator().manual_seed(self.seed)
        for _ in range(math.ceil(float(self.passes))):
            for batch in groups.one_pass(generator):
                self._advance(batch, generator)

    def _gated_states(self, gate: Tensor) -> Tensor:
        edges = directed_edges(self.evidence.facts.to(self.device))
        options = {"squares": torch.ones_like(self.states), "priority": self._priority(self.seed)}
        return self.conv(self.states, *edges, edge_weight=gate.repeat_interleave(2), **options)

    @cached_property
    def _cache(self) -> StateCache:
        """Not a submodule: a model file needs the states alone."""
        features = self.scale * self._random_features(self.seed) + self._given_features()
        return StateCache(features, depth=None)

    def _groups(self, facts: FactTable) -> QueryGroups:
        return QueryGroups(facts.to(self.device), factorization.DistMult.batch_size)

    @torch.no_grad()
    def _advance(self, batch: tuple[Tensor, ...], generator: torch.Generator) -> Tensor:
        """Apply the layer to a batch. Returns the states before, as a simultaneous step needs."""
        source, edge_type, group, target = batch
        before, edges = self._cache.x, (torch.stack([source[group], target]), edge_type[group])
        draw = 0 if self.conv.num_samples is None else _draw(generator)
        self._cache(self.conv, *edges, priority=self._priority(draw))
        self.states = self._cache.x
        return before


def _draw(generator: torch.Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator))
