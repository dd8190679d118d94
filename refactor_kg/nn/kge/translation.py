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

    Args:
        num_nodes: The number of entities.
        num_relations: The number of relations.
        hidden_channels: The width of their vectors.
        margin: By how much `loss` wants a fact to outscore its corruption.
        sparse: Whether the tables get sparse gradients.

    Shapes:
        `head_index`, `rel_type`, `tail_index` and the scores: `[facts]`.

    Example:
        >>> head, relation, tail = torch.tensor([[0], [1], [2]])
        >>> rk.nn.TransE(3, 2, hidden_channels=8)(head, relation, tail).shape
        torch.Size([1])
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
        """Score facts.

        Args:
            head_index: `[facts]`. The heads.
            rel_type: `[facts]`. The relations.
            tail_index: `[facts]`. The tails.

        Returns:
            `[facts]`. Higher is likelier.
        """
        head, tail = unit(self.node_emb(torch.stack([head_index, tail_index])))
        return -self.distance(tail - head, self.rel_emb(rel_type), rel_type)

    def loss(self, head_index: Tensor, rel_type: Tensor, tail_index: Tensor) -> Tensor:
        """The mean margin loss against PyG's random corruptions.

        Args:
            head_index: `[facts]`. The heads.
            rel_type: `[facts]`. The relations.
            tail_index: `[facts]`. The tails.

        Returns:
            A scalar.

        Example:
            >>> head, relation, tail = torch.tensor([[0, 1], [0, 1], [1, 2]])
            >>> rk.nn.TransE(3, 2, 8).loss(head, relation, tail).backward()
        """
        facts = head_index, rel_type, tail_index
        return (self.margin - self(*facts) + self(*self.random_sample(*facts))).relu().mean()

    def distance(self, offset: Tensor, step: Tensor, rel_type: Tensor) -> Tensor:
        """How far the relation's `step` is from the `offset` between unit vectors, tail − head.

        Args:
            offset: `[facts, channels]`. Tail minus head.
            step: `[facts, channels]`. The relations' vectors.
            rel_type: `[facts]`. The relations.

        Returns:
            `[facts]`.

        Example:
            >>> step = torch.randn(1, 8)
            >>> rk.nn.TransE(3, 2, 8).distance(step, step, torch.tensor([0])).tolist()
            [0.0]
        """
        return self.scale * (step - self._project(offset, rel_type)).abs().sum(-1)

    def score_all(self, index: Tensor, rel_type: Tensor, asks_tail: Tensor) -> Tensor:
        """Score every entity as each query's answer.

        Args:
            index: `[queries]`. The given entities.
            rel_type: `[queries]`. The relations.
            asks_tail: `[queries]`. True for `r(index, ?)`, and false for `r(?, index)`.

        Returns:
            `[queries, nodes]`.

        Example:
            >>> first = torch.tensor([0])
            >>> rk.nn.TransE(3, 2, 8).score_all(first, first, torch.tensor([True])).shape
            torch.Size([1, 3])
        """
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
    (Wang et al. 2014).

    Args:
        num_nodes: The number of entities.
        num_relations: The number of relations.
        hidden_channels: The width of their vectors.
        margin: By how much `loss` wants a fact to outscore its corruption.
        sparse: Whether the tables get sparse gradients.

    Example:
        >>> head, relation, tail = torch.tensor([[0], [1], [2]])
        >>> rk.nn.TransH(3, 2, hidden_channels=8)(head, relation, tail).shape
        torch.Size([1])
    """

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
