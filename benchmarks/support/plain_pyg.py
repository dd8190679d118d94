"""Baselines written as a PyG user would write them, with none of this library's kernels."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from refactor_kg import KnowledgeGraph
from refactor_kg.models import ReFactor
from refactor_kg.models.base.edges import directed_edges
from refactor_kg.models.refactor.bounded import BoundedStates
from refactor_kg.models.refactor.forms import Edges
from refactor_kg.nn import StateCache


class RelationalConv(MessagePassing):
    """`x + relu(LayerNorm(Linear([x, aggregate of w_r ⊙ x_j])))`."""

    def __init__(self, channels: int, num_types: int, aggr: str) -> None:
        super().__init__(aggr=aggr, node_dim=0)
        self.relation = nn.Embedding(num_types, channels)
        self.mix = nn.Sequential(
            nn.Linear(2 * channels, channels), nn.LayerNorm(channels), nn.ReLU()
        )

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        messages = self.propagate(edge_index, x=x, weight=self.relation(edge_type))
        return x + self.mix(torch.cat([x, messages], -1))

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return x_j * (weight if x_j.dim() == 2 else weight[:, None])


@dataclass(frozen=True)
class PlainGNN(ReFactor):
    """`RelationalConv`s in place of ReFactor's layers, trained through all of them at each step.

    The features, the hidden facts, the DistMult decoder and the number of steps are the same.
    """

    name: ClassVar[str] = "plain_gnn"

    learning_rate: float = 0.01


class PlainStates(BoundedStates):
    def __init__(self, method: PlainGNN, graph: KnowledgeGraph) -> None:
        super().__init__(method, graph)
        options = method.channels, 2 * len(graph.relations), "mean"
        self.layers = nn.ModuleList(RelationalConv(*options) for _ in range(method.depth))

    def _layer(self, cache: StateCache, edges: Edges, priority: Any, wanted: Tensor) -> Tensor:
        x = cache.features
        for layer in self.layers:
            x = layer(x, *edges)
        cache.x = x * self.scale
        return cache.x


class DenseConditionalGNN(nn.Module):
    """NBFNet with sum aggregation: each query's messages cross the whole graph, in six layers."""

    def __init__(self, graph: KnowledgeGraph, channels: int = 32, depth: int = 6) -> None:
        super().__init__()
        self.edges, self.num_nodes = directed_edges(graph.table), graph.num_nodes
        num_types = 2 * len(graph.relations)
        self.query, self.readout = nn.Embedding(num_types, channels), nn.Linear(channels, 1)
        self.layers = nn.ModuleList(
            RelationalConv(channels, num_types, "sum") for _ in range(depth)
        )

    def forward(self, source: Tensor, edge_type: Tensor) -> Tensor:
        is_source = torch.arange(self.num_nodes, device=source.device)[:, None] == source
        x = is_source[:, :, None] * self.query(edge_type)  # [nodes, queries, channels]
        for layer in self.layers:
            x = layer(x, *self.edges)
        return self.readout(x)[:, :, 0].t()
