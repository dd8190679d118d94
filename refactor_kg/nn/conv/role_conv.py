from torch import Tensor, nn

from refactor_kg.nn.conv.bellman_ford import BellmanFordConv
from refactor_kg.nn.conv.node_update import NodeUpdate
from refactor_kg.ops import Hypergraph, pass_messages


class RoleConv(BellmanFordConv):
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
    to the one that a query asks for; [ULTRA](https://arxiv.org/abs/2310.04562) (Galkin et al.,
    2024) makes them with a second network.

    Args:
        channels: The width of the states.
        role_channels: The width of a role's description.

    Shapes:
        x `[nodes, channels]`, edge_index `[2, edges]`, edge_type `[edges]`,
        role_attr `[graphs, types, 2, role_channels]`, batch `[nodes]`,
        edge_weight `[edges]` → `[nodes, channels]`

    Example:
        >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
        >>> conv, role_attr = rk.nn.RoleConv(8, role_channels=5), torch.randn(1, 2, 2, 5)
        >>> conv(torch.randn(3, 8), edge_index, edge_type, role_attr).shape
        torch.Size([3, 8])
    """

    def __init__(self, channels: int, role_channels: int) -> None:
        super().__init__(channels)
        self.role_channels = role_channels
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
        """Pass messages once.

        Args:
            x: `[nodes, channels]`. The states.
            edge_index: `[2, edges]`. Each edge's ends.
            edge_type: `[edges]`. Each edge's relation.
            role_attr: `[graphs, types, 2, role_channels]`. Describes each end of each type.
            batch: `[nodes]`. Each node's graph, if there are several.
            edge_weight: `[edges]`. Scales each edge's messages, so 0 equals deletion.

        Returns:
            `[nodes, channels]`: the new states.
        """
        if role_attr.dim() != 4 or role_attr.shape[2:] != (2, self.role_channels):
            expected = f"[graphs, types, 2, {self.role_channels}]"
            raise ValueError(f"role_attr must be {expected}, got {list(role_attr.shape)}")
        sizes = role_attr.size(0), role_attr.size(1), 2
        x, graph, gate = self._prepared(x, edge_index, edge_type, batch, edge_weight, sizes)
        return self.step(x, graph, role_attr.flatten(0, 2), gate)

    def step(
        self,
        x: Tensor,
        graph: Hypergraph,
        roles: Tensor,
        gate: Tensor | None = None,
        padding: int = 0,
    ) -> Tensor:
        """The layer on a prepared graph, whose weight ids index the descriptions in `roles`.

        Args:
            x: `[nodes, channels]`. The states.
            graph: The facts, each slot with its weight id.
            roles: `[weight ids, role_channels]`.
            gate: `[facts]`. Scales each fact's messages.
            padding: Rows of zeros to append, for the nodes that a frontier reaches next.

        Returns:
            `[nodes + padding, channels]`.

        Example:
            >>> graph = rk.nn.Hypergraph.from_rows(torch.tensor([[0, 1]]), torch.tensor([0]), 2, 1)
            >>> rk.nn.RoleConv(8, 5).step(torch.randn(2, 8), graph, torch.randn(1, 5)).shape
            torch.Size([2, 8])
        """
        messages = pass_messages(graph, x, self.lin_role(roles), gate)
        return self.node_update(x, messages, padding)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, role_channels={self.role_channels})"
