from collections.abc import Sequence

import torch
from torch import Tensor, nn

from refactor_kg.nn.checks import check_length, check_states, checked_edges, checked_ids
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.nn.conv.node_update import NodeUpdate
from refactor_kg.ops import Hypergraph, pass_messages

INITIAL_STD = 0.2


class ConditionalConv(FusedMessagePassing):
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
    """

    def __init__(self, channels: int, num_relations: int, arity: int | Sequence[int] = 2) -> None:
        super().__init__()
        arities = [arity] * num_relations if isinstance(arity, int) else list(arity)
        if len(arities) != num_relations or min(arities, default=1) < 1:
            raise ValueError(f"arity must be positive, for each of {num_relations} relations")
        self.channels, self.num_relations = channels, num_relations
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
        check_states(x, self.channels)
        check_length(x.size(0), batch=batch)
        arity, query = self.max_arity, query.reshape(-1, self.channels)
        if self.num_roles != arity * self.num_relations:
            raise ValueError("edge_index has one arity; for relations of mixed arity, use step()")
        if batch is None and query.size(0) != 1:
            raise ValueError("several queries need batch, to say which nodes belong to which")
        edge_index, edge_type = checked_edges(
            edge_index, edge_type, arity, x.size(0), self.num_relations
        )
        weight_id = arity * edge_type[:, None] + torch.arange(arity, device=x.device)
        if batch is not None:
            query_id = checked_ids(batch, "query", query.size(0))[edge_index[0], None]
            weight_id = weight_id + self.num_roles * query_id
        weight = torch.addcmul(self.weight, self.gain, self.lin_query(query)[:, None]).flatten(0, 1)
        graph = Hypergraph.from_rows(edge_index.t(), weight_id, x.size(0), weight.size(0))
        x = x.to(torch.promote_types(x.dtype, weight.dtype))  # Autocast may have narrowed it.
        return self.step(x, graph, weight, self.masked_gate(edge_weight, edge_type.size(0), x))

    def role_weights(self, query: Tensor, query_id: Tensor, role: Tensor) -> Tensor:
        """`w` for just these (query, role) pairs. Roles are numbered by relation, then position."""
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
        """The layer on a prepared graph, whose weight ids index `weight` from `role_weights`."""
        factors = x.tanh() if self.max_arity > 2 else x
        return self.node_update(
            x, pass_messages(graph, factors, weight, gate, self.offset), padding
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, num_relations={self.num_relations})"
