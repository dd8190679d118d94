"""How strongly walks join two items, and which walk joins them most."""

import numpy as np
from scipy import sparse

from refactor_kg.facts.arrays import Array, Floats, Ids
from refactor_kg.models.recommending.scorer import ItemPath
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import Links
from refactor_kg.ops.walks.paths import spread

_LEAST_RELEVANCE = 0.05
_PRIOR_PAIRS, _PRIOR_LIFT = 1.0, 4.0  # A relation counts until the interactions speak against it.
_MOST_SAMPLED = 5_000_000  # Pairs of an interaction and a fact about its item.


class ItemWalks:
    """Walks from item to item that pass no other item.

    A link weighs its relation's relevance over the root of its ends' degrees, so a hub joins its
    items weakly, and a walk weighs the same in both directions.
    """

    def __init__(self, links: Links, relevance: Floats, num_items: int, length: int) -> None:
        self.links, self.num_items, self.length = links, num_items, length
        self.step, source = links.step, links.source
        self.strength = relevance[self.step // 2]
        degree = np.bincount(source, self.strength, links.num_entities).clip(min=1)
        degree[num_items:] = links.degree[num_items:]
        self.weight = (self.strength / np.sqrt(degree[source] * degree[links.other])).astype("f4")

    def from_items(self, items: Ids) -> Floats:
        """`[length, entities]`: the summed weight of the walks of 1, 2, … steps."""
        return spread(self.links, self.weight, items, self.length, self.num_items)[1:]

    def between(self, starts: Ids, end: int) -> tuple[Floats, Floats]:
        """`[length, starts]`: the weight of their walks to `end`; and all but the last row of
        `from_items` for `end`. That step would reach most of a graph, so the starts take it."""
        links, first_inner = self.links, self.num_items if self.length > 1 else 0
        mass = spread(links, self.weight, np.array([end]), self.length - 1, self.num_items)
        longest = _step_from(starts, links.ptr, links.other, self.weight, mass[-1], first_inner)
        return np.vstack([mass[1:, starts], longest]), mass[1:]

    def path(self, start: int, end: int, length: int, from_end: Floats) -> ItemPath:
        """Take at each step the link that carries most."""
        path = ItemPath([start], [])
        for remaining in reversed(range(length)):
            span = self.links.leaving(path.nodes[-1])
            other = self.links.other[span]
            if remaining:
                onward = from_end[remaining - 1, other] * (other >= self.num_items)
            else:
                onward = other == end
            carried = self.weight[span] * onward
            best = span.start + np.flatnonzero(carried == carried.max())
            link = best[self.links.fact[best].argmin()]  # Among equals, the earliest fact.
            path.extend(int(self.step[link]), int(self.links.other[link]))
        return path

    def neighbours(self) -> sparse.csr_array:
        """`[entities, items]`: the relevance of the links between them."""
        matrix = self.links.matrix(self.strength)[: self.num_items].T.tocsr()
        matrix.sum_duplicates()  # Two relations to one entity don't make it a shared one.
        return matrix.minimum(1)


@compiled
def _step_from(
    starts: Ids, ptr: Array, other: Array, weight: Floats, mass: Floats, first_inner: int
) -> Floats:
    total = np.zeros(len(starts), np.float32)
    for place, node in enumerate(starts):
        for link in range(ptr[node], ptr[node + 1]):
            if other[link] >= first_inner:
                total[place] += weight[link] * mass[other[link]]
    return total


def relevance_of(facts: Links, interactions: Links, num_items: int, num_relations: int) -> Floats:
    """Per relation, up to 1: the share of the users' pairs of items with a common neighbour that
    popularity alone doesn't explain. A director's is high, and a cover's colour's is low."""
    work = int(interactions.degree[:num_items].astype(int) @ facts.degree[:num_items])
    owned = interactions.matrix(np.ones(len(interactions.other)))[num_items:, :num_items]
    owned = owned[:: 1 + work // _MOST_SAMPLED]
    stop = facts.ptr[num_items]
    item = facts.source[:stop]
    keys = facts.other[:stop].astype(int) * 2 * num_relations + facts.step[:stop]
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
