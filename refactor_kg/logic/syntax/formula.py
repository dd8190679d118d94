"""First-order formulas over named relations. They are immutable and hashable."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from refactor_kg.errors import InputError
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.names import as_name, quote


@dataclass(frozen=True, slots=True)
class Variable:
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+'*", self.name):
            raise InputError(
                f"A variable's name has only letters, digits and _: {quote(self.name)}."
            )

    def __str__(self) -> str:
        return f"?{self.name}"


Term: TypeAlias = Variable | str  # Text is a constant.


def _as_term(term: Term) -> Term:
    return term if isinstance(term, Variable) else as_name(term)


class Formula:
    """The base of all formulas. `Formula.parse(str(formula)) == formula` for any names.

    Examples:
        >>> rule = Formula.parse("works_at(?x, ?y) & located_in(?y, ?z) => lives_in(?x, ?z)")
        >>> rule.to_mln()
        'works_at(x, y) ^ located_in(y, z) => lives_in(x, z)'
    """

    __slots__ = ()

    @staticmethod
    def parse(text: str) -> Formula:
        """From the library's spelling, where `?x` is a variable and a bare name a constant."""
        from refactor_kg.logic.syntax.parsing import parse_formula

        return parse_formula(text, mln=False)

    @staticmethod
    def parse_mln(text: str) -> Formula:
        """From Alchemy's spelling, where a lower-case name is a variable unless others have `?`."""
        from refactor_kg.logic.syntax.parsing import parse_formula

        return parse_formula(text, mln=True)

    def __str__(self) -> str:
        from refactor_kg.logic.syntax.printing import Spelling

        return Spelling().write(self)

    def to_mln(self) -> str:
        from refactor_kg.logic.syntax.printing import MlnSpelling, needs_marks

        return MlnSpelling(needs_marks([self])).write(self)

    @property
    def parts(self) -> tuple[Formula, ...]:
        """The formulas directly inside this one."""
        return ()

    def with_parts(self, *parts: Formula) -> Formula:
        return type(self)(*parts)

    def walk(self) -> Iterator[Formula]:
        """This formula and all those inside it, from left to right."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(part for part in self.walk() if isinstance(part, Atom))

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The free variables, in order of appearance."""
        return tuple(dict.fromkeys(v for part in self.parts for v in part.variables))

    def substitute(self, values: Mapping[Variable, Term]) -> Formula:
        """With these free variables replaced by constants, or by variables new to the formula."""
        return self.with_parts(*(part.substitute(values) for part in self.parts))


def _variables(terms: tuple[Term, ...]) -> tuple[Variable, ...]:
    return tuple(dict.fromkeys(term for term in terms if isinstance(term, Variable)))


def _substituted(terms: tuple[Term, ...], values: Mapping[Variable, Term]) -> tuple[Term, ...]:
    return tuple(values.get(term, term) if isinstance(term, Variable) else term for term in terms)


@dataclass(frozen=True, slots=True, init=False)
class Atom(Formula):
    relation: str
    terms: tuple[Term, ...]

    def __init__(self, relation: str, *terms: Term) -> None:
        if not 1 <= len(terms) <= MAX_ARITY:
            raise InputError(f"An atom has 1 to {MAX_ARITY} arguments, unlike {quote(relation)}.")
        object.__setattr__(self, "relation", as_name(relation))
        object.__setattr__(self, "terms", tuple(map(_as_term, terms)))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return _variables(self.terms)

    def substitute(self, values: Mapping[Variable, Term]) -> Atom:
        return Atom(self.relation, *_substituted(self.terms, values))


@dataclass(frozen=True, slots=True, init=False)
class Equals(Formula):
    terms: tuple[Term, Term]

    def __init__(self, left: Term, right: Term) -> None:
        object.__setattr__(self, "terms", (_as_term(left), _as_term(right)))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return _variables(self.terms)

    def substitute(self, values: Mapping[Variable, Term]) -> Equals:
        return Equals(*_substituted(self.terms, values))


@dataclass(frozen=True, slots=True)
class Not(Formula):
    operand: Formula

    @property
    def parts(self) -> tuple[Formula, ...]:
        return (self.operand,)


@dataclass(frozen=True, slots=True, init=False)
class Junction(Formula):
    operands: tuple[Formula, ...]

    def __init__(self, *operands: Formula) -> None:
        if len(operands) < 2:
            raise InputError(f"{type(self).__name__} needs two formulas or more.")
        object.__setattr__(self, "operands", operands)

    @classmethod
    def of(cls, *operands: Formula) -> Formula:
        """Like the constructor, but a single formula stands for itself."""
        return operands[0] if len(operands) == 1 else cls(*operands)

    @property
    def parts(self) -> tuple[Formula, ...]:
        return self.operands


class And(Junction):
    __slots__ = ()


class Or(Junction):
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Implies(Formula):
    body: Formula
    head: Formula

    @property
    def parts(self) -> tuple[Formula, ...]:
        return self.body, self.head


@dataclass(frozen=True, slots=True)
class Iff(Formula):
    left: Formula
    right: Formula

    @property
    def parts(self) -> tuple[Formula, ...]:
        return self.left, self.right


@dataclass(frozen=True, slots=True)
class Exists(Formula):
    bound: tuple[Variable, ...]
    operand: Formula

    @property
    def parts(self) -> tuple[Formula, ...]:
        return (self.operand,)

    def with_parts(self, *parts: Formula) -> Formula:
        return Exists(self.bound, *parts)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(v for v in self.operand.variables if v not in self.bound)

    def substitute(self, values: Mapping[Variable, Term]) -> Formula:
        free = {variable: term for variable, term in values.items() if variable not in self.bound}
        return Exists(self.bound, self.operand.substitute(free))
