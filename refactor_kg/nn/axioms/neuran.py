"""An embedding model together with the five axioms."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from refactor_kg.nn.axioms.layers import (
    AsymmetricAxiom,
    DisjointAxiom,
    DomainAxiom,
    IrreflexiveAxiom,
    RangeAxiom,
)
from refactor_kg.nn.axioms.neighbourhoods import Neighbourhoods
from refactor_kg.nn.checks import checked_edges
from refactor_kg.nn.kge.candidates import score_all
from refactor_kg.nn.kge.translation import NODES_AT_ONCE, TransE, unit

AXIOMS = ("domain", "range", "disjoint", "irreflexive", "asymmetric")


class NeuRAN(nn.Module):
    """`score = −E`, with `E = E_kge + weight · Σ (1 − P_axiom)` and `E_kge = −kge(h, r, t)`.

    Args:
        kge: Any module with `KGEModel`'s `forward`, `node_emb` and `rel_emb`.
        type_channels: The width of the type vectors.
        weight: The weight of the axioms in the energy.
        axioms: The names of the axioms that are switched on.
        max_neighbours: An entity's neighbourhood has its most frequent relations, up to this many.

    Shapes:
        `head_index`, `rel_type`, `tail_index` and the results: `[facts]`. `is_counted`,
        `[2, facts]` or `[facts]`, marks the heads and tails that have the fact, or the one that it
        corrupts, in the graph given to `observe`. It is left out of their neighbourhoods.

    Example:
        >>> model = rk.nn.NeuRAN(rk.nn.TransE(3, 2, 8), axioms=["domain"])
        >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
        >>> model.observe(edge_index, edge_type)
        >>> list(model.terms(edge_index[0], edge_type, edge_index[1]))
        ['energy', 'domain']
    """

    def __init__(
        self,
        kge: Any,
        type_channels: int = 20,
        weight: float = 0.05,
        axioms: Collection[str] = AXIOMS,
        max_neighbours: int = 32,
    ) -> None:
        super().__init__()
        if unknown := set(axioms) - set(AXIOMS):
            raise ValueError(f"unknown axioms {sorted(unknown)}: choose among {AXIOMS}")
        self.kge = kge
        self.weight, self.max_neighbours = weight, max_neighbours
        num_relations, channels = self.kge.rel_emb.weight.shape
        if "disjoint" in axioms and channels != self.kge.node_emb.embedding_dim:
            raise ValueError("the disjoint axiom needs entity and relation vectors of one width")
        nodes = self.kge.node_emb
        self.type_emb = nn.Embedding(nodes.num_embeddings, type_channels, sparse=nodes.sparse)
        self.expected = nn.Parameter(torch.empty(2, num_relations, type_channels))  # r_s and r_o
        layers: list[nn.Module] = [DomainAxiom(), RangeAxiom(), DisjointAxiom()]
        layers += [IrreflexiveAxiom(channels, type_channels), AsymmetricAxiom(channels)]
        self.axioms: Any = nn.ModuleDict(
            {name: layer for name, layer in zip(AXIOMS, layers, strict=True) if name in axioms}
        )
        self._reset_types()
        self.observe(torch.zeros(2, 0, dtype=torch.long), torch.zeros(0, dtype=torch.long))

    def reset_parameters(self) -> None:
        for module in (self.kge, *self.axioms.values()):
            module.reset_parameters()
        self._reset_types()

    def observe(self, edge_index: Tensor, edge_type: Tensor) -> None:
        """Take the neighbourhoods from this graph.

        Args:
            edge_index: `[2, edges]`. Each edge's ends.
            edge_type: `[edges]`. Each edge's relation.
        """
        num_nodes, num_relations = self.type_emb.num_embeddings, self.expected.size(1)
        ends, edge_type = checked_edges(edge_index, edge_type, 2, num_nodes, num_relations)
        around = [Neighbourhoods(end, edge_type, num_nodes, self.max_neighbours) for end in ends]
        self._around: Any = nn.ModuleList(around)

    def forward(
        self,
        head_index: Tensor,
        rel_type: Tensor,
        tail_index: Tensor,
        is_counted: Tensor | None = None,
    ) -> Tensor:
        """Score facts.

        Args:
            head_index: `[facts]`. The heads.
            rel_type: `[facts]`. The relations.
            tail_index: `[facts]`. The tails.
            is_counted: Marks the ends whose neighbourhoods must leave the fact out.

        Returns:
            `[facts]`: the negative energies.
        """
        return -self.terms(head_index, rel_type, tail_index, is_counted)["energy"]

    def terms(
        self,
        head_index: Tensor,
        rel_type: Tensor,
        tail_index: Tensor,
        is_counted: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Score facts, term by term.

        Args:
            head_index: `[facts]`. The heads.
            rel_type: `[facts]`. The relations.
            tail_index: `[facts]`. The tails.
            is_counted: Marks the ends whose neighbourhoods must leave the fact out.

        Returns:
            The `energy`, and by name each axiom's probability. Each is `[facts]`.
        """
        ends, rel = torch.stack([head_index, tail_index]), self.kge.rel_emb(rel_type)
        head, tail = self._entities(self.kge.node_emb(ends))
        if isinstance(self.kge, TransE):  # One look-up then serves every term.
            offset = tail - head
            energy, reverse = (self.kge.distance(way, rel, rel_type) for way in (offset, -offset))
        else:
            energy, reverse = (-self.kge(a, rel_type, b) for a, b in (ends, ends.flip(0)))
        counted = torch.zeros_like(ends).bool() if is_counted is None else is_counted.expand(2, -1)
        types, expected = self.type_emb(ends), self.expected.index_select(1, rel_type)
        found = {}
        for end, name in self._typed_ends():
            pairs = self._around[end].around(ends[end], rel_type, counted[end])
            found[name] = self.axioms[name](types[end], self.expected[end], rel_type, pairs)
        arguments = {
            "disjoint": (head, rel, tail),
            "irreflexive": (rel, *expected, head_index == tail_index),
            "asymmetric": (rel, *expected, reverse),
        }
        found |= {
            name: self.axioms[name](*arguments[name]) for name in arguments if name in self.axioms
        }
        return {"energy": energy + self.weight * sum(1 - p for p in found.values()), **found}

    def score_all(self, index: Tensor, rel_type: Tensor, asks_tail: Tensor) -> Tensor:
        """Score every entity as each query's answer, as facts that the graph lacks.

        Args:
            index: `[queries]`. The given entities.
            rel_type: `[queries]`. The relations.
            asks_tail: `[queries]`. True for `r(index, ?)`, and false for `r(?, index)`.

        Returns:
            `[queries, nodes]`.

        Example:
            >>> model, first = rk.nn.NeuRAN(rk.nn.TransE(3, 2, 8)), torch.tensor([0])
            >>> model.observe(torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1]))
            >>> model.score_all(first, first, torch.tensor([True])).shape
            torch.Size([1, 3])
        """
        scores = score_all(self.kge, index, rel_type, asks_tail)
        satisfied = torch.zeros_like(scores)
        rel, expected = self.kge.rel_emb(rel_type), self.expected[:, rel_type]
        for end, name in self._typed_ends():
            graph = self.type_emb.weight, self.expected[end], rel_type, self._around[end].edge_index
            p = self.axioms[name].of_all(*graph)
            satisfied += p.where(asks_tail[:, None] == bool(end), p.gather(1, index[:, None]))
        if "disjoint" in self.axioms:
            way, blocks = (
                rel.where(asks_tail[:, None], -rel),
                self.kge.node_emb.weight.split(NODES_AT_ONCE),
            )
            along = torch.cat([way @ self._entities(x).t() for x in blocks], 1)
            satisfied += (along - along.gather(1, index[:, None])).sigmoid()
        if "irreflexive" in self.axioms:
            is_loop = torch.arange(scores.size(1), device=index.device) == index[:, None]
            satisfied += self.axioms["irreflexive"](rel[:, None], *expected[:, :, None], is_loop)
        if "asymmetric" in self.axioms:
            reverse = -score_all(self.kge, index, rel_type, ~asks_tail)
            satisfied += self.axioms["asymmetric"](rel[:, None], *expected[:, :, None], reverse)
        return scores + self.weight * (satisfied - len(self.axioms))

    def _typed_ends(self) -> list[tuple[int, str]]:
        return [(end, name) for end, name in enumerate(AXIOMS[:2]) if name in self.axioms]

    def _entities(self, x: Tensor) -> Tensor:
        return unit(x) if isinstance(self.kge, TransE) else x

    def _reset_types(self) -> None:
        for weight in (self.type_emb.weight, self.expected):
            nn.init.normal_(weight, std=weight.size(-1) ** -0.5)
