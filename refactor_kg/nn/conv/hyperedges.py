"""PyG's `hyperedge_index` as ordered hyperedges."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import cumsum, scatter

from refactor_kg.nn.checks import checked_ids


class Slots(NamedTuple):
    """The columns (node, hyperedge), by hyperedge. Those of one hyperedge keep their order."""

    member: Tensor  # [slots]
    edge: Tensor  # [slots]
    kind: Tensor  # [slots]: the hyperedge's type
    ptr: Tensor  # [hyperedges + 1]

    @classmethod
    def of(
        cls, hyperedge_index: Tensor, hyperedge_type: Tensor, num_nodes: int, num_types: int
    ) -> Slots:
        if hyperedge_index.dim() != 2 or hyperedge_index.size(0) != 2 or hyperedge_type.dim() != 1:
            shapes = f"{list(hyperedge_index.shape)} and {list(hyperedge_type.shape)}"
            raise ValueError(
                f"expected hyperedge_index [2, slots] and types [hyperedges], got {shapes}"
            )
        member = checked_ids(hyperedge_index[0], "node", num_nodes)
        edge = checked_ids(hyperedge_index[1], "hyperedge", hyperedge_type.size(0))
        edge, order = edge.sort(stable=True)
        ptr = cumsum(scatter(torch.ones_like(edge), edge, dim_size=hyperedge_type.size(0)))
        return cls(member[order], edge, checked_ids(hyperedge_type, "type", num_types)[edge], ptr)

    def position(self) -> Tensor:
        return torch.arange(self.edge.size(0), device=self.edge.device) - self.ptr[self.edge]


def as_hyperedge_index(index: Tensor, kind: Tensor) -> Tensor:
    """`index` itself, unless it is a plain `edge_index` `[arity, edges]`, with a column per type.

    Hyperedges have that shape only if all are unary, and then their numbers count up from 0.
    """
    if index.dim() != 2 or kind.shape != index.shape[1:]:
        return index
    edge = torch.arange(index.size(1), dtype=index.dtype, device=index.device)
    if index.size(0) == 2 and torch.equal(index[1], edge):
        return index
    return torch.stack([index.t().flatten(), edge.repeat_interleave(index.size(0))])
