"""What an entity is like, whatever the query: the roles that it and its neighbours fill."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from refactor_kg.data import KnowledgeGraph
from refactor_kg.models.features import FeatureProjection
from refactor_kg.nn.conditional_conv import INITIAL_STD
from refactor_kg.nn.node_update import NodeUpdate
from refactor_kg.ops import pass_messages
from refactor_kg.ops.surroundings import sample_surroundings
from refactor_kg.training.evidence import Evidence

_LAYERS = 2


class EntityEncoder(nn.Module):
    def __init__(self, graph: KnowledgeGraph, channels: int) -> None:
        super().__init__()
        self.projection = None if graph.x is None else FeatureProjection(graph.x, channels, 0.5)
        self.degree_in, self.degree_out = nn.Linear(1, channels), nn.Linear(1, channels)
        self.weight = nn.Parameter(
            INITIAL_STD * torch.randn(int(graph.arity.sum()), _LAYERS, channels)
        )
        self.updates = nn.ModuleList(NodeUpdate(channels) for _ in range(_LAYERS))

    def forward(self, evidence: Evidence, gate: Tensor | None = None) -> Tensor:
        """`[entities, channels]`. A fact whose gate is 0 leaves no trace, not even in a degree."""
        degree = evidence.degree(gate).to(self.weight).log1p()[:, None]
        x = self._start(degree, evidence.x)
        for weight, update in zip(self.weight.unbind(1), self.updates, strict=True):
            x = update(x, pass_messages(evidence.hypergraph(x.device), x.tanh(), weight, gate))
        return x + self.degree_out(degree)

    def estimate(
        self,
        evidence: Evidence,
        entity: Tensor,
        hidden: Tensor,
        most: int,
        generator: torch.Generator,
    ) -> Tensor:
        """These entities' rows without the `hidden` facts, from up to `most` facts each and
        half as many of each neighbour."""
        graph, device = evidence.adjacency, self.weight.device
        near = sample_surroundings(graph, entity, most, hidden, generator, device)
        lost = evidence.facts[hidden.unique()].member
        degree = evidence.degree(None).index_add_(0, lost, -torch.ones(len(lost)))
        kind = degree if self.projection is None else None  # It is all that the farthest send.
        far = sample_surroundings(graph, near.entity, most // 2, hidden, generator, device, kind)
        degree = degree[far.entity].to(self.weight).log1p()[:, None]
        x = self._start(degree, None if evidence.x is None else evidence.x[far.entity])
        layers = (far, near), (len(near.entity), len(entity)), self.weight.unbind(1), self.updates
        for around, receivers, weight, update in zip(*layers, strict=True):
            messages = pass_messages(around.graph, x.tanh(), weight, around.gate)
            x = update(x[:receivers], messages[:receivers])
        return x + self.degree_out(degree[: len(entity)])

    def _start(self, degree: Tensor, features: Tensor | None) -> Tensor:
        x = self.degree_in(degree)
        return x if self.projection is None or features is None else x + self.projection(features)
