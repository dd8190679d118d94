"""What an entity is like, whatever the query: the roles that it and its neighbours fill."""

import torch
from torch import Tensor, nn

from refactor_kg.facts.devices import moved
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.base.features import FeatureProjection
from refactor_kg.nn.conv.conditional_conv import INITIAL_STD
from refactor_kg.nn.conv.node_update import NodeUpdate
from refactor_kg.ops import pass_messages
from refactor_kg.ops.walks.surroundings import sample_surroundings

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

    def forward(self, graph_index: GraphIndex, gate: Tensor | None = None) -> Tensor:
        """`[entities, channels]`. A fact whose gate is 0 leaves no trace, not even in a degree."""
        degree, gate = moved((graph_index.degree(gate), gate), self.weight.device)
        degree = degree.to(self.weight).log1p()[:, None]
        x = self._start(degree, graph_index.x)
        for weight, update in zip(self.weight.unbind(1), self.updates, strict=True):
            x = update(x, pass_messages(graph_index.hypergraph(x.device), x.tanh(), weight, gate))
        return x + self.degree_out(degree)

    def estimate(
        self,
        graph_index: GraphIndex,
        entity: Tensor,
        hidden: Tensor,
        most: int,
        generator: torch.Generator,
    ) -> Tensor:
        """These entities' rows without the `hidden` facts, from up to `most` facts each and
        half as many of each neighbour."""
        graph, device = graph_index.adjacency, self.weight.device
        near = sample_surroundings(graph, entity, most, hidden, generator, device)
        lost = graph_index.facts[hidden.unique()].member
        degree = graph_index.degree(None).index_add_(0, lost, -torch.ones(len(lost)))
        kind = degree if self.projection is None else None  # It is all that the farthest send.
        far = sample_surroundings(graph, near.entity, most // 2, hidden, generator, device, kind)
        degree = degree[far.entity].to(self.weight).log1p()[:, None]
        x = self._start(degree, None if graph_index.x is None else graph_index.x[far.entity])
        layers = (far, near), (len(near.entity), len(entity)), self.weight.unbind(1), self.updates
        for around, receivers, weight, update in zip(*layers, strict=True):
            messages = pass_messages(around.graph, x.tanh(), weight, around.gate)
            x = update(x[:receivers], messages[:receivers])
        return x + self.degree_out(degree[: len(entity)])

    def _start(self, degree: Tensor, features: Tensor | None) -> Tensor:
        x = self.degree_in(degree)
        return x if self.projection is None or features is None else x + self.projection(features)
