"""What ReFactor GNN's two regimes share: entity states that a layer makes from features."""

from abc import abstractmethod
from functools import cached_property

import torch
from torch import Tensor

from refactor_kg.errors import LimitError
from refactor_kg.explain import Part
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.overlap import extends
from refactor_kg.models.base.attribution import as_paths, gate_levels
from refactor_kg.models.base.features import (
    FeatureProjection,
    match_features,
    random_signs,
    scramble,
)
from refactor_kg.models.refactor.forms import form_for
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.training import Run, Scorer, Trainable

MOST_EXPLAINED = 2**28  # Facts × layers × channels. The gradient keeps many numbers for each.


class States(Trainable):
    title = "network"
    states: Tensor

    def __init__(
        self, method: ReFactor, graph: KnowledgeGraph, scale: float, constant_feature: float = 0.0
    ) -> None:
        super().__init__(graph)
        self.method, self.seed, self.scale = method, method.seed or 0, scale
        self.constant_feature = constant_feature
        self.form = form_for(method, graph)
        self.conv = self.form.conv
        self.is_sparse = bool(method.sparse)
        self.projection = None
        if graph.x is not None:
            self.projection = FeatureProjection(graph.x, method.channels, method.channels**-0.25)
        self.register_buffer("states", torch.zeros(self.num_entities, method.channels))

    def forward(self, queries: Queries) -> Tensor:
        return self._scores(self.states, queries)

    def entity_vectors(self) -> Tensor:
        return self.states

    def rebind(self, source: Scorer, run: Run) -> None:
        assert isinstance(source, States)
        match_features(self.projection, source.projection)
        super().rebind(source, run)
        if not extends(self.graph, source.graph):
            self.states.zero_()  # They were made from the old graph's facts.

    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        most = MOST_EXPLAINED // (self.method.channels * (self.method.depth or 1))
        if len(self.graph_index.facts) > most:
            raise LimitError(
                f"This model's explanations follow gradients through the whole graph, which may "
                f"have up to {most:,} facts. The methods hybrid, conditional and rules explain "
                "larger ones."
            )
        query = query.to(self.device)
        present = (torch.arange(len(self.graph_index.facts)) != hidden).to(self.states)
        states = self.states if hidden < 0 or self.memorises else self._gated_states(present)
        scores, credit = self._scores(states, query)[0], torch.zeros_like(present)
        for level, width in zip(*gate_levels(), strict=True):
            with torch.enable_grad():
                gate = (level * present).requires_grad_()
                score = self._scores(self._gated_states(gate), query)[0, query.answer]
                credit += width * present * torch.autograd.grad(score, gate)[0]
        paths = as_paths(self.graph, query, torch.arange(len(credit)), credit, via)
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
        return self.form.query_vectors(x, queries) @ x.t()

    def _initial_states(self, draw: int) -> Tensor:
        signs = random_signs(self._keys, self.method.channels, draw).to(self.device)
        random = signs.add_(self.constant_feature).mul_(self.scale)
        return random if self.projection is None else random + self.projection(self.graph.x)

    def _priority(self, draw: int) -> Tensor | None:
        return None if self.conv.num_samples is None else scramble(self._keys, draw).to(self.device)
