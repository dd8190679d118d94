"""Evidence from the text of an Alchemy `.db` file."""

import re
from typing import Any

from refactor_kg.errors import warn
from refactor_kg.logic.syntax.evidence import UNSTATED, Evidence
from refactor_kg.logic.syntax.parsing import name_of, read_domain, tokens_by_type
from refactor_kg.logic.syntax.program import Program, misfit
from refactor_kg.logic.syntax.statements import Statement, lines_without_comments, statements
from refactor_kg.terminal import printable

# Nearly every line is like this, and the grammar takes 50 times as long over it.
_PLAIN_ATOM = re.compile(r"\s*(!?)([A-Za-z]\w*)\(\s*(\w+(?:\s*,\s*\w+)*)\s*\)\s*", re.ASCII)


def parse_evidence(text: str, source: str, program: Program) -> Evidence:
    evidence, lines = Evidence(source), lines_without_comments(text, source)
    arities = {name: len(predicate.types) for name, predicate in program.predicates.items()}
    for number, line in enumerate(lines):
        if plain := _PLAIN_ATOM.fullmatch(line):
            negation, predicate, arguments = plain.groups()
            names = arguments.replace(",", " ").split()
            if arities.get(predicate) == len(names):
                evidence.add(predicate, names, 0.0 if negation else 1.0, number + 1)
                lines[number] = ""
    for statement in statements(lines, source):
        _add_statement(evidence, statement, program)
    if not evidence.atoms and not evidence.domains:
        warn(f"{printable(source)} holds no evidence.")
    return evidence


def _add_statement(evidence: Evidence, statement: Statement, program: Program) -> None:
    children: list[Any] = statement.parse("db_statement").children
    marks = tokens_by_type(children)
    tree = next(child for child in children if not isinstance(child, str))
    if tree.data == "domain":
        kind, constants = read_domain(tree, statement)
        if not any(kind in predicate.types for predicate in program.predicates.values()):
            raise statement.error("no predicate has an argument of this type")
        evidence.domains[kind] += constants
        return
    for token in tree.children:
        if token.type not in ("WORD", "QUOTED"):
            raise statement.error("evidence holds only constants", token)
    predicate, *names = (name_of(token, statement) for token in tree.children)
    if problem := misfit(predicate, len(names), program.predicates):
        raise statement.error(problem, tree.children[0])
    probability = float(marks.get("WEIGHT", 1))
    if not 0 <= probability <= 1:
        raise statement.error("soft evidence is a probability, from 0 to 1")
    if 0 < probability < 1 and program.predicates[predicate].exclusive:
        raise statement.error("soft evidence isn't supported for a predicate with a ! argument")
    if "NOT" in marks:
        probability = 1 - probability
    evidence.add(
        predicate, names, UNSTATED if "OPEN_SLOT" in marks else probability, statement.line
    )
