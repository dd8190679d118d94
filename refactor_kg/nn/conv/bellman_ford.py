"""The base of layers whose weights differ between the graphs of a batch."""

import torch
from torch import Tensor

from refactor_kg.nn.checks import check_length, check_states, checked_edges, checked_ids
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.ops import Hypergraph


class BellmanFordConv(FusedMessagePassing):
    """Each end of an edge gets a message, with the weights of its graph, type and position."""

    is_local = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = self.in_channels = self.out_channels = channels

    def _prepared(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        batch: Tensor | None,
        edge_weight: Tensor | None,
        roles: tuple[int, int, int],  # The numbers of graphs, of types and of positions.
    ) -> tuple[Tensor, Hypergraph, Tensor | None]:
        """The states, the graph and the gates for `step`."""
        num_graphs, num_types, arity = roles
        check_states(x, self.channels)
        check_length(x.size(0), batch=batch)
        if batch is None and num_graphs != 1:
            raise ValueError(
                "several queries or graphs need batch, to say which nodes belong to which"
            )
        edge_index, edge_type = checked_edges(edge_index, edge_type, arity, x.size(0), num_types)
        row = edge_type
        if batch is not None:
            row = row + num_types * checked_ids(batch, "graph or query", num_graphs)[edge_index[0]]
        weight_id = arity * row[:, None] + torch.arange(arity, device=x.device)
        sizes = x.size(0), num_graphs * num_types * arity
        graph = Hypergraph.from_rows(edge_index.t(), weight_id, *sizes)
        # Autocast may have narrowed the states.
        x = x.to(torch.promote_types(x.dtype, self.node_update.lin.weight.dtype))
        return x, graph, self.masked_edge_gate(edge_weight, edge_index, edge_type, x)
