"""From the grammar's trees to formulas and domains."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.names import clean, quote
from refactor_kg.facts.syntax import parse, read_name
from refactor_kg.logic.syntax.bare_names import BareNames, marked_variables
from refactor_kg.logic.syntax.statements import Statement
from refactor_kg.logic.syntax.terms import Term, Variable

MAX_DEPTH = 64
MAX_RANGE = 1_000_000
UNAMBIGUOUS = "write every variable with a ?, and this name in double quotes if it is a constant"

type Constructors[Built] = Mapping[str, Callable[..., Built]]  # One for each rule of the grammar.


def read_formula[Built](text: str, constructors: Constructors[Built], mln: bool) -> Built:
    if not isinstance(text, str):
        raise InputError(f"Expected a formula's text, not {quote(text)}.")
    statement = Statement(text, "The formula", 1)
    tree = statement.parse("mln_formula" if mln else "formula").children[0]
    marked = marked_variables(tree)
    reader = FormulaReader(statement, constructors, BareNames(marked, marked) if mln else None)
    formula = reader.read(tree)
    if reader.per_constant:
        raise statement.error("a + variable belongs in a Markov logic network, beside a weight")
    return formula


def read_query[Built](text: str, constructors: Constructors[Built]) -> Built:
    if not isinstance(text, str):
        raise InputError(f"Expected a query's text, not {quote(text)}.")
    tree = parse(text, "query").children[0]
    return FormulaReader(Statement(text, "The query", 1), constructors).read(tree)


def name_of(token: Any, statement: Statement) -> str:
    if not (name := clean(read_name(token))):
        raise statement.error("a name can't be empty", token)
    return name


def tokens_by_type(children: list[Any]) -> dict[str, Any]:
    """The weight and the marks around a statement's formula."""
    return {child.type: child for child in children if hasattr(child, "type")}


class FormulaReader[Built]:
    """Reads one formula, and notes its `+` variables. Without `bare`, bare names are constants."""

    def __init__(
        self, statement: Statement, constructors: Constructors[Built], bare: BareNames | None = None
    ) -> None:
        self.statement, self.constructors, self.bare = statement, constructors, bare
        self.per_constant: list[Variable] = []
        self.bare_variables: set[Variable] = set()

    def read(self, tree: Any, depth: int = 0) -> Built:
        if depth > MAX_DEPTH:
            raise self.statement.error(f"a formula can be nested at most {MAX_DEPTH} deep")
        first, *rest = tree.children
        build = self.constructors[tree.data]
        match tree.data:
            case "atom":
                terms = self._arguments(first, rest)
                return build(name_of(first, self.statement), *terms)
            case "equality":
                equals = build(self._term(first), self._term(rest[1]))
                return equals if rest[0].type == "EQUAL" else self.constructors["negation"](equals)
            case "negation":
                return build(self.read(rest[0], depth + 1))
            case "exists":
                bound = tuple(dict.fromkeys(map(self._variable, first.children)))
                return build(bound, self.read(rest[0], depth + 1))
        return build(*(self.read(part, depth + 1) for part in tree.children))

    def _arguments(self, relation: Any, arguments: list[Any]) -> list[Term]:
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
        return terms

    def _term(self, token: Any) -> Term:
        if token.type != "VARIABLE" and not self._is_bare_variable(token):
            return name_of(token, self.statement)
        try:
            variable = Variable(token.removeprefix("?"))
        except InputError:
            problem = f"{quote(str(token))} can't be a variable; a constant like it needs quotes"
            raise self.statement.error(problem, token) from None
        if token.type == "WORD":
            self.bare_variables.add(variable)
        return variable

    def _is_bare_variable(self, token: Any) -> bool:
        if self.bare is None or token.type != "WORD" or not token[0].islower():
            return False
        if self.bare.is_ambiguous(str(token)):
            problem = f"{quote(str(token))} is ambiguous, because other variables have a ?"
            raise self.statement.error(f"{problem}; {UNAMBIGUOUS}", token)
        return self.bare.are_variables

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
