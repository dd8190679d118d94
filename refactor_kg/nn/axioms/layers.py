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

    Shapes:
        `x`: `[facts, channels]`, each fact's `h_c`. `expected`: `[relations, channels]`, every
        `r_s`. `rel_type`: `[facts]`. `edge_index`: `[2, pairs]`, from a relation in a fact's
        neighbourhood to that fact. Leave the fact itself out of it.
    """

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def forward(self, x: Tensor, expected: Tensor, rel_type: Tensor, edge_index: Tensor) -> Tensor:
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
        """`[len(rel_type), nodes]`, where `x` and `edge_index`, sorted by node, describe all."""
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
    """`DomainAxiom` with `t_c`, `r_o` and the relations that enter t."""


class DisjointAxiom(nn.Module):
    """`σ(r_m · (t_m − h_m))`. The arguments are `[facts, channels]`."""

    def reset_parameters(self) -> None:
        pass

    def forward(self, head: Tensor, rel: Tensor, tail: Tensor) -> Tensor:
        return vecdot(rel, tail - head).sigmoid()


class IrreflexiveAxiom(nn.Module):
    """1 if h ≠ t, else `σ(W [r_m ; |r_s − r_o|]) · σ(r_s · r_o)`.

    Shapes:
        `rel`: `[facts, channels]`. `subject_type`, `object_type`: `[facts, type_channels]`.
        `is_loop`: `[facts]`, whether h = t.
    """

    def __init__(self, channels: int, type_channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(channels + type_channels, 1, bias=False)

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()

    def forward(
        self, rel: Tensor, subject_type: Tensor, object_type: Tensor, is_loop: Tensor
    ) -> Tensor:
        allowed = self.lin(torch.cat([rel, (subject_type - object_type).abs()], -1))[..., 0]
        return (allowed.sigmoid() * vecdot(subject_type, object_type).sigmoid()).where(is_loop, 1)


class AsymmetricAxiom(nn.Module):
    """`σ(W r_m) · σ(r_s · r_o) · σ(E(t, r, h))`, where `E` is the embedding model's energy.

    Shapes:
        As for `IrreflexiveAxiom`; `reverse_energy` is `[facts]`.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(channels, 1, bias=False)

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()

    def forward(
        self, rel: Tensor, subject_type: Tensor, object_type: Tensor, reverse_energy: Tensor
    ) -> Tensor:
        same_types = vecdot(subject_type, object_type).sigmoid()
        return self.lin(rel)[..., 0].sigmoid() * same_types * reverse_energy.sigmoid()
