"""Samples that a graph's structure chooses, so that they depend on neither ids nor row order.

Each entity and fact gets a *colour*: a hash of what surrounds it, as in the Weisfeiler-Leman
test. A sample takes the lowest colours. Row order decides only between things of one colour,
which look alike.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from refactor_kg.facts.arrays import Ids
from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.ops import Adjacency

Hashes = NDArray[np.uint64]

_ROUNDS = 3
_FEWEST_EXAMPLES = 4  # Of a relation, however many relations there are.
_TARGET_FACTOR, _EXAMPLES_BESIDE_A_TARGET = 2, 100


class Colours(NamedTuple):
    entity: Hashes
    fact: Hashes

    @classmethod
    def of(cls, graph: Adjacency) -> Colours:
        slot_fact = np.arange(graph.num_facts).repeat(np.diff(graph.ptr))
        position = np.arange(len(slot_fact)) - graph.ptr[slot_fact]
        slot = _mixed(position.astype(np.uint64))
        for _ in range(_ROUNDS):
            role = _pooled(slot, graph.role, graph.num_roles)[graph.role]
            entity = _pooled(slot ^ role, graph.member, graph.num_entities)
            fact = _pooled(entity[graph.member] + role, slot_fact, graph.num_facts)
            slot = fact[slot_fact] + role
        return cls(entity, fact)


def lowest_of_each_group(group: NDArray[np.integer], colour: Hashes, most: int | Ids) -> Ids:
    """The indices of at most `most` items of each group, in order of colour.

    The limit is one for all, or each item has its group's.
    """
    order = np.argsort(colour, kind="stable")
    by_group = np.argsort(group[order], kind="stable")
    size = np.bincount(group)
    rank = np.arange(len(group)) - (size.cumsum() - size).repeat(size)
    return order[np.sort(by_group[rank < np.broadcast_to(most, len(group))[order[by_group]]])]


def example_limits(relation: Ids, config: CountingConfig, target: tuple[int, ...]) -> int | Ids:
    """For each fact, how many examples its relation may have. A target takes most of them."""
    most = min(even_share(np.bincount(relation), config.max_examples), config.max_relation_examples)
    is_target = np.isin(relation, target)
    if not is_target.any():
        return most
    own = even_share(np.bincount(relation[is_target]), config.max_examples)
    own = min(own, _TARGET_FACTOR * config.max_relation_examples)
    return np.where(is_target, own, min(most, _EXAMPLES_BESIDE_A_TARGET))


def even_share(sizes: Ids, total: int) -> int:
    """The most that each group may keep, if together they may keep `total`."""
    sizes = np.sort(sizes)
    affordable = (total - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)
    return int(affordable.max(initial=_FEWEST_EXAMPLES))


def _pooled(hashes: Hashes, group: NDArray[np.integer], num_groups: int) -> Hashes:
    """A hash of each group's multiset. Sums that wrap around are the same in any order."""
    sums = np.zeros(num_groups, np.uint64)
    np.add.at(sums, group, _mixed(hashes))
    return _mixed(sums)


def _mixed(values: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))
