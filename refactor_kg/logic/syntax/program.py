"""A Markov logic network before grounding: typed predicates, domains and weighted formulas."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import count, product

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts.names import quote
from refactor_kg.logic.syntax.formula import Equals, Exists, Formula, needs_marks
from refactor_kg.logic.syntax.printing import MlnSpelling
from refactor_kg.logic.syntax.terms import Variable

HARD = math.inf
MAX_FORMULAS = 100_000


@dataclass(frozen=True)
class Predicate:
    types: tuple[str, ...]
    exclusive: tuple[int, ...] = ()  # The `!` positions: one value for each choice of the others.
    closed: bool = False  # Declared with `*`: its unstated atoms are always false.

    @property
    def keys(self) -> list[int]:
        return [position for position in range(len(self.types)) if position not in self.exclusive]


@dataclass(frozen=True)
class WeightedFormula:
    formula: Formula
    weight: float | None  # `HARD`, or None while it is still to be learned.
    per_constant: tuple[Variable, ...] = ()  # The `+` variables.

    def __str__(self) -> str:
        return self.written(needs_marks([self.formula]))

    def written(self, marks: bool) -> str:
        """As a line of an `.mln` file; `marks` puts `?` before the variables."""
        text = self.formula.spelled(MlnSpelling(marks, self.per_constant))
        if self.weight is None:
            return text
        return f"{text}." if self.weight == HARD else f"{float(self.weight)!r} {text}"


@dataclass(frozen=True)
class Program:
    predicates: Mapping[str, Predicate]
    formulas: tuple[WeightedFormula, ...]
    domains: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def predicate(self, name: str) -> Predicate:
        if name not in self.predicates:
            raise UnknownNameError(f"The predicate {undeclared(name, self.predicates)}.")
        return self.predicates[name]

    def constants(self) -> dict[str, list[str]]:
        """By type, those that are declared or that a formula names."""
        kinds = (kind for predicate in self.predicates.values() for kind in predicate.types)
        known: dict[str, list[str]] = {kind: [] for kind in kinds}
        known |= {kind: list(names) for kind, names in self.domains.items()}
        for weighted in self.formulas:
            for atom in weighted.formula.atoms:
                types = self.predicates[atom.relation].types
                for term, kind in zip(atom.terms, types, strict=True):
                    if isinstance(term, str):
                        known[kind].append(term)
        return known

    def class_types(self) -> list[str]:
        """The types whose constants are classes: only in `!` arguments, and named by a formula."""
        named = {kind for kind, names in replace(self, domains={}).constants().items() if names}
        for weighted in self.formulas:
            if weighted.per_constant:
                _, types = typed(weighted.formula, self.predicates)
                named.update(types[variable] for variable in weighted.per_constant)
        return sorted(named - {p.types[i] for p in self.predicates.values() for i in p.keys})

    def with_constants(self, more: Mapping[str, Sequence[str]]) -> Program:
        domains = {
            kind: tuple(dict.fromkeys([*self.domains.get(kind, ()), *names]))
            for kind, names in more.items()
            if names
        }
        return replace(self, domains={**self.domains, **domains})

    def expanded(self, domains: Mapping[str, Sequence[str]]) -> tuple[Program, list[int]]:
        """With a formula of its own for each choice of constants for the `+` variables.

        Also returns, for each of those, the place of the formula that it came from.
        """
        formulas: list[WeightedFormula] = []
        origin: list[int] = []
        for place, weighted in enumerate(self.formulas):
            _, types = typed(weighted.formula, self.predicates)
            choices = [domains[types[variable]] for variable in weighted.per_constant]
            size = math.prod(map(len, choices))
            if not choices or not size or weighted.weight == HARD:
                formulas.append(weighted)
                origin.append(place)
                continue
            if len(formulas) + size > MAX_FORMULAS:
                raise InputError(
                    f"The + variables of {quote(str(weighted))} stand for {size:,} formulas, and a "
                    f"network has at most {MAX_FORMULAS:,}. Use + on fewer variables."
                )
            for constants in product(*choices):
                values = dict(zip(weighted.per_constant, constants, strict=True))
                formulas.append(
                    WeightedFormula(weighted.formula.substitute(values), weighted.weight)
                )
            origin += [place] * size
        return replace(self, formulas=tuple(formulas)), origin


def undeclared(name: str, declared: Iterable[str]) -> str:
    by_folded = {other.casefold(): other for other in declared}
    near = get_close_matches(name.casefold()[:200], by_folded, n=1)
    hint = f"; the nearest name is {quote(by_folded[near[0]])}" if near else ""
    return f"{quote(name)} isn't declared{hint}"


def misfit(name: str, arity: int, predicates: Mapping[str, Predicate]) -> str | None:
    """Why an atom doesn't suit the declarations, if it doesn't."""
    if name not in predicates:
        return f"the predicate {undeclared(name, predicates)}"
    if arity != (declared := len(predicates[name].types)):
        return f"{quote(name)} is declared with {declared} argument(s), but has {arity} here"
    return None


def typed(
    formula: Formula, predicates: Mapping[str, Predicate]
) -> tuple[Formula, dict[Variable, str]]:
    """The formula with a name of its own for each bound variable, and all variables' types."""
    names = {variable.name for part in formula.walk() for variable in part.variables}
    fresh = (number for number in count(1) if not any(n.endswith(f"_{number}") for n in names))
    formula = _renamed(formula, set(formula.variables), fresh)
    types: dict[Variable, str] = {}
    for atom in formula.atoms:
        if problem := misfit(atom.relation, len(atom.terms), predicates):
            raise InputError(problem)
        for term, kind in zip(atom.terms, predicates[atom.relation].types, strict=True):
            if isinstance(term, Variable):
                _assign(types, term, kind)
    equalities = [part.variables for part in formula.walk() if isinstance(part, Equals)]
    for variables in equalities * len(equalities):  # A type can travel along a chain of them.
        for kind in [types[variable] for variable in variables if variable in types]:
            for variable in variables:
                _assign(types, variable, kind)
    for part in formula.walk():
        for variable in part.bound if isinstance(part, Exists) else part.variables:
            if variable not in types:
                raise InputError(f"the variable {variable.name} is in no atom, so it has no type")
    return formula, types


def _assign(types: dict[Variable, str], variable: Variable, kind: str) -> None:
    if types.setdefault(variable, kind) != kind:
        raise InputError(
            f"the variable {variable.name} is used both as a {quote(types[variable])} and as a "
            f"{quote(kind)}"
        )


def _renamed(formula: Formula, taken: set[Variable], fresh: Iterator[int]) -> Formula:
    if isinstance(formula, Exists):
        new = {
            v: Variable(v.name.rstrip("'") + f"_{next(fresh)}") for v in formula.bound if v in taken
        }
        formula = Exists(
            tuple(new.get(v, v) for v in formula.bound), formula.operand.substitute(new)
        )
        taken.update(formula.bound)
    return formula.with_parts(*(_renamed(part, taken, fresh) for part in formula.parts))
