"""How well an entity's features suit a query. Only adapting can tell what features mean."""

import torch
from torch import Tensor, nn

from refactor_kg.facts.fact_table import NO_ENTITY, Queries, offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.features import FeatureProjection


class FeatureMatch(nn.Module):
    """`(expected[role] + gain[role] ⊙ Σ given) · candidate`, over projected features.

    It is 0 until trained, and stays 0 for a relation that it hasn't trained on.
    """

    first_role: Tensor
    x: Tensor

    def __init__(self, graph: KnowledgeGraph, channels: int) -> None:
        super().__init__()
        self.projection = FeatureProjection(graph.x, channels, output_std=1.0)
        self.expected = nn.Parameter(torch.zeros(int(graph.arity.sum()), channels))
        self.gain = nn.Parameter(torch.zeros_like(self.expected))
        self.register_buffer("first_role", offsets(graph.arity), persistent=False)
        self.register_buffer("x", graph.x.float(), persistent=False)

    def forward(self, queries: Queries, entity: Tensor | slice = slice(None)) -> Tensor:
        """`[queries, entities]`, for these entities."""
        queries = queries.to(self.x.device)
        given, role = queries.given, self.first_role[queries.relation] + queries.position
        states = self.projection(self.x[given.clamp(min=0)]) * (given != NO_ENTITY)[..., None]
        expected, gain = self.expected.index_select(0, role), self.gain.index_select(0, role)
        return torch.addcmul(expected, gain, states.sum(1)) @ self.projection(self.x[entity]).t()
