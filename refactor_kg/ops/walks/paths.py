"""Walks over triples, which may be followed both ways: their sums, and samples of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.ops.walks import path_kernels


class Edges(NamedTuple):
    """Two edges per triple, sorted by source. Type `2r + 1` leads to r's tail, `2r` to its head."""

    ptr: Ids  # [nodes + 1]
    target: NDArray[np.uint32]  # Unsigned, which spares Numba its check for negative indices.
    type: Ids

    @classmethod
    def of(cls, triples: FactTable, num_nodes: int) -> Edges:
        """Loops are left out, since no path takes one."""
        triples = triples.to("cpu")
        _check_nodes(triples.member.numpy(), num_nodes)
        ends = triples.member.view(len(triples), 2)
        is_kept = ends[:, 0] != ends[:, 1]
        ends, edge_type = ends[is_kept], 2 * triples.relation[is_kept, None] + torch.arange(2)
        source, order = ends.flip(1).flatten().sort(stable=True)
        ptr = offsets(source.bincount(minlength=num_nodes))
        target = ends.flatten()[order].numpy().astype(np.uint32)
        return cls(ptr.numpy(), target, edge_type.flatten()[order].numpy())

    @property
    def degree(self) -> Ids:
        return np.diff(self.ptr)

    @property
    def source(self) -> Ids:
        return np.repeat(np.arange(len(self.ptr) - 1), self.degree)

    def leaving(self, node: int) -> slice:
        return slice(self.ptr[node], self.ptr[node + 1])

    def spread(
        self, weight: NDArray[np.float32], starts: Ids, steps: int, first_inner: int
    ) -> NDArray[np.float32]:
        """`[steps + 1, nodes]`: over the walks of each length from `starts` to each node, the sum
        of the products of their edges' weights. No walk passes a node below `first_inner`."""
        _check_nodes(starts, len(self.ptr) - 1)
        if weight.shape != self.target.shape or first_inner < 0:
            raise ValueError("expected a weight for each edge, and first_inner of 0 or more")
        return path_kernels.spread(self.ptr, self.target, weight, starts, steps, first_inner)


class Paths(NamedTuple):
    """Paths without a repeated node. Rows are padded with ids that are valid, but mean nothing."""

    owner: Ids  # [paths]: which of the ends it leads to
    steps: Ids  # [paths]
    chance: NDArray[np.float64]  # [paths]: summed per end, it estimates that of all its paths
    nodes: Ids  # [paths, most steps + 1]
    types: Ids  # [paths, most steps]


class PathSampler:
    """Draws paths to any ends, each as often as a random walk from `starts` would take it.

    Preparing takes time in proportion to the edges; after that a path takes a binary search per
    step, however many paths there are. No walk visits the node `blocked`.
    """

    def __init__(self, edges: Edges, starts: Ids, most_steps: int, blocked: int = -1) -> None:
        _check_nodes(starts, len(edges.ptr) - 1)
        self.edges = edges
        self._arrays = edges.ptr, edges.target
        self.chance, self._running = path_kernels.arrivals(
            *self._arrays, starts, blocked, most_steps
        )

    def sample(self, ends: Ids, draws: int, offset: float = 0.5) -> Paths:
        """`draws` evenly spaced walks for each end and length, so that no path that has more than
        `1 / draws` of their chance is missed. A uniform `offset` in [0, 1) makes them unbiased."""
        _check_nodes(ends, self.chance.shape[1])
        if not 0 <= offset < 1:
            raise ValueError(f"offset must be in [0, 1), got {offset}")
        owner, steps, chance, edges, nodes = path_kernels.sample(
            *self._arrays, self.chance, self._running, ends, draws, offset
        )
        # The edges were found from the end backwards.
        return Paths(owner, steps, chance, nodes, self.edges.type[edges] ^ 1)


def _check_nodes(nodes: Ids, num_nodes: int) -> None:
    if len(nodes) and not 0 <= nodes.min() <= nodes.max() < num_nodes:
        raise IndexError(f"node ids must be from 0 to {num_nodes - 1}")
