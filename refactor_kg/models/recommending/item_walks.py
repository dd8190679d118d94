"""How strongly walks join two items, and which walk joins them most."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from refactor_kg.facts.arrays import Ids
from refactor_kg.models.recommending.scorer import Path
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.paths import Edges

Floats = NDArray[np.float32]

_LEAST_RELEVANCE = 0.05
_PRIOR_PAIRS, _PRIOR_LIFT = 1.0, 4.0  # A relation counts until the interactions speak against it.
_MOST_SAMPLED = 5_000_000  # Pairs of an interaction and a fact about its item.


class ItemWalks:
    """Walks from item to item that pass no other item.

    An edge weighs its relation's relevance over the root of its ends' degrees, so a hub joins its
    items weakly, and a walk weighs the same in both directions.
    """

    def __init__(self, edges: Edges, relevance: Floats, num_items: int, steps: int) -> None:
        self.edges, self.num_items, self.steps = edges, num_items, steps
        self.strength = relevance[edges.type // 2]
        source = edges.source
        degree = np.bincount(source, self.strength, len(edges.degree)).clip(min=1)
        degree[num_items:] = edges.degree[num_items:]
        self.weight = (self.strength / np.sqrt(degree[source] * degree[edges.target])).astype("f4")

    def from_items(self, items: Ids) -> Floats:
        """`[steps, entities]`: the summed weight of the walks of 1, 2, … steps."""
        return self.edges.spread(self.weight, items, self.steps, self.num_items)[1:]

    def between(self, starts: Ids, end: int) -> tuple[Floats, Floats]:
        """`[steps, starts]`: the weight of their walks to `end`; and all but the last row of
        `from_items` for `end`. That step would reach most of a graph, so the starts take it."""
        edges, first_inner = self.edges, self.num_items if self.steps > 1 else 0
        mass = edges.spread(self.weight, np.array([end]), self.steps - 1, self.num_items)
        longest = _step_from(starts, edges.ptr, edges.target, self.weight, mass[-1], first_inner)
        return np.vstack([mass[1:, starts], longest]), mass[1:]

    def path(self, start: int, end: int, steps: int, from_end: Floats) -> Path:
        """Take at each step the edge that carries most."""
        nodes, types = path = Path([start], [])
        for remaining in reversed(range(steps)):
            span = self.edges.leaving(nodes[-1])
            target = self.edges.target[span]
            if remaining:
                onward = from_end[remaining - 1, target] * (target >= self.num_items)
            else:
                onward = target == end
            edge = span.start + int((self.weight[span] * onward).argmax())
            if (node := int(self.edges.target[edge])) in nodes:  # Without its loop it weighs more.
                del types[nodes.index(node) :], nodes[nodes.index(node) + 1 :]
            else:
                nodes.append(node)
                types.append(int(self.edges.type[edge]))
        return path

    def neighbours(self) -> sparse.csr_array:
        """`[entities, items]`: the relevance of the edges between them."""
        stop, ptr = self.edges.ptr[self.num_items], self.edges.ptr[: self.num_items + 1]
        arrays = self.strength[:stop], self.edges.target[:stop].astype(int), ptr
        matrix = sparse.csr_array(arrays, (self.num_items, len(self.edges.ptr) - 1)).T.tocsr()
        matrix.sum_duplicates()  # Two relations to one entity don't make it a shared one.
        return matrix.minimum(1)


@compiled
def _step_from(
    starts: Ids, ptr: Ids, target: Any, weight: Floats, mass: Floats, first_inner: int
) -> Floats:
    total = np.zeros(len(starts), np.float32)
    for place, node in enumerate(starts):
        for edge in range(ptr[node], ptr[node + 1]):
            if target[edge] >= first_inner:
                total[place] += weight[edge] * mass[target[edge]]
    return total


def relevance_of(facts: Edges, interactions: Edges, num_items: int, num_relations: int) -> Floats:
    """Per relation, up to 1: the share of the users' pairs of items with a common neighbour that
    popularity alone doesn't explain. A director's is high, and a cover's colour's is low."""
    work = int(interactions.degree[:num_items] @ facts.degree[:num_items])
    owned = _items_of_users(interactions, num_items)[:: 1 + work // _MOST_SAMPLED]
    stop = facts.ptr[num_items]
    item = facts.source[:stop]
    keys = facts.target[:stop].astype(int) * 2 * num_relations + facts.type[:stop]
    keys, group, size = np.unique(keys, return_inverse=True, return_counts=True)
    members = sparse.csr_array((np.ones(stop), (item, group)), (num_items, len(keys)))
    shared = owned @ members  # [users, groups]
    found = np.bincount(shared.indices, shared.data * (shared.data - 1), len(keys))
    counts, share = owned.sum(1), owned.sum(0) / max(1, owned.nnz)
    by_chance = (counts * (counts - 1)).sum() * ((share @ members) ** 2 - share**2 @ members)
    relation = keys % (2 * num_relations) // 2
    found, by_chance = (np.bincount(relation, x / size, num_relations) for x in (found, by_chance))
    lift = (found + _PRIOR_LIFT * _PRIOR_PAIRS) / (by_chance + _PRIOR_PAIRS)
    return np.sqrt((1 - 1 / lift).clip(min=_LEAST_RELEVANCE**2)).astype("f4")


def _items_of_users(interactions: Edges, num_items: int) -> sparse.csr_array:
    arrays = np.ones(len(interactions.target)), interactions.target.astype(int), interactions.ptr
    size = len(interactions.ptr) - 1
    return sparse.csr_array(arrays, (size, size))[num_items:, :num_items]
