"""Sorting one predicate's atoms into true, false and unknown."""

import math
from dataclasses import dataclass, replace

import numpy as np

from refactor_kg.errors import ContradictionError, InputError, LimitError
from refactor_kg.facts import Fact
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Floats, Ids, Mask
from refactor_kg.facts.names import quote
from refactor_kg.logic.syntax.evidence import Evidence, StatedAtoms
from refactor_kg.logic.syntax.program import Program

MAX_ATOMS = 10_000_000


@dataclass(frozen=True)
class Atoms:
    """Rows of constants' ids. What is neither true nor unknown is false."""

    true: Ids
    unknown: Ids
    prior: Floats  # [unknown]: the logit of soft evidence
    observed: Mask  # [unknown]: the value in a training world
    starts_block: Mask  # [unknown]
    implied: Ids  # Not stated, but settled by an exactly-one argument.
    implied_value: Mask


class Numbering:
    """Numbers each type's constants, in order of appearance."""

    def __init__(self, program: Program, evidence: Evidence) -> None:
        self.program, self.evidence = program, evidence
        self.ids: dict[str, dict[str, int]] = {}
        for kind, names in program.constants().items():
            if evidence.graph is not None:  # The program may call a constant by its label.
                names = list(map(evidence.graph.entities.name_for, names))
            self.ids[kind] = {}
            self._number(kind, [*names, *evidence.domains.get(kind, ())])
        self._rows = {}
        for name, predicate in program.predicates.items():
            names, arity = self._stated(name).names, len(predicate.types)
            columns = [self._number(t, names[i::arity]) for i, t in enumerate(predicate.types)]
            self._rows[name] = np.stack(columns, 1)
        self.domains = {kind: list(ids) for kind, ids in self.ids.items()}
        self._num_listed = 0

    def atoms(self, name: str, is_query: bool, training: bool) -> Atoms:
        rows, value = self._distinct(name)
        if training and not np.isin(value, (0, 1)).all():
            fact = self._fact(name, rows[~np.isin(value, (0, 1))][0])
            raise InputError(
                f"{self.evidence.source}: learning needs atoms that are true or false, so soft or "
                f"unknown evidence such as {fact} isn't supported."
            )
        exclusive = self.program.predicates[name].exclusive
        if is_query or exclusive:
            rows, value = self._all(name, rows, value, np.nan if is_query and not training else 0)
        block, stated = np.arange(len(rows)), ~np.isnan(value)
        if exclusive and len(rows):
            size = math.prod(len(self.ids[self._types(name)[i]]) for i in exclusive)
            block, value = block // size, self._settled(name, rows, value.reshape(-1, size)).ravel()
        unknown = ~np.isin(value, (0, 1)) | (is_query and training)
        odds = (
            np.nan_to_num(value[unknown], nan=0.5) if not training else np.full(unknown.sum(), 0.5)
        )
        atoms = Atoms(
            true=rows[(value == 1) & ~unknown],
            unknown=rows[unknown],
            prior=np.log(odds) - np.log1p(-odds),
            observed=value[unknown] == 1,
            starts_block=np.diff(block[unknown], prepend=-1) > 0,
            implied=rows[~stated & ~unknown],
            implied_value=value[~stated & ~unknown] == 1,
        )
        return _without_lone_values(atoms) if training and exclusive else atoms

    def _number(self, kind: str, names: list[str]) -> Ids:
        ids = self.ids[kind]
        for name in dict.fromkeys(names):
            ids.setdefault(name, len(ids))
        return np.fromiter(map(ids.__getitem__, names), np.int64, len(names))

    def _stated(self, name: str) -> StatedAtoms:
        return self.evidence.atoms.get(name, StatedAtoms())

    def _types(self, name: str) -> tuple[str, ...]:
        return self.program.predicates[name].types

    def _fact(self, name: str, row: Ids, open_slots: tuple[int, ...] = ()) -> Fact:
        names = (self.domains[kind][i] for kind, i in zip(self._types(name), row, strict=True))
        return Fact(name, *(None if i in open_slots else n for i, n in enumerate(names)))

    def _distinct(self, name: str) -> tuple[Ids, Floats]:
        rows, stated = self._rows[name], self._stated(name)
        value = np.array(stated.probability, float)
        first, kind, _ = distinct_rows(rows.T)
        for later in np.flatnonzero(~np.isclose(value, value[first][kind], 0, 1e-12, True))[:1]:
            lines = sorted([stated.line[first[kind[later]]], stated.line[later]])
            raise InputError(
                f"{self.evidence.source}: lines {lines[0]} and {lines[1]} disagree about "
                f"{self._fact(name, rows[later])}."
            )
        return rows[first], value[first]

    def _all(self, name: str, rows: Ids, value: Floats, default: float) -> tuple[Ids, Floats]:
        """Every atom of the predicate, with the exactly-one positions changing fastest."""
        predicate = self.program.predicates[name]
        order = [*predicate.keys, *predicate.exclusive]
        sizes = [len(self.ids[predicate.types[position]]) for position in order]
        self._num_listed += (total := math.prod(sizes))
        if self._num_listed > MAX_ATOMS:
            raise LimitError(
                f"{quote(name)} has {total:,} atoms, and query predicates may have {MAX_ATOMS:,} "
                "in all. Name fewer predicates in query, or split the database."
            )
        if not total:
            return rows, value
        strides = np.cumprod([1, *sizes[:0:-1]])[::-1]
        everything = np.empty((total, len(order)), np.int64)
        everything[:, order] = np.arange(total)[:, None] // strides % sizes
        values = np.full(total, default, float)
        values[rows[:, order] @ strides] = value
        return everything, values

    def _settled(self, name: str, rows: Ids, value: Floats) -> Floats:
        """Fill in what "exactly one" implies. `value` is `[blocks, values]`."""
        is_open = np.isnan(value)
        true, open_ = (value == 1).sum(1, keepdims=True), is_open.sum(1, keepdims=True)
        for block in np.flatnonzero((true > 1) | (true + open_ == 0))[:1]:
            members = rows.reshape(*value.shape, -1)[block]
            query = self._fact(name, members[0], self.program.predicates[name].exclusive)
            found = " and ".join(
                str(self._fact(name, row)) for row in members[value[block] == 1][:3]
            )
            raise ContradictionError(
                f"{self.evidence.source}: {query} must have exactly one value, but has "
                f"{found or 'none'}."
            )
        return np.where(is_open & ((true == 1) | (open_ == 1)), 1.0 - true, value)


def _without_lone_values(atoms: Atoms) -> Atoms:
    """A block with one value is always true, whereas a lone atom would be free to be false."""
    if not len(atoms.unknown) or not atoms.starts_block.all():
        return atoms
    none = atoms.observed[:0]
    return replace(
        atoms,
        true=atoms.unknown,
        unknown=atoms.unknown[:0],
        prior=atoms.prior[:0],
        observed=none,
        starts_block=none,
    )
