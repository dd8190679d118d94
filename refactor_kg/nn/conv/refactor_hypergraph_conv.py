from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from refactor_kg.facts.fact_table import expand_ranges, offsets
from refactor_kg.nn.checks import checked_arities
from refactor_kg.nn.conv.hyperedges import Slots
from refactor_kg.nn.conv.refactor_conv import ReFactorConv
from refactor_kg.ops import Hypergraph, pass_messages


class ReFactorHypergraphConv(ReFactorConv):
    r"""`ReFactorConv` for facts of mixed arity: one optimiser step on m-DistMult's entity states.

    With SGD the result is `x − step_size · ∇ₓ L`, where every slot of every fact is asked for:

    ```math
    L = \sum_{r(e_1, …, e_n)} \sum_i
        \Big[ -\log \frac{\exp ⟨q_i, x_{e_i}⟩}{\sum_u \exp ⟨q_i, x_u⟩}
        + \text{n3} \cdot ‖x_{e_i}‖_3^3 \Big] \\
    q_i = w_r \odot \prod_{j ≠ i} x_{e_j}
    ```

    Args:
        channels: The width of the states.
        num_relations: The number of hyperedge types.
        step_size: The optimiser's learning rate.
        n3: The weight of the N3 regulariser.
        optimizer: `"sgd"` or `"adagrad"`.
        num_samples: Estimate each softmax from this many random nodes, as `ReFactorConv` does.
        arity: The number of positions, of all relations or of each. With it, each position that is
            asked for has a vector of its own in place of `w_r`. Without it, the score ignores the
            order of a fact's members.

    Shapes:
        x `[nodes, channels]`, hyperedge_index `[2, slots]` (node, hyperedge), hyperedge_type and
        hyperedge_weight `[hyperedges]` → `[nodes, channels]`

    Example:
        >>> data = rk.KnowledgeGraph.from_facts(["sold(ada, car, bob)", "rich(ada)"]).to_pyg()
        >>> conv = rk.nn.ReFactorHypergraphConv(8, num_relations=2, arity=[3, 1])
        >>> conv(torch.randn(3, 8), data.hyperedge_index, data.hyperedge_type).shape
        torch.Size([3, 8])
    """

    first_role: Tensor | None

    def __init__(
        self,
        channels: int,
        num_relations: int,
        step_size: float = 0.1,
        n3: float = 0.0,
        optimizer: str = "sgd",
        num_samples: int | None = None,
        arity: int | Sequence[int] | None = None,
    ) -> None:
        first_role, num_vectors = None, num_relations
        if arity is not None:
            arities = checked_arities(arity, num_relations)
            first_role, num_vectors = offsets(torch.tensor(arities).long()), sum(arities)
        super().__init__(channels, num_vectors, step_size, n3, optimizer, "distmult", num_samples)
        self.num_relations = num_relations
        self.register_buffer("first_role", first_role, persistent=False)

    def forward(  # type: ignore[override]
        self,
        x: Tensor,
        hyperedge_index: Tensor,
        hyperedge_type: Tensor,
        batch: Tensor | None = None,
        *,
        hyperedge_weight: Tensor | None = None,
        squares: Tensor | None = None,
        priority: Tensor | None = None,
        graph_size: int | None = None,
    ) -> Tensor:
        """Take one step.

        Args:
            x: `[nodes, channels]`. The states.
            hyperedge_index: `[2, slots]`, with a column (node, hyperedge) for each slot. Or a plain
                `edge_index` `[arity, hyperedges]`.
            hyperedge_type: `[hyperedges]`. Each hyperedge's relation.
            batch: `[nodes]`, sorted. Each node's graph; a softmax stays within its graph.
            hyperedge_weight: `[hyperedges]`. Scales a fact's whole loss, so 0 equals deletion.
            squares: `[nodes, channels]`. AdaGrad's sum of squared gradients, which this step adds
                to in place. Without it the sum starts at 0.
            priority: `[nodes]`. Sample each graph's nodes of highest priority, not random ones.
            graph_size: The size of a graph of which `x` has only the facts' members and the sample.

        Returns:
            `[nodes, channels]`: the new states.
        """
        x = self._checked_states(x, batch, squares, priority, graph_size)
        slots, gate = self.masked_hyperedges(
            hyperedge_weight, hyperedge_index, hyperedge_type, x, self.num_relations
        )
        num_nodes, weight, role = x.size(0), self.relation.weight, self._roles(slots)
        answer, asked = slots.member.sort(stable=True)  # By node, and so by graph.
        share = x.new_ones(asked.size(0)) if gate is None else gate.to(x.dtype)[slots.edge[asked]]

        # Each slot is a node of its own, which receives its query from the fact's other slots.
        target, own = x.index_select(0, answer), torch.arange(asked.size(0), device=x.device)
        apart = Hypergraph.from_slots(asked.argsort(), slots.ptr, role, len(own), len(weight))
        query = pass_messages(apart, target, weight)
        mean, _, push, pull = self._softmax(
            x, query, answer, own, answer, share, batch, priority, graph_size
        )
        errors = _query_graph(slots, asked, role, num_nodes, len(weight))
        to_given = pass_messages(errors, torch.cat([x, mean - target]), weight, pull)[:num_nodes]
        gradient = (push + to_given).index_add(0, answer, -pull[:, None] * query)
        if self.n3:
            gradient = gradient + self._n3_gradient(x, scatter(share, answer, dim_size=num_nodes))
        return self._step(x, gradient, squares)

    def _roles(self, slots: Slots) -> Tensor:
        """The row of `relation` for the query that asks for each slot."""
        if self.first_role is None:
            return slots.kind
        found, expected = slots.ptr.diff()[slots.edge], self.first_role.diff()[slots.kind]
        if not torch.compiler.is_compiling() and len(wrong := (found != expected).nonzero()):
            edge, size, arity = (int(ids[wrong[0]]) for ids in (slots.edge, found, expected))
            raise ValueError(
                f"hyperedge {edge} has {size} members, but its type's arity is {arity}"
            )
        return self.first_role[slots.kind] + slots.position()


def _query_graph(
    slots: Slots, asked: Tensor, role: Tensor, num_nodes: int, num_roles: int
) -> Hypergraph:
    """A copy of its fact for each asked slot, with a new node in that slot to send the error."""
    start, arity = slots.ptr[slots.edge[asked]], slots.ptr.diff()[slots.edge[asked]]
    query, slot = expand_ranges(start, arity)
    member = torch.where(slot == asked[query], num_nodes + query, slots.member[slot])
    sizes = num_nodes + asked.size(0), num_roles
    return Hypergraph.from_slots(member, offsets(arity), role[asked[query]], *sizes)
