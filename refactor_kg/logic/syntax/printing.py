"""Formulas as text, in the library's spelling and in Alchemy's."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from refactor_kg.facts.syntax import in_quotes, write_name
from refactor_kg.logic.syntax.formula import (
    And,
    Atom,
    Equals,
    Exists,
    Formula,
    Iff,
    Implies,
    Not,
    Or,
    Term,
    Variable,
)

_TIGHTNESS = {Exists: 0, Iff: 1, Implies: 1, Or: 2, And: 3, Equals: 4, Not: 5, Atom: 6}
_PLAIN_WORD = re.compile(r"(?!(?i:exists?|forall)\Z)\w+")


def mln_name(name: str) -> str:
    """A predicate's or type's name in Alchemy's spelling."""
    return name if _PLAIN_WORD.fullmatch(name) and not name[0].isdigit() else in_quotes(name)


def mln_constant(name: str) -> str:
    return name if _PLAIN_WORD.fullmatch(name) and not name[0].islower() else in_quotes(name)


def is_plain_variable(name: str) -> bool:
    """Whether Alchemy's spelling can write it without `?`."""
    return name[0].islower() and bool(_PLAIN_WORD.fullmatch(name))


def needs_marks(formulas: Iterable[Formula], constants: Collection[str] = ()) -> bool:
    """Whether some variable needs a `?`. Then all do, because bare names become constants."""
    parts = (part for formula in formulas for part in formula.walk())
    names = {
        variable.name
        for part in parts
        for variable in (part.bound if isinstance(part, Exists) else part.variables)
    }
    return any(name in constants or not is_plain_variable(name) for name in names)


class Spelling:
    conjunction, disjunction = "&", "|"

    def relation(self, name: str) -> str:
        return write_name(name)

    def argument(self, term: Term) -> str:
        return str(term) if isinstance(term, Variable) else write_name(term)

    def bare_term(self, term: Term) -> str:
        """A term outside an atom's brackets."""
        return str(term) if isinstance(term, Variable) else in_quotes(term)

    def write(self, formula: Formula) -> str:
        match formula:
            case Atom(relation, terms):
                return f"{self.relation(relation)}({', '.join(map(self.argument, terms))})"
            case Equals(terms):
                return " = ".join(map(self.bare_term, terms))
            case Not(operand):
                return f"!{self._inside(formula, operand)}"
            case Exists(bound, operand):
                return f"EXIST {', '.join(map(self.bare_term, bound))} ({self.write(operand)})"
        signs = {And: self.conjunction, Or: self.disjunction, Implies: "=>", Iff: "<=>"}
        parts = (self._inside(formula, part) for part in formula.parts)
        return f" {signs[type(formula)]} ".join(parts)

    def _inside(self, outer: Formula, part: Formula) -> str:
        is_tighter = _TIGHTNESS[type(part)] > _TIGHTNESS[type(outer)]
        return self.write(part) if is_tighter else f"({self.write(part)})"


class MlnSpelling(Spelling):
    conjunction, disjunction = "^", "v"

    def __init__(self, marks: bool, per_constant: Collection[Variable] = ()) -> None:
        self.marks, self.per_constant = marks, per_constant

    def relation(self, name: str) -> str:
        return mln_name(name)

    def argument(self, term: Term) -> str:
        return "+" * (term in self.per_constant) + self.bare_term(term)

    def bare_term(self, term: Term) -> str:
        if not isinstance(term, Variable):
            return mln_constant(term)
        return str(term) if self.marks else term.name
