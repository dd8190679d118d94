"""NeuRAN's five axioms (Li et al.). Each gives the probability that a fact satisfies it.

`h_c` and `t_c` are the entities' type vectors, and `r_s` and `r_o` the types that the relation
expects of its subject and object. `h_m`, `r_m` and `t_m` are an embedding model's vectors.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.linalg import vecdot
from torch.nn.functional import embedding_bag
from torch_geometric.utils import softmax

from refactor_kg.facts.fact_table import offsets
from refactor_kg.nn.checks import check_length, check_states, checked_ids
from refactor_kg.nn.maskable import MaskableMessagePassing

_LEAST_LOGIT = -80.0  # Its exponential is still a normal float32.
_PAIRS_AT_ONCE = 2**14  # Their vectors then stay in cache.


class DomainAxiom(MaskableMessagePassing):
    """`σ(h_c · Σ a_r' r'_s)`, with `a = softmax(r'_s · r_s)` over the relations `r'` that leave h.

    An empty neighbourhood gives 1/2.

    Example:
        >>> relation, pairs = torch.tensor([0]), torch.tensor([[1], [0]])
        >>> rk.nn.DomainAxiom()(torch.zeros(1, 4), torch.randn(2, 4), relation, pairs)
        tensor([0.5000])
    """

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def forward(self, x: Tensor, expected: Tensor, rel_type: Tensor, edge_index: Tensor) -> Tensor:
        """Check facts.

        Args:
            x: `[facts, channels]`. Each fact's `h_c`.
            expected: `[relations, channels]`. Every `r_s`.
            rel_type: `[facts]`. The relations.
            edge_index: `[2, pairs]`, from a relation in a fact's neighbourhood to that fact. Leave
                the fact itself out of it.

        Returns:
            `[facts]`: the probabilities.
        """
        check_states(x, expected.size(-1))
        check_length(x.size(0), rel_type=rel_type)
        if edge_index.dim() != 2 or edge_index.size(0) != 2:
            raise ValueError(f"edge_index must be [2, pairs], got {list(edge_index.shape)}")
        size = expected.size(0), x.size(0)
        relation = checked_ids(edge_index[0], "relation", size[0])
        pairs = torch.stack([relation, checked_ids(edge_index[1], "fact", size[1])])
        wanted = expected.index_select(0, checked_ids(rel_type, "relation", size[0]))
        seen = self.propagate(pairs, x=(expected, wanted), size=size)
        return vecdot(x, seen).sigmoid()

    def message(self, x_j: Tensor, x_i: Tensor, index: Tensor, size_i: int) -> Tensor:
        return softmax(vecdot(x_j, x_i), index, num_nodes=size_i)[:, None] * x_j

    def of_all(self, x: Tensor, expected: Tensor, rel_type: Tensor, edge_index: Tensor) -> Tensor:
        """Check every node as each relation's subject.

        Args:
            x: `[nodes, channels]`. Every `h_c`.
            expected: `[relations, channels]`. Every `r_s`.
            rel_type: `[queries]`. The relations.
            edge_index: `[2, pairs]`, from a relation to a node, sorted by node.

        Returns:
            `[queries, nodes]`: the probabilities.

        Example:
            >>> x, relation, pairs = torch.randn(3, 4), torch.tensor([0]), torch.tensor([[1], [0]])
            >>> rk.nn.DomainAxiom().of_all(x, torch.randn(2, 4), relation, pairs).shape
            torch.Size([1, 3])
        """
        relation, node = edge_index
        asked, column = rel_type.unique(return_inverse=True)
        logits = expected @ expected[asked].t()
        weight = (logits - logits.amax(0)).clamp(min=_LEAST_LOGIT).exp()
        fits = [
            vecdot(x.index_select(0, pairs[1]), expected.index_select(0, pairs[0]))
            for pairs in edge_index.split(_PAIRS_AT_ONCE, 1)
        ]
        start = offsets(node.bincount(minlength=len(x)))[:-1]
        per_node = partial(embedding_bag, relation, weight, start, mode="sum")
        total = per_node().clamp(min=torch.finfo(weight.dtype).tiny)
        mean = per_node(per_sample_weights=torch.cat(fits).to(weight)) / total
        return mean.sigmoid().t().index_select(0, column)


class RangeAxiom(DomainAxiom):
    """`DomainAxiom` with `t_c`, `r_o` and the relations that enter t.

    Example:
        >>> relation, pairs = torch.tensor([0]), torch.tensor([[1], [0]])
        >>> rk.nn.RangeAxiom()(torch.zeros(1, 4), torch.randn(2, 4), relation, pairs)
        tensor([0.5000])
    """


class DisjointAxiom(nn.Module):
    """`σ(r_m · (t_m − h_m))`.

    Example:
        >>> x = torch.randn(1, 4)
        >>> rk.nn.DisjointAxiom()(head=x, rel=x, tail=x)
        tensor([0.5000])
    """

    def reset_parameters(self) -> None:
        pass

    def forward(self, head: Tensor, rel: Tensor, tail: Tensor) -> Tensor:
        """Check facts.

        Args:
            head: `[facts, channels]`. Each `h_m`.
            rel: `[facts, channels]`. Each `r_m`.
            tail: `[facts, channels]`. Each `t_m`.

        Returns:
            `[facts]`: the probabilities.
        """
        return vecdot(rel, tail - head).sigmoid()


class IrreflexiveAxiom(nn.Module):
    """1 if h ≠ t, else `σ(W [r_m ; |r_s − r_o|]) · σ(r_s · r_o)`.

    Args:
        channels: The width of `r_m`.
        type_channels: The width of `r_s` and `r_o`.

    Example:
        >>> x = torch.randn(1, 4)
        >>> rk.nn.IrreflexiveAxiom(4, 4)(x, x, x, is_loop=torch.tensor([False])).tolist()
        [1.0]
    """

    def __init__(self, channels: int, type_channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(channels + type_channels, 1, bias=False)

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()

    def forward(
        self, rel: Tensor, subject_type: Tensor, object_type: Tensor, is_loop: Tensor
    ) -> Tensor:
        """Check facts.

        Args:
            rel: `[facts, channels]`. Each `r_m`.
            subject_type: `[facts, type_channels]`. Each `r_s`.
            object_type: `[facts, type_channels]`. Each `r_o`.
            is_loop: `[facts]`. Whether h = t.

        Returns:
            `[facts]`: the probabilities.
        """
        allowed = self.lin(torch.cat([rel, (subject_type - object_type).abs()], -1))[..., 0]
        return (allowed.sigmoid() * vecdot(subject_type, object_type).sigmoid()).where(is_loop, 1)


class AsymmetricAxiom(nn.Module):
    """`σ(W r_m) · σ(r_s · r_o) · σ(E(t, r, h))`, where `E` is the embedding model's energy.

    Args:
        channels: The width of `r_m`.

    Example:
        >>> x = torch.zeros(1, 4)
        >>> rk.nn.AsymmetricAxiom(4)(x, x, x, reverse_energy=torch.zeros(1)).tolist()
        [0.125]
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(channels, 1, bias=False)

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()

    def forward(
        self, rel: Tensor, subject_type: Tensor, object_type: Tensor, reverse_energy: Tensor
    ) -> Tensor:
        """Check facts.

        Args:
            rel: `[facts, channels]`. Each `r_m`.
            subject_type: `[facts, type_channels]`. Each `r_s`.
            object_type: `[facts, type_channels]`. Each `r_o`.
            reverse_energy: `[facts]`. Each `E(t, r, h)`.

        Returns:
            `[facts]`: the probabilities.
        """
        same_types = vecdot(subject_type, object_type).sigmoid()
        return self.lin(rel)[..., 0].sigmoid() * same_types * reverse_energy.sigmoid()
