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


def as_hyperedge_index(index: Tensor, kind: Tensor, plain_edges: bool | None) -> Tensor:
    """`index` itself, unless it is a plain `edge_index` `[arity, edges]`, with a column per type.

    Hyperedges have that shape only if all are unary, and then their numbers count up from 0.
    """
    has_shape = index.dim() == 2 and kind.shape == index.shape[1:]
    if plain_edges and not has_shape:
        raise ValueError(f"plain_edges needs a column for each type, got {list(index.shape)}")
    if plain_edges is False or not (has_shape and len(kind)):
        return index
    edge = torch.arange(index.size(1), dtype=index.dtype, device=index.device)
    if plain_edges is None and index.size(0) == 2 and torch.equal(index[1], edge):
        raise ValueError(
            "this could be a plain edge_index, or a hyperedge_index of unary facts: say which "
            "with the layer's plain_edges=True or plain_edges=False"
        )
    return torch.stack([index.t().flatten(), edge.repeat_interleave(index.size(0))])
