"""Exact, vectorised look-up of facts and of the known answers to queries."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refactor_kg.facts.arrays import Array, Ids, expand_ids
from refactor_kg.facts.fact_table import FactTable, Queries, common_arity

_MANY_LOOK_UPS = 2**15


class RowCodes:
    """One integer per row of ids, ordered as the rows are, with the last column as last digit.

    Six ids below 30,000 already overflow int64. So whenever the next column wouldn't fit, the
    prefixes so far are replaced by their ranks.
    """

    def __init__(self, columns: list[Ids]) -> None:
        self.bases = [int(column.max()) + 1 for column in columns]
        self.prefixes: dict[int, Ids] = {}
        codes, span = np.zeros_like(columns[0]), 1
        for digit, (column, base) in enumerate(zip(columns, self.bases, strict=True)):
            if span * base >= 2**62:
                self.prefixes[digit], codes = np.unique(codes, return_inverse=True)
                span = len(self.prefixes[digit])
            codes *= base
            codes += column
            span *= base
        self.codes = codes

    def encode(self, columns: list[Ids]) -> tuple[Ids, NDArray[np.bool_]]:
        """The codes of other rows, and whether each row has one."""
        codes, valid = np.zeros_like(columns[0]), np.ones(len(columns[0]), bool)
        for digit, (column, base) in enumerate(zip(columns, self.bases, strict=True)):
            if (prefixes := self.prefixes.get(digit)) is not None:
                rank = nearest_places(prefixes, codes)
                valid &= prefixes[rank] == codes
                codes = rank
            valid &= (column >= 0) & (column < base)
            codes *= base
            codes += column.clip(0, base - 1)
        return codes, valid


def distinct_rows(columns: Iterable[Array]) -> tuple[Ids, Ids, Ids]:
    """In sorted order: each distinct row's first index; each row's rank; and each one's count.

    The ids start at -1, which pads short rows.
    """
    shifted = [column + 1 for column in columns]
    codes = RowCodes(shifted).codes if shifted and len(shifted[0]) else np.zeros(0, np.int64)
    return np.unique(codes, return_index=True, return_inverse=True, return_counts=True)[1:]


def nearest_places(ordered: Ids, codes: Ids) -> Ids:
    """Where each code stands in `ordered` if it is there at all, and otherwise some valid place."""
    if min(len(ordered), len(codes)) < _MANY_LOOK_UPS:
        return np.searchsorted(ordered[:-1], codes)
    # In ascending order, each search finds the last one's memory still in cache.
    order, places = codes.argsort(), np.empty_like(codes)
    places[order] = np.searchsorted(ordered[:-1], codes[order])
    return places


def _by_arity(table: FactTable) -> Iterator[tuple[int, Ids | slice, list[Ids]]]:
    """For each arity: which facts have it, and their columns (the relation, then each position)."""
    relation, ptr, member = (ids.cpu().numpy() for ids in (table.relation, table.ptr, table.member))
    if arity := common_arity(table.arity):  # Views, so that an index holds no copy of the facts.
        yield arity, slice(None), [relation, *member.reshape(-1, arity).T]
        return
    arities = np.diff(ptr)
    for arity in np.flatnonzero(np.bincount(arities)).tolist():
        facts = np.flatnonzero(arities == arity)
        start = ptr[facts]
        yield arity, facts, [relation[facts], *(member[start + i] for i in range(arity))]


def _starts_a_run(ordered: Ids) -> NDArray[np.bool_]:
    return np.append(True, ordered[1:] != ordered[:-1])


def distinct_facts(table: FactTable) -> Tensor:
    """The index of each fact's first occurrence, in ascending order."""
    is_first = np.ones(len(table), bool)
    for _, facts, columns in _by_arity(table):
        codes = RowCodes(columns).codes
        is_new = _starts_a_run(np.sort(codes))  # Several times cheaper than the argsort below.
        if not is_new.all():
            first = np.minimum.reduceat(codes.argsort(), np.flatnonzero(is_new))
            is_first[facts] = np.bincount(first, minlength=len(codes))
    return torch.from_numpy(np.flatnonzero(is_first)).to(table.relation.device)


class AnswerIndex:
    """A set of facts, sorted on demand for each arity and open position."""

    def __init__(self, table: FactTable) -> None:
        self._columns = {arity: columns for arity, _, columns in _by_arity(table)}
        self._sorted: dict[tuple[int, int], RowCodes] = {}

    def contains(self, table: FactTable) -> Tensor:
        """Whether each fact of `table` is in the set."""
        return self.places(table) >= 0

    def places(self, table: FactTable) -> Tensor:
        """Each fact's rank in the set, in an order that the set alone decides, or -1."""
        found = np.full(len(table), -1)
        for arity, facts, columns in _by_arity(table):
            if arity in self._columns:
                index = self._index(arity, arity - 1)
                codes, valid = index.encode(columns)
                place = nearest_places(index.codes, codes)
                narrower = sum(len(ids[0]) for n, ids in self._columns.items() if n < arity)
                found[facts] = np.where(valid & (index.codes[place] == codes), narrower + place, -1)
        return torch.from_numpy(found).to(table.relation.device)

    def count(self, queries: Queries) -> Tensor:
        """How many answers each query has."""
        counts = np.zeros(len(queries), np.int64)
        for asked, _, _, count in self._ranges(queries):
            counts[asked] = count
        return torch.from_numpy(counts).to(queries.relation.device)

    def answers(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """Every answer to every query, as (query, entity): an index into a matrix of scores."""
        pairs = [np.zeros((2, 0), np.int64)]
        for asked, index, start, count in self._ranges(queries):
            owner, place = expand_ids(start, count)
            pairs.append(np.array([asked[owner], index.codes[place] % index.bases[-1]]))
        query, answer = torch.from_numpy(np.concatenate(pairs, 1)).to(queries.relation.device)
        return query, answer

    def _ranges(self, queries: Queries) -> Iterator[tuple[Ids, RowCodes, Ids, Ids]]:
        """For each shape of query: which have it, and where their answers lie in its index."""
        relation, position = queries.relation.cpu().numpy(), queries.position.cpu().numpy()
        given = queries.given.cpu().numpy()
        arities = (given >= 0).sum(1) + 1
        for arity in self._columns:
            for slot in range(arity):
                asked = np.flatnonzero((arities == arity) & (position == slot))
                if len(asked):
                    index = self._index(arity, slot)
                    others = [given[asked, i] for i in range(arity) if i != slot]
                    lowest, valid = index.encode([relation[asked], *others, np.zeros_like(asked)])
                    start, stop = np.searchsorted(index.codes, [lowest, lowest + index.bases[-1]])
                    yield asked, index, start, (stop - start) * valid

    def _index(self, arity: int, slot: int) -> RowCodes:
        if (arity, slot) not in self._sorted:
            columns = list(self._columns[arity])
            columns.append(columns.pop(slot + 1))
            index = RowCodes(columns)
            index.codes.sort()
            if not (is_new := _starts_a_run(index.codes)).all():
                index.codes = index.codes[is_new]
            self._sorted[arity, slot] = index
        return self._sorted[arity, slot]
