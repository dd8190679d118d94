"""Which kinds go together: the roles of one entity, or the relations between one pair."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.tasks.audit.support import are_exclusive

_MOST_COMMON_KINDS = 1024  # Rarer kinds say little by being absent, and the table would be huge.


class Cooccurrence:
    """From an `[owners, kinds]` matrix of ones, whose entries are distinct and in order."""

    def __init__(self, has: csr_array) -> None:
        num_owners, num_kinds = has.shape
        self.kind, self.size = has.indices, np.bincount(has.indices, minlength=num_kinds)
        self._ptr, self._owner = has.indptr, np.arange(num_owners).repeat(np.diff(has.indptr))
        self._keys = self._owner * num_kinds + self.kind
        self._common = np.argsort(-self.size, kind="stable")[:_MOST_COMMON_KINDS]
        self._column = np.full(num_kinds, -1)
        self._column[self._common] = np.arange(len(self._common))
        self._together = (has.T @ has[:, self._common]).toarray(order="C")

    def oddest(self, by_chance: Callable[[Ids, Ids], Array]) -> tuple[Ids, Ids]:
        """For each entry: of the owner's entries whose kinds avoid its own, the one that least
        often goes with it, or -1; and how many owners have both kinds.

        `by_chance` tells how many owners would have both of two unrelated kinds.
        """
        kind, place = self._together.nonzero()
        other_kind, alike = self._common[place], self._together[kind, place]
        rarer = np.minimum(self.size[kind], self.size[other_kind])
        is_odd = are_exclusive(alike.astype(np.int64), rarer, by_chance(kind, other_kind))
        share = np.full(self._together.shape, np.inf, np.float32)
        share[kind[is_odd], place[is_odd]] = (alike / rarer)[is_odd]
        column = self._column[self.kind]
        other = _oddest(self._ptr, self.kind, column, share)
        return other, self._together[self.kind, column[other]]

    def usual(self) -> tuple[Ids, Ids]:
        """For each kind: the other that most often goes with it, and how many owners have both."""
        together = np.where(self._common == np.arange(len(self.size))[:, None], -1, self._together)
        return self._common[together.argmax(1)], together.max(1)

    def beside(self, kind: Ids) -> Ids:
        """For each entry, its owner's entry of this kind, or -1."""
        keys = self._owner * len(self.size) + kind
        place = np.searchsorted(self._keys, keys).clip(max=len(keys) - 1)
        return np.where(self._keys[place] == keys, place, -1)


@compiled
def _oddest(ptr: Array, kind: Array, column: Array, shares: Array) -> Array:
    found, least = np.full(len(kind), -1), np.full(len(kind), np.inf)
    for owner in range(len(ptr) - 1):
        for other in range(ptr[owner], ptr[owner + 1]):
            for entry in range(ptr[owner], ptr[owner + 1] if column[other] >= 0 else 0):
                share = shares[kind[entry], column[other]]
                if share < least[entry]:
                    found[entry], least[entry] = other, share
    return found
