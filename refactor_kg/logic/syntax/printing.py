"""A formula's names and signs, in the library's spelling and in Alchemy's."""

import re
from collections.abc import Collection

from refactor_kg.facts.syntax import in_quotes, write_name
from refactor_kg.logic.syntax.terms import Term, Variable

_PLAIN_WORD = re.compile(r"(?!(?i:exists?|forall)\Z)\w+")


def mln_name(name: str) -> str:
    """A predicate's or type's name in Alchemy's spelling."""
    return name if _PLAIN_WORD.fullmatch(name) and not name[0].isdigit() else in_quotes(name)


def mln_constant(name: str) -> str:
    return name if _PLAIN_WORD.fullmatch(name) and not name[0].islower() else in_quotes(name)


def is_plain_variable(name: str) -> bool:
    """Whether Alchemy's spelling can write it without `?`."""
    return name[0].islower() and bool(_PLAIN_WORD.fullmatch(name))


class Spelling:
    conjunction, disjunction = "&", "|"

    def relation(self, name: str) -> str:
        return write_name(name)

    def argument(self, term: Term) -> str:
        return str(term) if isinstance(term, Variable) else write_name(term)

    def bare_term(self, term: Term) -> str:
        """A term outside an atom's brackets."""
        return str(term) if isinstance(term, Variable) else in_quotes(term)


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
