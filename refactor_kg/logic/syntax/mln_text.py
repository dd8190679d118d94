"""Reading and writing Alchemy's `.mln` files."""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.logic.syntax.bare_names import BareNames, marked_variables
from refactor_kg.logic.syntax.formula import CONSTRUCTORS, Exists, needs_marks
from refactor_kg.logic.syntax.parsing import (
    UNAMBIGUOUS,
    FormulaReader,
    name_of,
    read_domain,
    tokens_by_type,
)
from refactor_kg.logic.syntax.printing import mln_constant, mln_name
from refactor_kg.logic.syntax.program import HARD, Predicate, Program, WeightedFormula, typed
from refactor_kg.logic.syntax.statements import (
    STAR_IN_FORMULA,
    Statement,
    lines_without_comments,
    statements,
)

MAX_WEIGHT = 1e9


def parse_program(text: str, source: str) -> Program:
    predicates: dict[str, Predicate] = {}
    domains: dict[str, tuple[str, ...]] = {}
    formulas: list[tuple[Statement, Any]] = []
    for statement in statements(lines_without_comments(text, source), source):
        tree = statement.parse("mln_statement")
        children: list[Any] = tree.children
        kind = getattr(children[0], "data", None) if len(children) == 1 else None
        if kind == "domain":
            name, constants = read_domain(children[0], statement)
            domains[name] = tuple(dict.fromkeys([*domains.get(name, ()), *constants]))
        elif "STAR" in tokens_by_type(children):
            if not _declare(children[1], statement, predicates, closed=True):
                raise statement.error(STAR_IN_FORMULA)
        elif kind != "atom" or not _declare(children[0], statement, predicates):
            formulas.append((statement, tree))
    weighted = _read_formulas(formulas, predicates, domains)
    if not predicates:
        raise InputError(f"{source} declares no predicate, such as Friends(person, person).")
    return Program(predicates, weighted, domains)


def write_program(program: Program) -> str:
    domains = [
        f"{mln_name(kind)} = {{{', '.join(map(mln_constant, constants))}}}"
        for kind, constants in program.domains.items()
    ]
    declarations = [_declaration(*item) for item in program.predicates.items()]
    declared = set(chain.from_iterable(program.domains.values()))
    marks = needs_marks((weighted.formula for weighted in program.formulas), declared)
    sections = domains, declarations, [weighted.written(marks) for weighted in program.formulas]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _declaration(name: str, predicate: Predicate) -> str:
    types = (mln_name(t) + "!" * (i in predicate.exclusive) for i, t in enumerate(predicate.types))
    return f"{'*' * predicate.closed}{mln_name(name)}({', '.join(types)})"


def _declare(
    atom: Any, statement: Statement, predicates: dict[str, Predicate], closed: bool = False
) -> bool:
    """Whether a lone atom is a declaration. After one, it is a formula without a weight."""
    name, *arguments = atom.children
    name = name_of(name, statement)
    if any(token.type in ("PLUS", "VARIABLE") for token in arguments):
        return False
    types: list[str] = []
    exclusive = []
    for token in arguments:
        if token.type == "NOT":
            exclusive.append(len(types) - 1)
        else:
            types.append(name_of(token, statement))
    predicate = Predicate(tuple(types), tuple(exclusive), closed)
    if predicates.setdefault(name, predicate) == predicate:
        return True
    known_types = {kind for known in predicates.values() for kind in known.types}
    if exclusive or known_types.issuperset(types):
        hint = "" if exclusive or types[0][0].islower() else "; facts belong in a .db file"
        raise statement.error(f"{quote(name)} is declared twice, in different ways{hint}")
    return False


def _read_formulas(
    formulas: list[tuple[Statement, Any]],
    predicates: dict[str, Predicate],
    domains: dict[str, tuple[str, ...]],
) -> tuple[WeightedFormula, ...]:
    marked = [marked_variables(tree) for _, tree in formulas]
    in_file, declared = set[str]().union(*marked), set[str]().union(*domains.values())
    constants = {kind: set(names) for kind, names in domains.items()}
    return tuple(
        _weighted(
            statement, tree.children, BareNames(here, in_file, declared), predicates, constants
        )
        for (statement, tree), here in zip(formulas, marked, strict=True)
    )


def _weighted(
    statement: Statement,
    children: list[Any],
    bare: BareNames,
    predicates: dict[str, Predicate],
    constants: Mapping[str, Collection[str]],
) -> WeightedFormula:
    tokens = tokens_by_type(children)
    weight = HARD if "PERIOD" in tokens else None
    if "WEIGHT" in tokens:
        if weight == HARD:
            problem = "a formula has a weight or a final period (hard), but not both"
            raise statement.error(problem, tokens["PERIOD"])
        if abs(weight := float(tokens["WEIGHT"])) > MAX_WEIGHT:
            raise statement.error(f"a weight is at most {MAX_WEIGHT:g}; a final period means hard")
    reader = FormulaReader(statement, CONSTRUCTORS, bare)
    formula = reader.read(children["WEIGHT" in tokens])
    try:
        _, types = typed(formula, predicates)
    except InputError as error:
        raise statement.error(str(error)) from None
    bound = {v for part in formula.walk() if isinstance(part, Exists) for v in part.bound}
    if bound.intersection(reader.per_constant):
        raise statement.error("a variable of EXIST can't be a + variable")
    for variable in formula.variables:
        kind = types[variable]
        is_bare = variable in reader.bare_variables and variable not in reader.per_constant
        if is_bare and variable.name in constants.get(kind, ()):
            problem = (
                f"{quote(variable.name)} is ambiguous, because {quote(kind)} has this constant"
            )
            raise statement.error(f"{problem}; {UNAMBIGUOUS}")
    per_constant = tuple(v for v in formula.variables if v in reader.per_constant)
    return WeightedFormula(formula, weight, per_constant)
