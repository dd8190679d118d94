import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import scatter, softmax

from refactor_kg.nn.checks import check_states, checked_ids
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.nn.conv.hyperedges import Slots
from refactor_kg.ops import Hypergraph, pass_messages


class MeanFieldConv(FusedMessagePassing):
    r"""Damped mean-field inference in a ground Markov logic network, on top of any logits.

    Atom `a` has the nodes `2a` (false) and `2a + 1` (true), and a hyperedge is a conjunction that
    violates a formula. From `q = σ(x)`, each iteration computes

    ```math
    \text{cost}_v = \sum_{e ∋ v} \text{weight}_{\text{type}(e)} \cdot \text{count}_e
        \cdot \prod_{u ∈ e, u ≠ v} q_u \\
    \text{logit}_a = x_a + \text{cost}_{2a} - \text{cost}_{2a + 1} \\
    q \gets \text{damping} \cdot q + (1 - \text{damping}) \cdot σ(\text{logit})
    ```

    Args:
        num_formulas: The number of hyperedge types, each with a learnable `weight`.
        iterations: How many updates to unroll.
        damping: The share of the old probabilities that an update keeps.
        hard_weight: Stands in for an infinite weight, so hard formulas are only nearly kept.

    Shapes:
        x `[atoms]` or `[atoms, channels]`, hyperedge_index `[2, slots]` (node, hyperedge),
        hyperedge_type `[hyperedges]` → logits shaped like x

    Example:
        >>> conv = rk.nn.MeanFieldConv(num_formulas=1)
        >>> _ = torch.nn.init.constant_(conv.weight, 2.0)
        >>> violation = torch.tensor([[1, 2], [0, 0]])  # Atom 0 is true, and atom 1 is false.
        >>> conv(torch.tensor([20.0, 0.0]), violation, torch.tensor([0]))[1].item()
        2.0
    """

    def __init__(
        self, num_formulas: int, iterations: int = 10, damping: float = 0.5, hard_weight: float = 20
    ) -> None:
        super().__init__()
        if iterations < 1 or not 0 <= damping < 1:
            raise ValueError(
                f"expected iterations ≥ 1 and 0 ≤ damping < 1, got {iterations}, {damping}"
            )
        self.iterations, self.damping, self.hard_weight = iterations, damping, hard_weight
        self.weight = nn.Parameter(torch.empty(num_formulas))
        self.reset_parameters()

    @classmethod
    def from_data(cls, data: Data, iterations: int = 10, damping: float = 0.5) -> MeanFieldConv:
        r"""A layer that starts with a ground network's weights.

        Args:
            data: A graph from `MarkovLogicNetwork.ground`, or a `Batch` of them.
            iterations: How many updates to unroll.
            damping: The share of the old probabilities that an update keeps.

        Returns:
            The layer.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> rk.nn.MeanFieldConv.from_data(mln.ground(["Rain(Monday)"], "Wet")).weight.tolist()
            [2.0]
        """
        if isinstance(data, Batch):  # Its graphs share their types, and each repeats the weights.
            data = data.get_example(0)
        conv = cls(len(data.formula_weight), iterations, damping)
        weight = data.formula_weight.nan_to_num(posinf=conv.hard_weight)
        conv.weight = nn.Parameter(weight.detach())
        return conv

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.zeros_(self.weight)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Tensor,
        hyperedge_type: Tensor,
        hyperedge_weight: Tensor | None = None,
        block_index: Tensor | None = None,
    ) -> Tensor:
        """Run mean field.

        Args:
            x: Each atom's own logit, such as `data.prior`. Channels are independent problems.
            hyperedge_index: `[2, slots]`: node, hyperedge.
            hyperedge_type: `[hyperedges]`. Each one's formula.
            hyperedge_weight: `[hyperedges]`. How many groundings each one stands for.
            block_index: `[atoms]`, each below `2 · atoms`. Exactly one of the atoms that share an
                id is true, so a softmax over their logits takes the place of σ.

        Returns:
            The logits of the last iteration, shaped like `x`.
        """
        check_states(x, channels=None)
        if block_index is not None:
            if (atoms := block_index.size(0)) != x.size(0):
                shapes = f"[{atoms}] or [{atoms}, channels], got {list(x.shape)}"
                raise ValueError(f"expected x {shapes}")
            block_index = checked_ids(block_index, "block", 2 * atoms)
        graph = _literal_graph(hyperedge_index, hyperedge_type, x.size(0), self.weight.size(0))
        gate = self.masked_hyperedge_gate(hyperedge_weight, hyperedge_index, hyperedge_type, x)
        unary = x[:, None] if x.dim() == 1 else x
        logits, q = unary, self.probabilities(unary, block_index)
        for _ in range(self.iterations):
            logits = unary + self.messages(graph, q, gate)
            q = self.damping * q + (1 - self.damping) * self.probabilities(logits, block_index)
        return logits.view_as(x)

    def messages(self, graph: Hypergraph, q: Tensor, gate: Tensor | None) -> Tensor:
        """One update, without the atoms' own logits.

        Args:
            graph: The hyperedges over the literal nodes, with their formulas as weight ids.
            q: `[atoms, channels]`. The current probabilities.
            gate: `[hyperedges]`. A factor for each one's cost.

        Returns:
            Each atom's logit given its blanket, shaped like `q`.

        Example:
            >>> conv = rk.nn.MeanFieldConv(num_formulas=1)
            >>> graph = rk.nn.Hypergraph.from_rows(torch.tensor([[1, 2]]), torch.tensor([0]), 4, 1)
            >>> conv.messages(graph, torch.full((2, 1), 0.5), gate=None).shape
            torch.Size([2, 1])
        """
        weight = self.weight.nan_to_num(torch.nan, self.hard_weight, -self.hard_weight)
        literals = torch.stack([1 - q, q], 1).flatten(0, 1)
        cost = pass_messages(graph, literals, weight[:, None].expand(-1, q.size(1)), gate)
        return cost[0::2] - cost[1::2]

    @staticmethod
    def probabilities(logits: Tensor, block_index: Tensor | None = None) -> Tensor:
        """Turn the layer's output into probabilities.

        Args:
            logits: `[atoms]` or `[atoms, channels]`.
            block_index: As in `forward`.

        Returns:
            σ for a lone atom, and a softmax within a block.

        Example:
            >>> blocks = torch.tensor([0, 0, 0, 0, 1])
            >>> rk.nn.MeanFieldConv.probabilities(torch.zeros(5), blocks).tolist()
            [0.25, 0.25, 0.25, 0.25, 0.5]
        """
        if block_index is None:
            return logits.sigmoid()
        num_ids = 2 * logits.size(0)
        is_alone = scatter(torch.ones_like(logits), block_index, dim_size=num_ids)[block_index] == 1
        return torch.where(
            is_alone, logits.sigmoid(), softmax(logits, block_index, num_nodes=num_ids)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.weight.size(0)}, iterations={self.iterations})"


def _literal_graph(index: Tensor, kind: Tensor, num_atoms: int, num_types: int) -> Hypergraph:
    slots = Slots.of(index, kind, 2 * num_atoms, num_types)
    return Hypergraph.from_slots(slots.member, slots.ptr, slots.kind, 2 * num_atoms, num_types)
