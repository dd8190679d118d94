import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from refactor_kg.nn.checks import check_states
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.ops import Hypergraph, pass_messages

AGGREGATIONS = ("sum", "mean")


class RelationalHypergraphConv(FusedMessagePassing):
    r"""A convolution over typed, ordered hyperedges of any arity, with HCNet's positional message.

    ```math
    h = \tanh(\text{Linear}(x)) \\
    m_v = \sum_{f = r(e_1, …, e_n)} \sum_{i: e_i = v} \text{hyperedge_weight}_f
        \cdot \text{weight}_{r,i} \odot \prod_{j ≠ i} (h_{e_j} + \text{offset}_j) \\
    \text{out}_v = \text{Linear_root}(x_v) + m_v
    ```

    A hyperedge's positions are the order of its columns in `hyperedge_index`. A node that fills
    several of them gets a message at each. The tanh keeps wide products bounded.

    Args:
        in_channels: The width of `x`.
        out_channels: The width of the result.
        num_relations: The number of hyperedge types.
        max_arity: The most members of a hyperedge. Narrower ones cost only their own size.
        aggr: `"sum"`, or `"mean"` to divide `m_v` by the total size of its hyperedge weights.
        root_weight: Whether to add `Linear_root(x_v)`, which has the bias.

    Shapes:
        x `[nodes, in_channels]`, hyperedge_index `[2, slots]` (node, hyperedge), hyperedge_type
        and hyperedge_weight `[hyperedges]` → `[nodes, out_channels]`

    Example:
        >>> data = rk.KnowledgeGraph.from_facts(["sold(ada, car, bob)", "rich(ada)"]).to_pyg()
        >>> conv = rk.nn.RelationalHypergraphConv(8, 4, num_relations=2, max_arity=3)
        >>> conv(torch.randn(3, 8), data.hyperedge_index, data.hyperedge_type).shape
        torch.Size([3, 4])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_relations: int,
        max_arity: int,
        aggr: str = "mean",
        root_weight: bool = True,
    ) -> None:
        super().__init__()
        if aggr not in AGGREGATIONS:
            raise ValueError(f"aggr must be one of {AGGREGATIONS}, got {aggr!r}")
        if max_arity < 1:
            raise ValueError(f"max_arity must be positive, got {max_arity}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.num_relations, self.max_arity, self.is_mean = num_relations, max_arity, aggr == "mean"
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        self.lin_root = nn.Linear(in_channels, out_channels) if root_weight else None
        self.weight = nn.Parameter(torch.empty(num_relations, max_arity, out_channels))
        self.offset = nn.Parameter(torch.empty(max_arity, out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()
        if self.lin_root is not None:
            self.lin_root.reset_parameters()
        nn.init.normal_(self.weight)
        nn.init.uniform_(self.offset, -1, 1)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Tensor,
        hyperedge_type: Tensor,
        hyperedge_weight: Tensor | None = None,
    ) -> Tensor:
        """Pass messages once.

        Args:
            x: `[nodes, in_channels]`. The states.
            hyperedge_index: `[2, slots]`, with a column (node, hyperedge) for each slot. Or a plain
                `edge_index` `[arity, hyperedges]`.
            hyperedge_type: `[hyperedges]`. Each hyperedge's relation.
            hyperedge_weight: `[hyperedges]`. Scales a fact's messages, so 0 equals deletion.

        Returns:
            `[nodes, out_channels]`.
        """
        check_states(x, self.in_channels)
        slots, gate = self.masked_hyperedges(
            hyperedge_weight, hyperedge_index, hyperedge_type, x, self.num_relations
        )
        role, weight = slots.kind * self.max_arity + slots.position(), self.weight.flatten(0, 1)
        sizes = x.size(0), weight.size(0), self.max_arity
        graph = Hypergraph.from_slots(slots.member, slots.ptr, role, *sizes)
        out = pass_messages(graph, self.lin(x).tanh(), weight, gate, self.offset)
        if self.is_mean:
            share = out.new_ones(role.size(0)) if gate is None else gate.abs()[slots.edge]
            total = scatter(share, slots.member, dim_size=x.size(0))
            out = out / total.masked_fill(total == 0, 1)[:, None]
        return out if self.lin_root is None else out + self.lin_root(x)

    def __repr__(self) -> str:
        sizes = f"num_relations={self.num_relations}, max_arity={self.max_arity}"
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, {sizes})"
