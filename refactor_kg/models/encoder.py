"""What an entity is like, whatever the query: the roles that it and its neighbours fill."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from refactor_kg.data import KnowledgeGraph
from refactor_kg.models.features import FeatureProjection
from refactor_kg.nn.conditional_conv import INITIAL_STD
from refactor_kg.nn.node_update import NodeUpdate
from refactor_kg.ops import pass_messages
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
        x = self.degree_in(degree)
        if self.projection is not None and evidence.x is not None:
            x = x + self.projection(evidence.x)
        for weight, update in zip(self.weight.unbind(1), self.updates, strict=True):
            x = update(x, pass_messages(evidence.hypergraph(x.device), x.tanh(), weight, gate))
        return x + self.degree_out(degree)
