"""The base of layers whose messages are computed and summed inside `pass_messages`."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from refactor_kg.nn.checks import check_length
from refactor_kg.nn.maskable import MaskableMessagePassing


class FusedMessagePassing(MaskableMessagePassing):
    """Lets PyG's explainers mask edges although no per-edge message is ever stored.

    An explainer scales what goes through `propagate`. So each edge's *gate* goes through it, from
    the edge to itself, and the kernel then scales the edge's messages by the result.
    """

    def __init__(self) -> None:
        super().__init__(aggr="sum", node_dim=0)

    def masked_gate(self, gate: Tensor | None, num_edges: int, like: Tensor) -> Tensor | None:
        check_length(num_edges, edge_weight=gate)
        if not self.explain:
            return gate
        gate = like.new_ones(num_edges) if gate is None else gate
        loops = torch.arange(num_edges, device=like.device).expand(2, -1)
        return self.propagate(loops, gate=gate, size=(num_edges, num_edges))

    def masked_hyperedge_gate(
        self, gate: Tensor | None, hyperedge_index: Tensor, hyperedge_type: Tensor, like: Tensor
    ) -> Tensor | None:
        """An explainer masks the columns of `hyperedge_index`, and a hyperedge takes their mean."""
        check_length(hyperedge_type.size(0), hyperedge_weight=gate)
        if (mask := self.masked_gate(None, hyperedge_index.size(1), like)) is None:
            return gate
        mask = scatter(
            mask, hyperedge_index[1].long(), dim_size=hyperedge_type.size(0), reduce="mean"
        )
        return mask if gate is None else gate * mask

    def message(self, gate: Tensor) -> Tensor:
        return gate
