"""The groundings in which one formula is violated, found by joining the evidence."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from refactor_kg.errors import LimitError
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.conjunctions import NO_LITERAL, Conjunctions, normalised, stacked
from refactor_kg.logic.grounding.normal_form import MAX_CASES, Case, Leaf, cases
from refactor_kg.logic.grounding.quantifiers import options_by_source, quantified
from refactor_kg.logic.grounding.world import NOT_IN_DOMAIN, PartialWorld, TableKind
from refactor_kg.logic.syntax.formula import Atom, Equals, Exists, Formula
from refactor_kg.logic.syntax.program import typed
from refactor_kg.logic.syntax.terms import Term, Variable
from refactor_kg.ops.matching import MAX_ROWS, Pattern, Var

_ROW = Var(-1)  # Gives a batch its size while no variable is bound.


class Condition(NamedTuple):
    pattern: Pattern
    holds: bool


class Grounder:
    def __init__(self, world: PartialWorld, formula: Formula) -> None:
        self.world, self.written = world, formula
        self.formula, self.types = typed(formula, world.program.predicates)
        self.variables = {variable: Var(number) for number, variable in enumerate(self.types)}
        self._kinds = {self.variables[variable]: kind for variable, kind in self.types.items()}
        self._free = [self.variables[variable] for variable in formula.variables]

    def violations(self, hard: bool) -> Iterator[Conjunctions]:
        """Batches of disjoint conjunctions. A soft formula's leave out what evidence settles."""
        if not hard and not self._is_open(self.formula):
            return
        start = Conjunctions.starting_from({}, 1)
        for case in cases(self.formula, False, self._is_open):
            for more in self._restrictions(case, hard):
                batch = normalised(
                    self._ground(case, start, more), self.world.block, self.world.block_ptr
                )
                if not hard:
                    batch = batch[(batch.literals != NO_LITERAL).any(1)]
                if len(batch) and self.multiplicity(batch):
                    yield batch

    def multiplicity(self, batch: Conjunctions) -> float:
        """How many groundings a row stands for: a case needn't mention every variable."""
        unbound = [self._kinds[var] for var in self._free if var not in batch.bindings]
        return self.world.num_groundings(unbound)

    def completed(self, batch: Conjunctions) -> Conjunctions:
        """With a row for each grounding."""
        return self._bind(batch, self._free)

    def instance(self, batch: Conjunctions, row: int) -> Formula:
        """The formula with this row's constants."""
        constants: dict[Variable, Term] = {
            variable: self.world.domains[self._kinds[var]][batch.bindings[var][row]]
            for variable, var in self.variables.items()
            if var in batch.bindings
        }
        return self.written.substitute(constants)

    def _is_open(self, formula: Formula) -> bool:
        return any(self.world.has_unknown(atom.relation) for atom in formula.atoms)

    def _restrictions(self, case: Case, hard: bool) -> Iterator[list[Condition]]:
        """Disjoint further conditions, which together cover the groundings that matter."""
        open_ = [leaf for leaf in case if self._is_open(leaf)]
        atoms = [leaf for leaf in open_ if isinstance(leaf, Atom)]
        if not open_ and not hard:
            return
        if self.world.training:
            yield from self._one_flip_away([atom for atom in atoms if case[atom]])
        elif hard or atoms != open_ or any(atom.relation in self.world.query for atom in atoms):
            yield []
        else:  # Only soft evidence is unknown here, and there is little of it.
            for first in range(len(atoms)):
                yield [
                    self._in(TableKind.UNKNOWN, a, a is atoms[first]) for a in atoms[: first + 1]
                ]

    def _one_flip_away(self, atoms: list[Atom]) -> Iterator[list[Condition]]:
        """Pseudo-likelihood sees a conjunction only if it lacks at most one of these atoms."""
        observed = [self._in(TableKind.OBSERVED, atom, True) for atom in atoms]
        yield observed
        for first, missing in enumerate(atoms):
            later = zip(atoms[first + 1 :], observed[first + 1 :], strict=True)
            choices = [[[true], *self._coincidence(missing, atom)] for atom, true in later]
            if np.prod([float(len(choice)) for choice in choices]) > MAX_CASES:
                raise LimitError("It repeats one query predicate too often.")
            for chosen in product(*choices):
                rest = [condition for conditions in chosen for condition in conditions]
                yield [*observed[:first], self._in(TableKind.OBSERVED, missing, False), *rest]

    def _coincidence(self, one: Atom, other: Atom) -> list[list[Condition]]:
        """The conditions under which two atoms are the same, if they can be."""
        if one.relation != other.relation:
            return []
        pairs = [Equals(a, b) for a, b in zip(one.terms, other.terms, strict=True) if a != b]
        if not all(pair.variables for pair in pairs):
            return []
        return [[self._condition(pair, True) for pair in pairs]]

    def _ground(
        self, case: Case, rows: Conjunctions, more: Iterable[Condition] = ()
    ) -> Conjunctions:
        plain = {leaf: value for leaf, value in case.items() if not isinstance(leaf, Exists)}
        conditions = [*more, *(self._condition(leaf, value) for leaf, value in plain.items())]
        rows = self._join(rows, [pattern for pattern, holds in conditions if holds])
        excluded = list(dict.fromkeys(pattern for pattern, holds in conditions if not holds))
        while excluded:  # The narrowest first: each may spare the next some of a product.
            pattern = min(excluded, key=lambda p: self._fan_out(p, rows))
            excluded.remove(pattern)
            rows = self._bind(rows, _variables(pattern))
            rows = rows[self._find(pattern, rows) < 0]
        for leaf, value in case.items():
            if isinstance(leaf, Exists):
                rows = self._bind(rows, [self.variables[variable] for variable in leaf.variables])
                rows = self._quantify(leaf, value, rows)
            elif isinstance(leaf, Atom) and self._is_open(leaf):
                atom = self._find(self._in(TableKind.UNKNOWN, leaf, True).pattern, rows)
                rows = rows.with_literals(np.where(atom < 0, NO_LITERAL, 2 * atom + value)[:, None])
        return rows

    def _quantify(self, leaf: Exists, value: bool, rows: Conjunctions) -> Conjunctions:
        bound = [self.variables[variable] for variable in leaf.bound]
        start = Conjunctions.starting_from(rows.bindings, len(rows))
        keys, literals = self._ways(leaf.operand, True, start, bound)
        is_certain = np.zeros(len(rows), bool)
        is_certain[keys[(literals == NO_LITERAL).all(1), 0]] = True
        settled = is_certain if value else np.bincount(keys[:, 0], minlength=len(rows)) == 0
        keys, literals = keys[~is_certain[keys[:, 0]]], literals[~is_certain[keys[:, 0]]]
        first, witness, _ = distinct_rows(keys.T)
        row, *constants = keys[first].T
        bindings = start[row].bindings | dict(zip(bound, constants, strict=True))
        failing = self._ways(
            leaf.operand, False, Conjunctions.starting_from(bindings, len(row)), []
        )
        holds = options_by_source(witness, literals)
        fails = options_by_source(failing[0][:, 0], failing[1])
        return quantified(rows, np.flatnonzero(settled), row, holds, fails, value)

    def _ways(
        self, formula: Formula, value: bool, rows: Conjunctions, bound: list[Var]
    ) -> tuple[Ids, Ids]:
        """Each conjunction that gives the value: its source and `bound`, and its literals."""
        keys, literals = [np.empty((0, 1 + len(bound)), np.int64)], []
        for case in cases(formula, value, self._is_open):
            batch = self._bind(self._ground(case, rows), bound)
            keys.append(np.stack([batch.source, *(batch.bindings[var] for var in bound)], 1))
            literals.append(batch.literals)
        return np.concatenate(keys), stacked(literals)

    def _condition(self, leaf: Leaf, value: bool) -> Condition:
        """That the evidence leaves it possible for the leaf to have this value."""
        if isinstance(leaf, Atom):
            return self._in(TableKind.POSSIBLE if value else TableKind.TRUE, leaf, value)
        assert isinstance(leaf, Equals), "EXIST is no table's pattern"
        kind = self.types[leaf.variables[0]]
        terms = tuple(self._term(term, kind) for term in leaf.terms)
        return Condition(self.world.pattern(TableKind.EQUAL, kind, terms), value)

    def _in(self, table: TableKind, atom: Atom, holds: bool) -> Condition:
        terms = map(self._term, atom.terms, self.world.program.predicates[atom.relation].types)
        return Condition(self.world.pattern(table, atom.relation, tuple(terms)), holds)

    def _term(self, term: Term, kind: str) -> Var | int:
        if isinstance(term, Variable):
            return self.variables[term]
        return self.world.ids[kind].get(term, NOT_IN_DOMAIN)

    def _fan_out(self, pattern: Pattern, rows: Conjunctions) -> float:
        unbound = [self._kinds[var] for var in _variables(pattern) if var not in rows.bindings]
        return self.world.num_groundings(unbound)

    def _bind(self, rows: Conjunctions, variables: list[Var]) -> Conjunctions:
        kinds = {var: self._kinds[var] for var in variables if var not in rows.bindings}
        if (total := len(rows) * self.world.num_groundings(kinds.values())) > MAX_ROWS:
            raise LimitError(f"It has {total:,.0f} groundings, over the limit of {MAX_ROWS:,}.")
        domains = [
            self.world.pattern(TableKind.DOMAIN, kind, (var,)) for var, kind in kinds.items()
        ]
        return self._join(rows, domains)

    def _join(self, rows: Conjunctions, body: list[Pattern]) -> Conjunctions:
        if not body:
            return rows
        matches = self.world.matcher.match(body, _given(rows))
        bindings = {var: ids.numpy() for var, ids in matches.bindings.items() if var != _ROW}
        return replace(replace(rows, bindings={})[matches.source.numpy()], bindings=bindings)

    def _find(self, pattern: Pattern, rows: Conjunctions) -> Ids:
        return self.world.matcher.find(pattern, _given(rows)).numpy()


def _given(rows: Conjunctions) -> dict[Var, torch.Tensor]:
    columns = rows.bindings or {_ROW: rows.source}
    return {var: torch.from_numpy(column) for var, column in columns.items()}


def _variables(pattern: Pattern) -> list[Var]:
    return list(dict.fromkeys(term for term in pattern.terms if isinstance(term, Var)))
