"""The base of layers whose messages are computed and summed inside `pass_messages`."""

import torch
from torch import Tensor
from torch_geometric.explain.algorithm import graphmask_explainer
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter

from refactor_kg.nn.checks import check_length
from refactor_kg.nn.conv.hyperedges import Slots, as_hyperedge_index
from refactor_kg.nn.maskable import MaskableMessagePassing


class FusedMessagePassing(MaskableMessagePassing):
    """Lets PyG's explainers mask edges although no per-edge message is ever stored.

    An explainer scales what goes through `propagate`. So each edge's *gate* goes through it, from
    the edge to itself, and the kernel then scales the edge's messages by the result.
    """

    out_channels: int
    is_local = False  # Whether a node's output depends only on the `edge_index` columns it is in.

    def __init__(self) -> None:
        super().__init__(aggr="sum", node_dim=0)

    def masked_gate(self, gate: Tensor | None, num_edges: int, like: Tensor) -> Tensor | None:
        check_length(num_edges, edge_weight=gate)
        if not self.explain:
            return gate
        gate = like.new_ones(num_edges) if gate is None else gate
        if self._has_graph_mask:  # It never takes its hook off, so another explainer may follow.
            if (scale := getattr(self, "message_scale", None)) is not None:
                return gate * scale
            is_masked = self._edge_mask is not None
            return MessagePassing.explain_message(self, gate, num_edges) if is_masked else gate
        loops = torch.arange(num_edges, device=like.device).expand(2, -1)
        return self.propagate(loops, gate=gate, size=(num_edges, num_edges))

    def masked_edge_gate(
        self, gate: Tensor | None, edge_index: Tensor, edge_type: Tensor, x: Tensor
    ) -> Tensor | None:
        if self._has_graph_mask:
            self._describe(x[edge_index[0]], edge_type, x[edge_index[-1]])
        return self.masked_gate(gate, edge_type.size(0), x)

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

    def masked_hyperedges(
        self, gate: Tensor | None, index: Tensor, kind: Tensor, x: Tensor, num_types: int
    ) -> tuple[Slots, Tensor | None]:
        """The checked hyperedges and their gates, from a `hyperedge_index` or an `edge_index`."""
        hyperedge_index = as_hyperedge_index(index, kind)
        slots = Slots.of(hyperedge_index, kind, x.size(0), num_types)
        if hyperedge_index is not index:
            return slots, self.masked_edge_gate(gate, index, kind, x)
        if self._has_graph_mask:
            member, edge = x[index[0]], index[1].long()
            self._describe(member, kind[edge], scatter(member, edge, reduce="mean")[edge])
        return slots, self.masked_hyperedge_gate(gate, index, kind, x)

    def message(self, gate: Tensor) -> Tensor:
        return gate

    @property
    def _has_graph_mask(self) -> bool:
        return bool(self.explain) and (
            getattr(self.explain_message, "__func__", None) is graphmask_explainer.explain_message
        )

    def _describe(self, source: Tensor, kind: Tensor, target: Tensor) -> None:
        """`GraphMaskExplainer` predicts each gate from an edge's ends and its message.

        A message follows from the ends and the type, so a code of the type stands in for it.
        """
        frequency = torch.arange(1, self.out_channels + 1, device=kind.device)
        code = ((kind[:, None] + 1) * frequency).sin().to(source.dtype)
        self.explain_message(code, x_i=target, x_j=source)
