import torch
from torch import Tensor, nn

from refactor_kg.nn.checks import check_length, check_states, checked_edges, checked_ids
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.nn.conv.node_update import NodeUpdate
from refactor_kg.ops import Hypergraph, pass_messages


class RoleConv(FusedMessagePassing):
    r"""A Bellman-Ford step whose weights come from a description of each role.

    A *role* is one end of a type of edge. No parameter belongs to a type, so a trained layer runs
    on graphs with other types, and with any number of them. For edges `r(e_0, e_1)`:

    ```math
    m_v = \sum_{r(e_0, e_1)} \sum_{i: e_i = v}
        \text{Linear}(\text{role_attr}_{r,i}) \odot x_{e_{1-i}} \\
    x_v \gets x_v + \text{relu}(\text{LayerNorm}(\text{Linear}(x_v + m_v)))
    ```

    Both ends of an edge receive a message, so don't add reversed edges. Each graph of a batch has
    its own descriptions. The pretrained model makes them from the statistics that relate each role
    to the one that a query asks for; `"Towards Foundation Models for Knowledge Graph Reasoning"
    <https://arxiv.org/abs/2310.04562>`_ (Galkin et al., 2024) makes them with a second network.

    Args:
        channels: The width of the states.
        role_channels: The width of a role's description.

    Shapes:
        x `[nodes, channels]`, edge_index `[2, edges]`, edge_type `[edges]`,
        role_attr `[graphs, types, 2, role_channels]`, batch `[nodes]`,
        edge_weight `[edges]` → `[nodes, channels]`
    """

    def __init__(self, channels: int, role_channels: int) -> None:
        super().__init__()
        self.channels, self.role_channels = channels, role_channels
        self.lin_role = nn.Linear(role_channels, channels)
        self.node_update = NodeUpdate(channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin_role.reset_parameters()
        self.node_update.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        role_attr: Tensor,
        batch: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        check_states(x, self.channels)
        check_length(x.size(0), batch=batch)
        if role_attr.dim() != 4 or role_attr.shape[2:] != (2, self.role_channels):
            expected = f"[graphs, types, 2, {self.role_channels}]"
            raise ValueError(f"role_attr must be {expected}, got {list(role_attr.shape)}")
        num_graphs, num_types = role_attr.shape[:2]
        if batch is None and num_graphs != 1:
            raise ValueError("several graphs need batch, to say which nodes belong to which")
        edge_index, edge_type = checked_edges(edge_index, edge_type, 2, x.size(0), num_types)
        if batch is not None:
            edge_type = (
                edge_type + num_types * checked_ids(batch, "graph", num_graphs)[edge_index[0]]
            )
        weight_id = 2 * edge_type[:, None] + torch.arange(2, device=x.device)
        roles = role_attr.flatten(0, 2)
        graph = Hypergraph.from_rows(edge_index.t(), weight_id, x.size(0), roles.size(0))
        x = x.to(torch.promote_types(x.dtype, self.lin_role.weight.dtype))  # After autocast.
        return self.step(x, graph, roles, self.masked_gate(edge_weight, edge_type.size(0), x))

    def step(
        self,
        x: Tensor,
        graph: Hypergraph,
        roles: Tensor,
        gate: Tensor | None = None,
        padding: int = 0,
    ) -> Tensor:
        """The layer on a prepared graph, whose weight ids index the descriptions in `roles`."""
        messages = pass_messages(graph, x, self.lin_role(roles), gate)
        return self.node_update(x, messages, padding)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, role_channels={self.role_channels})"
