"""Walks along links: their sums, and samples of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from refactor_kg.facts.arrays import Ids
from refactor_kg.ops.adjacency import Index
from refactor_kg.ops.messages.hypergraph import MAX_INDEX
from refactor_kg.ops.walks import path_kernels
from refactor_kg.ops.walks.links import Links


def spread(
    links: Links, weight: NDArray[np.float32], starts: Ids, length: int, first_inner: int
) -> NDArray[np.float32]:
    """`[length + 1, nodes]`: over the walks of each length from `starts` to each node, the sum of
    the products of their links' weights. No walk passes a node below `first_inner`.

    It skips the nodes that no walk has reached, so it is several times faster than SciPy's product.
    """
    _check_nodes(starts, links.num_entities)
    if weight.shape != links.other.shape or first_inner < 0:
        raise ValueError("expected a weight for each link, and first_inner of 0 or more")
    ptr, other = _unsigned(links.ptr), _unsigned(links.other)
    return path_kernels.spread(ptr, other, weight, starts, length, first_inner)


class LinksByFact(NamedTuple):
    """Each entity's links in the order of their facts. The order decides which paths are drawn,
    so with any other a saved model would give other scores."""

    ptr: Index
    other: Index
    step: Index

    @classmethod
    def of(cls, links: Links) -> LinksByFact:
        order = np.argsort(links.source * MAX_INDEX + links.fact, kind="stable")
        return cls(links.ptr, links.other[order], links.step[order])


class Paths(NamedTuple):
    """Paths without a repeated node. Rows are padded with ids that are valid, but mean nothing."""

    owner: Ids  # [paths]: which of the ends it leads to
    length: Ids  # [paths]
    chance: NDArray[np.float64]  # [paths]: summed per end, it estimates that of all its paths
    nodes: Ids  # [paths, max length + 1]
    steps: Index  # [paths, max length]


class PathSampler:
    """Draws paths to any ends, each as often as a random walk from `starts` would take it.

    Preparing takes time in proportion to the links; after that a path takes a binary search per
    step, however many paths there are. No walk visits the node `blocked`.
    """

    def __init__(self, links: LinksByFact, starts: Ids, max_length: int, blocked: int = -1) -> None:
        _check_nodes(starts, len(links.ptr) - 1)
        self.links = links
        self._arrays = _unsigned(links.ptr), _unsigned(links.other)
        self.chance, self._running = path_kernels.arrivals(
            *self._arrays, starts, blocked, max_length
        )

    def sample(self, ends: Ids, draws: int, offset: float = 0.5) -> Paths:
        """`draws` evenly spaced walks for each end and length, so that no path that has more than
        `1 / draws` of their chance is missed. A uniform `offset` in [0, 1) makes them unbiased."""
        _check_nodes(ends, self.chance.shape[1])
        if not 0 <= offset < 1:
            raise ValueError(f"offset must be in [0, 1), got {offset}")
        owner, length, chance, taken, nodes = path_kernels.sample(
            *self._arrays, self.chance, self._running, ends, draws, offset
        )
        # The links were found from the end backwards.
        return Paths(owner, length, chance, nodes, self.links.step[taken] ^ 1)


def _unsigned(ids: Index) -> NDArray[np.uint32]:
    """It spares Numba its check for negative indices."""
    return ids.view(np.uint32)


def _check_nodes(nodes: Ids, num_nodes: int) -> None:
    if len(nodes) and not 0 <= nodes.min() <= nodes.max() < num_nodes:
        raise IndexError(f"node ids must be from 0 to {num_nodes - 1}")
