"""Which kinds go together: the roles of one entity, or the relations between one pair."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.ops.matching import expand_rows
from refactor_kg.tasks.audit.blocks import looked_up, runs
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
        other = self._least(column, share)
        return other, self._together[self.kind, column[other]]

    def usual(self) -> tuple[Ids, Ids]:
        """For each kind: the other that most often goes with it, and how many owners have both."""
        together = np.where(self._common == np.arange(len(self.size))[:, None], -1, self._together)
        return self._common[together.argmax(1)], together.max(1)

    def beside(self, kind: Ids) -> Ids:
        """For each entry, its owner's entry of this kind, or -1."""
        wanted = self._owner * len(self.size) + kind
        return looked_up(self._keys, np.arange(len(wanted)), wanted, -1)

    def _least(self, column: Ids, share: Array) -> Ids:
        """For each entry: the first of its owner's with the least finite share, or -1."""
        is_odd, found = share < np.inf, np.full(len(column), -1)
        entries = np.flatnonzero(is_odd.any(1)[self.kind])
        others = np.flatnonzero((column >= 0) & is_odd.any(0)[column])
        ptr, owner = np.searchsorted(others, self._ptr), self._owner[entries]
        for run in runs(np.diff(ptr)[owner]):
            index, place = expand_rows(ptr, owner[run])
            entry, other = entries[run[index]], others[place]
            shares = share[self.kind[entry], column[other]]
            kept = np.flatnonzero(shares < np.inf)
            order = kept[np.argsort(shares[kept], kind="stable")]
            asked, first = np.unique(entry[order], return_index=True)
            found[asked] = other[order[first]]
        return found
