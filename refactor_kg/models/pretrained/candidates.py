"""The (query, entity) pairs that paths or rules propose, numbered once for both."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Array
from refactor_kg.ops import Frontier
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.rules.table import Firings


class Candidates(NamedTuple):
    """The frontier's pairs come first, in its own order."""

    query: Tensor  # [candidates]
    entity: Tensor
    use: Tensor  # [uses]: the rules that fired, each in one direction, as in `Firings`
    firing_candidate: Tensor  # [firings]
    firing_use: Tensor  # [firings]: an index into `use`
    groundings: Tensor  # [firings]
    all_groundings: Tensor  # [firings]: that the rule has for the query, over all candidates

    @classmethod
    def of(cls, frontier: Frontier, firings: Firings, num_entities: int) -> Candidates:
        query = np.concatenate([frontier.query.numpy(), firings.query])
        entity = np.concatenate([frontier.entity.numpy(), firings.entity])
        order = np.argsort(query, kind="stable")
        ptr = np.append(0, np.bincount(query).cumsum())
        candidate, first = _number(entity, order, ptr, len(frontier.query), num_entities)
        is_used = np.bincount(firings.use) > 0
        use, index = np.flatnonzero(is_used), (is_used.cumsum() - 1)[firings.use]
        totals = _totals(index, firings.groundings, order - len(frontier.query), ptr, len(use))
        arrays = query[first], entity[first], use, candidate, index, firings.groundings, totals
        return cls._make(map(torch.from_numpy, arrays))


@compiled
def _number(
    entity: Array, order: Array, ptr: Array, num_pairs: int, num_entities: int
) -> tuple[Array, Array]:
    """Each firing's candidate, and each candidate's first item. Items are pairs, then firings."""
    candidate, first = np.empty(len(entity) - num_pairs, np.int64), np.arange(len(entity))
    number, count = np.zeros(num_entities, np.int64), num_pairs  # From 1, since 0 marks none.
    for query in range(len(ptr) - 1):
        items = order[ptr[query] : ptr[query + 1]]
        for item in items:
            if item < num_pairs:
                number[entity[item]] = item + 1
                continue
            if not number[entity[item]]:
                first[count], number[entity[item]] = item, count + 1
                count += 1
            candidate[item - num_pairs] = number[entity[item]] - 1
        for item in items:
            number[entity[item]] = 0
    return candidate, first[:count]


@compiled
def _totals(use: Array, groundings: Array, order: Array, ptr: Array, num_uses: int) -> Array:
    """For each firing, the groundings of its use in its query. Negative items are no firings."""
    totals, running = np.empty(len(use), np.int64), np.zeros(num_uses, np.int64)
    for query in range(len(ptr) - 1):
        items = order[ptr[query] : ptr[query + 1]]
        firings = items[np.searchsorted(items, 0) :]
        for firing in firings:
            running[use[firing]] += groundings[firing]
        for firing in firings:
            totals[firing] = running[use[firing]]
        for firing in firings:
            running[use[firing]] = 0
    return totals
