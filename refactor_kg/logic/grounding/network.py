"""A ground Markov network: literal nodes, and a hyperedge for each violating conjunction."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.atoms import Floats, Mask
from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.ops.matching import expand_ids


@dataclass(frozen=True)
class Network:
    """`p(world) ∝ exp(−Σ weight[type] · count)`, over the edges whose literals all hold.

    A *block* is one random variable: a lone atom, or adjacent atoms of which exactly one is true.
    No edge has two literals of one block. An infinite weight is hard.
    """

    block_ptr: Ids  # [blocks + 1]
    edges: FactTable  # types and literals
    count: Floats  # [edges]
    weight: Floats  # [types]

    @property
    def num_atoms(self) -> int:
        return int(self.block_ptr[-1])

    @property
    def num_blocks(self) -> int:
        return len(self.block_ptr) - 1

    @cached_property
    def block(self) -> Ids:
        """Each atom's block."""
        return np.repeat(np.arange(self.num_blocks), np.diff(self.block_ptr))

    @cached_property
    def cost(self) -> Floats:
        return self.weight[self.edges.relation.numpy()] * self.count

    @cached_property
    def edge_block(self) -> Ids:
        """The block of each edge's first literal."""
        return self.block[self.edges.member[self.edges.ptr[:-1]].numpy() // 2]

    @cached_property
    def graph(self) -> Hypergraph:
        """With one weight id, because each edge's cost is passed as its gate."""
        member = self.edges.member
        weight_id = torch.zeros_like(member)
        return Hypergraph.from_slots(member, self.edges.ptr, weight_id, 2 * self.num_atoms, 1)

    def with_edges(self, kept: Mask | Ids) -> Network:
        return replace(self, edges=self.edges[torch.from_numpy(kept)], count=self.count[kept])

    def with_prior(self, logit: Floats) -> Network:
        """With each nonzero logit as a cost of being false, and without edges that cost nothing."""
        atoms = np.flatnonzero(logit)
        kind = torch.arange(len(atoms)) + len(self.weight)
        unary = FactTable.from_rows(kind, torch.from_numpy(2 * atoms)[:, None])
        count, weight = (
            np.append(self.count, np.ones(len(atoms))),
            np.append(self.weight, logit[atoms]),
        )
        network = Network(self.block_ptr, FactTable.cat([self.edges, unary]), count, weight)
        return network if network.cost.all() else network.with_edges(network.cost != 0)

    def components(self) -> Ids:
        """Each block's connected component, numbered in order of first appearance."""
        if not self.num_blocks:
            return self.block
        first = np.repeat(self.edge_block, self.edges.arity.numpy())
        links = np.ones(len(first), bool), (first, self.block[self.edges.member.numpy() // 2])
        shape = self.num_blocks, self.num_blocks
        return connected_components(coo_array(links, shape), directed=False)[1].astype(np.int64)

    def select(self, blocks: Ids) -> tuple[Network, Ids]:
        """These blocks, which make up whole components, in this order; and their atoms' old ids."""
        sizes = np.diff(self.block_ptr)[blocks]
        _, atoms = expand_ids(self.block_ptr[blocks], sizes)
        order, edge_ptr = self._edges_by_block
        kept = self.with_edges(order[expand_ids(edge_ptr[blocks], np.diff(edge_ptr)[blocks])[1]])
        new_id = np.empty(self.num_atoms, np.int64)
        new_id[atoms] = np.arange(len(atoms))
        member = kept.edges.member
        edges = replace(kept.edges, member=2 * torch.from_numpy(new_id)[member // 2] + member % 2)
        return Network(np.append(0, np.cumsum(sizes)), edges, kept.count, self.weight), atoms

    def costs_of_worlds(self, truth: Mask, starts: Ids) -> Floats:
        """`[components, worlds]` from `[atoms, worlds]`, given each component's first atom."""
        x = literal_states(truth.astype(np.float64))
        is_hard = np.isinf(self.cost)

        def totals(cost: Floats) -> Floats:
            # Each of an edge's literals receives the others' product, so it gets an equal share.
            gate = torch.from_numpy(cost) / self.edges.arity
            out = pass_messages(self.graph, x, x.new_ones(1, x.size(1)), gate) * x
            owner = np.repeat(np.arange(len(starts)), 2 * np.diff(starts, append=self.num_atoms))
            return (
                x.new_zeros(len(starts), x.size(1))
                .index_add_(0, torch.from_numpy(owner), out)
                .numpy()
            )

        soft = totals(np.where(is_hard, 0, self.cost))
        return np.where(totals(is_hard.astype(float)) > 0, np.inf, soft) if is_hard.any() else soft

    @cached_property
    def _edges_by_block(self) -> tuple[Ids, Ids]:
        sizes = np.bincount(self.edge_block, minlength=self.num_blocks)
        return np.argsort(self.edge_block, kind="stable"), np.append(0, np.cumsum(sizes))


def literal_states(probability: Floats) -> torch.Tensor:
    """`[2 · atoms, channels]` from the atoms' probabilities `[atoms, channels]`."""
    true = torch.from_numpy(probability)
    return torch.stack([1 - true, true], 1).flatten(0, 1)


class UnsatisfiableError(Exception):
    """No world avoids all the hard edges of the component with this atom."""

    def __init__(self, atom: int) -> None:
        self.atom = atom
