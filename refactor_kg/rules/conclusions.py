"""What rules propose for a batch of queries: judging it, and adding it to scores.

A query can have many thousands of firings from a few hundred rules. So they are kept as one set of
entities for each query and rule, and most work is done once a set.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.facts.fact_table import Queries
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.rules.table import Firings
from refactor_kg.rules.terms import Terms, damped


class Conclusions(NamedTuple):
    """`Firings`, as a set of entities for each query and rule. A set may be empty."""

    query: Array  # [sets]
    use: Array  # [sets], as in `Firings`
    size: Array  # [sets]
    entity: Array  # [firings], one set after another
    groundings: Array  # [firings]

    @classmethod
    def of(cls, firings: Firings) -> Conclusions:
        """Those of one query and rule must be next to each other."""
        query, entity, use, groundings = firings
        first = np.flatnonzero(np.diff(query, prepend=-1) | np.diff(use, prepend=-1))
        columns = query[first], use[first], np.diff(first, append=len(use)), entity, groundings
        return cls._make(column.astype(np.int32, copy=False) for column in columns)

    @classmethod
    def cat(cls, parts: Sequence[Conclusions]) -> Conclusions:
        empty = np.zeros(0, np.int32)
        return cls._make(
            np.concatenate([empty, *(part[i] for part in parts)], dtype=np.int32) for i in range(5)
        )

    def firings(self) -> Firings:
        query, use = self.query.repeat(self.size), self.use.repeat(self.size)
        return Firings(query, self.entity, use, self.groundings)

    def renumbered(self, entity: Ids) -> Conclusions:
        """With these numbers for the entities, `[firings]`. Those with a negative one go."""
        kept = np.flatnonzero(entity >= 0)
        size = np.diff(np.searchsorted(kept, self.size.cumsum()), prepend=0).astype(np.int32)
        entity = entity[kept].astype(np.int32)
        return self._replace(size=size, entity=entity, groundings=self.groundings[kept])

    def has(self, answer: Ids) -> Array:
        """`[sets]`: whether each has its query's answer."""
        is_answer = self.entity == answer.astype(np.int32)[self.query].repeat(self.size)
        found = np.zeros(len(self.size), bool)
        found[np.searchsorted(self.size.cumsum(), np.flatnonzero(is_answer), "right")] = True
        return found

    def judged(self, queries: Queries, known: AnswerIndex, num_entities: int) -> tuple[Array, Ids]:
        """`[sets]`: whether each has its query's answer, and how many entities that are no known
        answer."""
        query, entity = (ids.numpy() for ids in known.answers(queries))
        ptr = np.append(0, np.bincount(query, minlength=len(queries)).cumsum())
        is_hit, misses = np.empty(len(self.size), bool), np.empty(len(self.size), np.int64)
        answer, known_for = queries.answer.contiguous().numpy(), np.zeros(num_entities, np.int32)
        _judge(self, answer, ptr, entity[query.argsort(stable=True)], known_for, is_hit, misses)
        return is_hit, misses

    def add_to(self, scores: Tensor, weight: Tensor) -> Tensor:
        """In place, `weight × damped(groundings)` from a weight per set, to `[queries, entities]`
        on the CPU."""
        stop, feature = self.size.cumsum(), damped(torch.from_numpy(self.groundings)).numpy()
        return Terms(self.query, stop - self.size, stop, self.entity, feature).add_to(
            scores, weight
        )


@compiled
def _judge(
    sets: Conclusions,
    answer: Array,
    known_ptr: Array,
    known: Array,
    known_for: Array,
    is_hit: Array,
    misses: Array,
) -> None:
    """`known_for` holds 1 + the last query that had each entity as a known answer."""
    # Unsigned indices spare Numba its test for negative ones.
    end, query, entities = np.uint64(0), -1, sets.entity
    for index in range(len(sets.size)):
        if sets.query[index] != query:
            query = sets.query[index]
            for place in range(known_ptr[query], known_ptr[query + 1]):
                known_for[known[place]] = query + 1
        start, end, wanted = end, end + np.uint64(sets.size[index]), answer[query]
        hits = unknown = 0
        for firing in range(start, end):
            hits += entities[firing] == wanted
            unknown += known_for[np.uint32(entities[firing])] != query + 1
        is_hit[index], misses[index] = hits > 0, unknown
