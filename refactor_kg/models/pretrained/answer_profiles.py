"""Vectors for a model that learns none: the roles that an entity fills, and with whom."""

import torch
from torch import Tensor

from refactor_kg.facts.queries import distinct_queries
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.training.seeding import seeded

_CHANNELS = 64


def answer_profiles(graph_index: GraphIndex) -> Tensor:
    """`[entities, channels]`: a truncated SVD of which roles and queries each entity answers."""
    facts, role = graph_index.facts, torch.from_numpy(graph_index.adjacency.role).long()
    first, query = distinct_queries(facts.queries())
    index = torch.stack([facts.member.repeat(2), torch.cat([query, len(first) + role])])
    size = graph_index.num_entities, len(first) + graph_index.adjacency.num_roles
    row, column = index = index.unique(dim=1)
    # As in TF-IDF, what many entities share counts less. Each row has length 1.
    value = (size[0] / column.bincount()[column]).log1p()
    value /= row.bincount(value.square())[row].sqrt()
    matrix = torch.sparse_coo_tensor(index, value, size, check_invariants=False)
    with seeded(0):
        return matrix @ torch.svd_lowrank(matrix, min(_CHANNELS, *size))[2]
