"""Embeddings in which a relation is a translation."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric.nn.kge import KGEModel

from refactor_kg.ops.dense.distance import l1_distances

_SCALE = 7
NODES_AT_ONCE = 2**12  # Their unit vectors then stay in cache.


class TransE(KGEModel):
    """`score(h, r, t) = −c ‖x_h + w_r − x_t‖₁`, with `‖x‖₂ = 1` (Bordes et al. 2013).

    With `c = 7 / √channels`, two random entities are about 8 apart at any width, so one margin
    suits all widths. Unlike PyG's `TransE`, it can score every candidate at once.

    Shapes:
        `head_index`, `rel_type`, `tail_index` and the scores: `[facts]`.
    """

    def __init__(
        self,
        num_nodes: int,
        num_relations: int,
        hidden_channels: int,
        margin: float = 4.0,
        sparse: bool = False,
    ) -> None:
        super().__init__(num_nodes, num_relations, hidden_channels, sparse)
        self.margin, self.scale = margin, _SCALE / hidden_channels**0.5
        TransE.reset_parameters(self)

    def reset_parameters(self) -> None:
        for table in self.children():
            nn.init.normal_(table.weight, std=self.hidden_channels**-0.5)

    def forward(self, head_index: Tensor, rel_type: Tensor, tail_index: Tensor) -> Tensor:
        head, tail = unit(self.node_emb(torch.stack([head_index, tail_index])))
        return -self.distance(tail - head, self.rel_emb(rel_type), rel_type)

    def loss(self, head_index: Tensor, rel_type: Tensor, tail_index: Tensor) -> Tensor:
        """The mean margin loss against PyG's random corruptions."""
        facts = head_index, rel_type, tail_index
        return (self.margin - self(*facts) + self(*self.random_sample(*facts))).relu().mean()

    def distance(self, offset: Tensor, step: Tensor, rel_type: Tensor) -> Tensor:
        """How far the relation's `step` is from the `offset` between unit vectors, tail − head."""
        return self.scale * (step - self._project(offset, rel_type)).abs().sum(-1)

    def score_all(self, index: Tensor, rel_type: Tensor, asks_tail: Tensor) -> Tensor:
        """`[queries, nodes]`: the scores of `r(index, ?)` where `asks_tail`, else `r(?, index)`."""
        step, given = self.rel_emb(rel_type), self._project(unit(self.node_emb(index)), rel_type)
        query, normal = given + step.where(asks_tail[:, None], -step), self._normal(rel_type)
        blocks = self.node_emb.weight.split(NODES_AT_ONCE)
        return -self.scale * torch.cat([l1_distances(query, unit(x), normal) for x in blocks], 1)

    def _project(self, x: Tensor, rel_type: Tensor) -> Tensor:
        if (normal := self._normal(rel_type)) is None:
            return x
        return torch.addcmul(x, (x * normal).sum(-1, keepdim=True), normal, value=-1)

    def _normal(self, rel_type: Tensor) -> Tensor | None:
        return None


class TransH(TransE):
    """`TransE` after projecting onto the relation's hyperplane, `x − ⟨x, n_r⟩ n_r` with `‖n_r‖ = 1`
    (Wang et al. 2014)."""

    def __init__(
        self,
        num_nodes: int,
        num_relations: int,
        hidden_channels: int,
        margin: float = 4.0,
        sparse: bool = False,
    ) -> None:
        super().__init__(num_nodes, num_relations, hidden_channels, margin, sparse)
        self.normal_emb = nn.Embedding(num_relations, hidden_channels, sparse=sparse)
        self.reset_parameters()

    def _normal(self, rel_type: Tensor) -> Tensor:
        return normalize(self.normal_emb(rel_type), dim=-1)


def unit(x: Tensor) -> Tensor:
    """A zero vector stays zero."""
    return x * x.norm(dim=-1, keepdim=True).clamp(min=1e-12).reciprocal()
