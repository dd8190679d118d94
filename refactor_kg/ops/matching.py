"""The groundings of a conjunction of atoms in a set of facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refactor_kg.errors import LimitError
from refactor_kg.facts.answers import RowCodes, nearest_places
from refactor_kg.facts.arrays import Ids, expand_ids
from refactor_kg.facts.fact_table import FactTable

MAX_ROWS = 20_000_000


@dataclass(frozen=True, slots=True)
class Var:
    number: int


class Pattern(NamedTuple):
    """An atom in ids: a term is a variable or an entity. Two variables may bind one entity."""

    relation: int
    terms: tuple[Var | int, ...]


class Matches(NamedTuple):
    source: Tensor  # [matches], ascending: the given binding that each one extends
    bindings: dict[Var, Tensor]  # [matches] each, the given variables too
    facts: Tensor  # [matches, atoms]: indices into the table, in the body's order


class _Index:
    """One relation's facts, sorted by the positions that a look-up binds."""

    def __init__(self, facts: Ids, keys: list[Ids]) -> None:
        self.facts, self.codes = facts, None
        if len(facts) and keys:
            self.codes = RowCodes(keys)
            order = np.argsort(self.codes.codes, kind="stable")
            ordered = self.codes.codes[order]
            first = np.flatnonzero(np.diff(ordered, prepend=-1))
            self.facts, self.codes.codes = facts[order], ordered[first]
            self.ptr = np.append(first, len(facts))

    def ranges(self, keys: list[Ids], size: int) -> tuple[Ids, Ids]:
        """Where each key's facts start in `self.facts`, and how many there are."""
        if self.codes is None:
            return np.zeros(size, np.int64), np.full(size, len(self.facts))
        codes, valid = self.codes.encode(keys)
        place = nearest_places(self.codes.codes, codes)
        start = self.ptr[place]
        return start, (self.ptr[place + 1] - start) * (valid & (self.codes.codes[place] == codes))


class BodyMatcher:
    """Joins atoms over a table of facts, on the CPU.

    An index is sorted when a relation is first read with certain positions bound, and then kept.
    After that a match costs a binary search per row and atom, whatever the table's size.
    """

    def __init__(self, table: FactTable) -> None:
        table = table.to("cpu")
        self._ptr, self._member = table.ptr.numpy(), table.member.numpy()
        self._by_relation = np.argsort(table.relation.numpy(), kind="stable")
        self._relations = table.relation.numpy()[self._by_relation]
        self._indexes: dict[tuple[int, tuple[int, ...]], _Index] = {}

    def match(
        self,
        body: Sequence[Pattern],
        given: Mapping[Var, Tensor] | None = None,
        max_rows: int = MAX_ROWS,
        truncate: bool = False,
    ) -> Matches:
        """Every way to make all the atoms facts, joining the atom with the fewest matches next.

        Args:
            given: A batch of bindings to extend: `[batch]` entity ids for some variables.
            max_rows: A join that would give more rows raises `LimitError` before it allocates.
            truncate: Keep at most `max_rows` rows of such a join instead, cutting the given
                bindings that have the most.
        """
        bindings, size = _as_columns(given)
        source = np.arange(size)
        facts: dict[int, Ids] = {}
        while waiting := [atom for atom in range(len(body)) if atom not in facts]:
            found = ((atom, *self._look_up(body[atom], bindings, len(source))) for atom in waiting)
            atom, candidates, start, count = min(found, key=lambda option: option[3].sum())
            if (total := int(count.sum())) > max_rows:
                if not truncate:
                    raise LimitError(f"A join has {total:,} rows, over the limit of {max_rows:,}.")
                count = _fair_shares(count, source, max_rows)
            row, place = expand_ids(start, count)
            source = source[row]
            bindings = {variable: column[row] for variable, column in bindings.items()}
            facts = {other: column[row] for other, column in facts.items()}
            facts[atom] = candidates[place]
            for position, term in enumerate(body[atom].terms):
                if isinstance(term, Var) and term not in bindings:
                    bindings[term] = self._column(facts[atom], position)
        matched = np.array([facts[atom] for atom in range(len(body))], np.int64)
        return Matches(
            torch.from_numpy(source),
            {variable: torch.from_numpy(column) for variable, column in bindings.items()},
            torch.from_numpy(matched.reshape(len(body), len(source)).T),
        )

    def find(self, atom: Pattern, given: Mapping[Var, Tensor] | None = None) -> Tensor:
        """For each given binding, a fact that matches the atom, or -1. It serves negation."""
        candidates, start, count = self._look_up(atom, *_as_columns(given))
        found = np.where(count > 0, candidates[start], -1) if len(candidates) else count - 1
        return torch.from_numpy(found)

    def _look_up(self, atom: Pattern, bindings: dict[Var, Ids], size: int) -> tuple[Ids, Ids, Ids]:
        keys, shape = [], []  # -1 at a bound position, else where its variable first stands
        for term in atom.terms:
            if isinstance(term, Var) and term not in bindings:
                shape.append(atom.terms.index(term))
            else:
                shape.append(-1)
                keys.append(bindings[term] if isinstance(term, Var) else np.full(size, term))
        key = atom.relation, tuple(shape)
        if key not in self._indexes:
            self._indexes[key] = self._sort(*key)
        index = self._indexes[key]
        return index.facts, *index.ranges(keys, size)

    def _sort(self, relation: int, shape: tuple[int, ...]) -> _Index:
        start, stop = np.searchsorted(self._relations, [relation, relation + 1])
        facts = self._by_relation[start:stop]
        facts = facts[self._ptr[facts + 1] - self._ptr[facts] == len(shape)]
        for position, first in enumerate(shape):
            if 0 <= first < position:
                facts = facts[self._column(facts, first) == self._column(facts, position)]
        return _Index(facts, [self._column(facts, i) for i, first in enumerate(shape) if first < 0])

    def _column(self, facts: Ids, position: int) -> Ids:
        return self._member[self._ptr[facts] + position]


def expand_rows(ptr: NDArray[np.integer], rows: NDArray[np.integer]) -> tuple[Ids, Ids]:
    """The concatenated ranges `ptr[rows[i]] : ptr[rows[i] + 1]`, as (i, value) per element."""
    start = ptr[rows]
    return expand_ids(start, ptr[rows + 1] - start)


def _as_columns(given: Mapping[Var, Tensor] | None) -> tuple[dict[Var, Ids], int]:
    columns = {variable: ids.cpu().long().numpy() for variable, ids in (given or {}).items()}
    shapes = {column.shape for column in columns.values()} or {(1,)}
    if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
        raise ValueError("given must hold one-dimensional tensors of one length")
    return columns, shape[0]


def _fair_shares(count: Ids, source: Ids, limit: int) -> Ids:
    """Counts that sum to `limit`: small sources stay whole, and the rest share equally."""
    totals = np.bincount(source, count).astype(np.int64)
    ordered = np.sort(totals)
    shares = (limit - (np.cumsum(ordered) - ordered)) // np.arange(len(ordered), 0, -1)
    quota = np.minimum(totals, shares[np.argmax(shares < ordered)])
    quota[np.flatnonzero(totals > quota)[: limit - quota.sum()]] += 1
    earlier_in_source = np.cumsum(count) - count - (np.cumsum(totals) - totals)[source]
    return np.clip(quota[source] - earlier_in_source, 0, count)
