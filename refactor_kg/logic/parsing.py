"""From the grammar's trees to formulas and domains."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from refactor_kg.data.fact import MAX_ARITY
from refactor_kg.data.names import clean, quote
from refactor_kg.data.syntax import parse, read_name
from refactor_kg.errors import InputError
from refactor_kg.logic.formula import (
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
from refactor_kg.logic.statements import Statement

MAX_DEPTH = 64
MAX_RANGE = 1_000_000

_CONNECTIVES: dict[str, Callable[..., Formula]] = {
    "equivalence": Iff,
    "implication": Implies,
    "disjunction": Or,
    "conjunction": And,
}


def parse_formula(text: str, mln: bool) -> Formula:
    if not isinstance(text, str):
        raise InputError(f"Expected a formula's text, not {quote(text)}.")
    statement = Statement(text, "The formula", 1)
    reader = FormulaReader(statement, mln)
    formula = reader.read(statement.parse("mln_formula" if mln else "formula").children[0])
    if reader.per_constant:
        raise statement.error("a + variable belongs in a Markov logic network, beside a weight")
    return formula


def parse_query(text: str) -> Formula:
    """A formula in the library's spelling, with advice that suits a query if it can't be read."""
    if not isinstance(text, str):
        raise InputError(f"Expected a query's text, not {quote(text)}.")
    tree = parse(text, "query")
    return FormulaReader(Statement(text, "The query", 1), mln=False).read(tree.children[0])


def name_of(token: Any, statement: Statement) -> str:
    if not (name := clean(read_name(token))):
        raise statement.error("a name can't be empty", token)
    return name


def tokens_by_type(children: list[Any]) -> dict[str, Any]:
    """The weight and the marks around a statement's formula."""
    return {child.type: child for child in children if hasattr(child, "type")}


class FormulaReader:
    """Reads one formula, and notes its `+` variables."""

    def __init__(self, statement: Statement, mln: bool) -> None:
        self.statement, self.mln = statement, mln
        self.per_constant: list[Variable] = []

    def read(self, tree: Any, depth: int = 0) -> Formula:
        if depth > MAX_DEPTH:
            raise self.statement.error(f"a formula can be nested at most {MAX_DEPTH} deep")
        first, *rest = tree.children
        match tree.data:
            case "atom":
                return self._atom(first, rest)
            case "equality":
                equals = Equals(self._term(first), self._term(rest[1]))
                return equals if rest[0].type == "EQUAL" else Not(equals)
            case "negation":
                return Not(self.read(rest[0], depth + 1))
            case "exists":
                bound = tuple(dict.fromkeys(map(self._variable, first.children)))
                return Exists(bound, self.read(rest[0], depth + 1))
        return _CONNECTIVES[tree.data](*(self.read(part, depth + 1) for part in tree.children))

    def _atom(self, relation: Any, arguments: list[Any]) -> Atom:
        terms = []
        for place, token in enumerate(arguments):
            if token.type == "NOT":
                raise self.statement.error("! follows an argument only in a declaration", token)
            if token.type == "PLUS":
                self.per_constant.append(self._variable(arguments[place + 1]))
            else:
                terms.append(self._term(token))
        if len(terms) > MAX_ARITY:
            raise self.statement.error(f"an atom has at most {MAX_ARITY} arguments", relation)
        return Atom(name_of(relation, self.statement), *terms)

    def _term(self, token: Any) -> Term:
        is_bare_variable = self.mln and token.type == "WORD" and token[0].islower()
        if token.type != "VARIABLE" and not is_bare_variable:
            return name_of(token, self.statement)
        try:
            return Variable(token.removeprefix("?"))
        except InputError:
            problem = f"{quote(str(token))} can't be a variable; a constant like it needs quotes"
            raise self.statement.error(problem, token) from None

    def _variable(self, token: Any) -> Variable:
        if not isinstance(term := self._term(token), Variable):
            raise self.statement.error(f"expected a variable but found {quote(term)}", token)
        return term


def read_domain(tree: Any, statement: Statement) -> tuple[str, list[str]]:
    """The type and the constants of `person = {Anna, Bob}` or `day = {1, ..., 7}`."""
    name, _, *tokens = tree.children
    constants: list[str] = []
    for place, token in enumerate(tokens):
        if token.type != "ELLIPSIS":
            constants.append(name_of(token, statement))
            continue
        ends = tokens[place - 1 : place + 2 : 2] if place else []
        if len(ends) != 2 or not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", end) for end in ends):
            raise statement.error("expected a whole number on each side of '...'", token)
        low, high = map(int, ends)
        if not 0 <= high - low <= MAX_RANGE - len(constants):
            raise statement.error(f"a range rises, over at most {MAX_RANGE:,} numbers", token)
        constants.extend(map(str, range(low + 1, high)))
    return name_of(name, statement), constants
