import torch
from torch import Tensor
from torch_geometric.utils import scatter

from refactor_kg.facts.fact_table import expand_ranges, offsets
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

    The arguments are `ReFactorConv`'s, but for the factorization.

    Shapes:
        x `[nodes, channels]`, hyperedge_index `[2, slots]` (node, hyperedge), hyperedge_type and
        hyperedge_weight `[hyperedges]` → `[nodes, channels]`
    """

    def __init__(
        self,
        channels: int,
        num_relations: int,
        step_size: float = 0.1,
        n3: float = 0.0,
        optimizer: str = "sgd",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(channels, num_relations, step_size, n3, optimizer, "distmult", num_samples)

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
    ) -> Tensor:
        """Take one step. `hyperedge_weight` scales a fact's whole loss, so 0 equals deletion."""
        x, weight = self._checked_states(x, batch, squares, priority), self.relation.weight
        num_nodes = x.size(0)
        slots = Slots.of(hyperedge_index, hyperedge_type, num_nodes, self.num_relations)
        gate = self.masked_hyperedge_gate(hyperedge_weight, hyperedge_index, hyperedge_type, x)
        answer, asked = slots.member.sort(stable=True)  # By node, and so by graph.
        edge = slots.edge[asked]
        graph = _query_graph(slots, asked, num_nodes, weight.size(0))
        share = x.new_ones(edge.size(0)) if gate is None else gate.to(x.dtype)[edge]

        # A query's own node receives the query, and then sends its error to the given entities.
        target = x.index_select(0, answer)
        query = pass_messages(graph, torch.cat([x, target]), weight)[num_nodes:]
        own = torch.arange(answer.size(0), device=x.device)
        mean, _, push, pull = self._softmax(x, query, answer, own, answer, share, batch, priority)
        to_given = pass_messages(graph, torch.cat([x, mean - target]), weight, pull)[:num_nodes]
        gradient = (push + to_given).index_add(0, answer, -pull[:, None] * query)
        if self.n3:
            gradient = gradient + self._n3_gradient(x, scatter(share, answer, dim_size=num_nodes))
        return self._step(x, gradient, squares)


def _query_graph(slots: Slots, asked: Tensor, num_nodes: int, num_relations: int) -> Hypergraph:
    """A copy of its fact for each asked slot, with a new node in that slot."""
    start, arity = slots.ptr[slots.edge[asked]], slots.ptr.diff()[slots.edge[asked]]
    query, slot = expand_ranges(start, arity)
    member = torch.where(slot == asked[query], num_nodes + query, slots.member[slot])
    sizes = num_nodes + asked.size(0), num_relations
    return Hypergraph.from_slots(member, offsets(arity), slots.kind[slot], *sizes)
