"""The relations around each entity, for the domain and range axioms."""

import torch
from torch import Tensor, nn

from refactor_kg.facts.fact_table import expand_ranges, offsets


class Neighbourhoods(nn.Module):
    """For each node, the `most` frequent relations of the edges that have it at one end.

    Args:
        index: `[edges]`: that end of each edge.
    """

    edge_index: Tensor  # [2, pairs]: from a relation to a node, sorted by node
    ptr: Tensor  # [nodes + 1]
    is_single: Tensor  # [pairs]: whether one edge alone makes the pair

    def __init__(self, index: Tensor, edge_type: Tensor, num_nodes: int, most: int) -> None:
        super().__init__()
        base = int(edge_type.max()) + 1 if len(edge_type) else 1
        keys, count = (index * base + edge_type).unique(return_counts=True)
        order = count.argsort(descending=True, stable=True)
        order = order[(keys[order] // base).argsort(stable=True)]
        node = keys[order] // base
        size = node.bincount(minlength=num_nodes)
        kept = torch.arange(len(node), device=node.device) - offsets(size)[node] < most
        edge_index = torch.stack([keys[order] % base, node])[:, kept]
        self.register_buffer("edge_index", edge_index, persistent=False)
        self.register_buffer("ptr", offsets(size.clamp(max=most)), persistent=False)
        self.register_buffer("is_single", count[order][kept] == 1, persistent=False)

    def around(self, index: Tensor, rel_type: Tensor, is_counted: Tensor) -> Tensor:
        """`[2, pairs]`: from each relation around `index[i]` to i. Where `is_counted`, one edge of
        `rel_type[i]` is left out."""
        fact, pair = expand_ranges(self.ptr[index], self.ptr[index + 1] - self.ptr[index])
        relation = self.edge_index[0, pair]
        is_own = is_counted[fact] & self.is_single[pair] & (relation == rel_type[fact])
        return torch.stack([relation, fact])[:, ~is_own]
