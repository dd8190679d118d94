"""Whether two entities have anything else in common."""

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import Links


def find_near(links: Links, ends: Array, hidden: Array) -> Array:
    """Whether each two `ends` are the same, or share a fact or a neighbour without `hidden`.

    Exact. The end with more links marks its neighbours once for all of its pairs.
    """
    degree = links.degree[ends]
    ends = np.where(degree[:, :1] >= degree[:, 1:], ends, ends[:, ::-1])
    return _find_near(links, ends, hidden, np.argsort(ends[:, 0]))


@compiled
def _find_near(links: Links, ends: Array, hidden: Array, order: Array) -> Array:
    ptr, marked, is_near = links.ptr, -1, ends[:, 0] == ends[:, 1]
    neighbour_of = np.full(len(ptr) - 1, -1)
    only_fact = np.full(len(ptr) - 1, -1)  # That joins it to the marked entity; -1 if several do.
    for row in order:
        hub, end = ends[row]
        for link in range(ptr[hub], ptr[hub + 1] if hub != marked else 0):
            node = links.other[link]
            is_only = neighbour_of[node] != hub or only_fact[node] == links.fact[link]
            neighbour_of[node], only_fact[node] = hub, links.fact[link] if is_only else -1
        marked = hub
        for link in range(ptr[end], ptr[end + 1]):
            node = links.other[link]
            is_shared = neighbour_of[node] == hub and only_fact[node] != hidden[row]
            if links.fact[link] != hidden[row] and (node == hub or is_shared):
                is_near[row] = True
                break
    return is_near
