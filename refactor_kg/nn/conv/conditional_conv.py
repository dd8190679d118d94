from collections.abc import Sequence

import torch
from torch import Tensor, nn

from refactor_kg.nn.checks import checked_arities
from refactor_kg.nn.conv.bellman_ford import BellmanFordConv
from refactor_kg.nn.conv.node_update import NodeUpdate
from refactor_kg.ops import Hypergraph, pass_messages

INITIAL_STD = 0.2


class ConditionalConv(BellmanFordConv):
    r"""A Bellman-Ford step on states that belong to a query, with ReFactor's message.

    In the family of NBFNet and HCNet. For edges `r(e_1, …, e_n)`:

    ```math
    w_{r,i} = \text{weight}_{r,i} + \text{gain}_{r,i} \odot \text{Linear}(\text{query}) \\
    m_v = \sum_{r(e_1, …, e_n)} \sum_{i: e_i = v}
        w_{r,i} \odot \prod_{j ≠ i} (x_{e_j} + \text{offset}_j) \\
    x_v \gets x_v + \text{relu}(\text{LayerNorm}(\text{Linear}(x_v + m_v)))
    ```

    Every end of an edge receives a message, with the weights of its role, so don't add reversed
    edges. If any relation has more than two positions, `tanh(x)` replaces `x` in the product, to
    bound it. Each graph of a batch has its own query: pass one copy of the graph per query, or
    call `step` on the pairs of `refactor_kg.ops.expand_frontier`.

    Args:
        channels: The width of the states and of the queries.
        num_relations: The number of edge types.
        arity: The number of positions, of all relations or of each.

    Shapes:
        x `[nodes, channels]`, edge_index `[arity, edges]`, edge_type `[edges]`,
        query `[graphs, channels]`, batch `[nodes]`, edge_weight `[edges]` → `[nodes, channels]`

    Example:
        >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
        >>> conv = rk.nn.ConditionalConv(8, num_relations=2)
        >>> conv(torch.randn(3, 8), edge_index, edge_type, query=torch.randn(1, 8)).shape
        torch.Size([3, 8])
    """

    def __init__(self, channels: int, num_relations: int, arity: int | Sequence[int] = 2) -> None:
        super().__init__(channels)
        arities = checked_arities(arity, num_relations)
        self.num_relations = num_relations
        self.num_roles, self.max_arity = sum(arities), max(arities, default=0)
        self.weight = nn.Parameter(torch.empty(self.num_roles, channels))
        self.gain = nn.Parameter(torch.empty(self.num_roles, channels))
        self.offset = nn.Parameter(torch.empty(self.max_arity, channels))
        self.lin_query = nn.Linear(channels, channels)
        self.node_update = NodeUpdate(channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for parameter in (self.weight, self.gain, self.offset):
            nn.init.normal_(parameter, std=INITIAL_STD)
        self.lin_query.reset_parameters()
        self.node_update.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        query: Tensor,
        batch: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """Pass messages once.

        Args:
            x: `[nodes, channels]`. The states.
            edge_index: `[arity, edges]`. Each edge's ends.
            edge_type: `[edges]`. Each edge's relation.
            query: `[graphs, channels]`. Each graph's query.
            batch: `[nodes]`. Each node's graph, if there are several.
            edge_weight: `[edges]`. Scales each edge's messages, so 0 equals deletion.

        Returns:
            `[nodes, channels]`: the new states.
        """
        if query.shape[-1:] != (self.channels,):
            raise ValueError(f"query must be [graphs, {self.channels}], got {list(query.shape)}")
        query = query.reshape(-1, self.channels)
        if self.num_roles != self.max_arity * self.num_relations:
            raise ValueError("edge_index has one arity; for relations of mixed arity, use step()")
        sizes = query.size(0), self.num_relations, self.max_arity
        x, graph, gate = self._prepared(x, edge_index, edge_type, batch, edge_weight, sizes)
        weight = torch.addcmul(self.weight, self.gain, self.lin_query(query)[:, None])
        return self.step(x, graph, weight.flatten(0, 1), gate)

    def role_weights(self, query: Tensor, query_id: Tensor, role: Tensor) -> Tensor:
        """`w` for just these (query, role) pairs. Roles are numbered by relation, then position.

        Args:
            query: `[queries, channels]`.
            query_id: `[pairs]`. Each pair's row of `query`.
            role: `[pairs]`. Each pair's role.

        Returns:
            `[pairs, channels]`.

        Example:
            >>> conv, first = rk.nn.ConditionalConv(8, 2), torch.tensor([0])
            >>> conv.role_weights(torch.randn(1, 8), first, first).shape
            torch.Size([1, 8])
        """
        weight, gain = self.weight.index_select(0, role), self.gain.index_select(0, role)
        return torch.addcmul(weight, gain, self.lin_query(query).index_select(0, query_id))

    def step(
        self,
        x: Tensor,
        graph: Hypergraph,
        weight: Tensor,
        gate: Tensor | None = None,
        padding: int = 0,
    ) -> Tensor:
        """The layer on a prepared graph, whose weight ids index `weight` from `role_weights`.

        Args:
            x: `[nodes, channels]`. The states.
            graph: The facts, each slot with its weight id.
            weight: `[weight ids, channels]`.
            gate: `[facts]`. Scales each fact's messages.
            padding: Rows of zeros to append, for the nodes that a frontier reaches next.

        Returns:
            `[nodes + padding, channels]`.

        Example:
            >>> graph = rk.nn.Hypergraph.from_rows(torch.tensor([[0, 1]]), torch.tensor([0]), 2, 1)
            >>> rk.nn.ConditionalConv(8, 1).step(torch.randn(2, 8), graph, torch.randn(1, 8)).shape
            torch.Size([2, 8])
        """
        factors = x.tanh() if self.max_arity > 2 else x
        return self.node_update(
            x, pass_messages(graph, factors, weight, gate, self.offset), padding
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, num_relations={self.num_relations})"
