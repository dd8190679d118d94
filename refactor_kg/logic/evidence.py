"""What is known about one world, by name: from a `.db` file or a knowledge graph."""

from __future__ import annotations

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import torch

from refactor_kg.data import Fact, KnowledgeGraph
from refactor_kg.data.names import quote_some
from refactor_kg.errors import InputError
from refactor_kg.logic.parsing import name_of, read_domain, tokens_by_type
from refactor_kg.logic.program import Predicate, Program, misfit
from refactor_kg.logic.statements import Statement, lines_without_comments, statements

UNSTATED = math.nan  # `?Smokes(Anna)`: unknown, although its predicate may be closed.

# Nearly every line is like this, and the grammar takes 50 times as long over it.
_PLAIN_ATOM = re.compile(r"\s*(!?)([A-Za-z]\w*)\(\s*(\w+(?:\s*,\s*\w+)*)\s*\)\s*", re.ASCII)


@dataclass
class StatedAtoms:
    """One predicate's atoms. Later entries must agree with earlier ones."""

    names: list[str] = field(default_factory=list)  # [atoms × arity]
    probability: list[float] = field(default_factory=list)
    line: list[int] = field(default_factory=list)


@dataclass
class Evidence:
    source: str
    atoms: dict[str, StatedAtoms] = field(default_factory=lambda: defaultdict(StatedAtoms))
    domains: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, predicate: str, names: list[str], probability: float, line: int = 0) -> None:
        stated = self.atoms[predicate]
        stated.names += names
        stated.probability.append(probability)
        stated.line.append(line)

    def value_of(self, fact: Fact, predicate: Predicate, closed: bool) -> float:
        """As stated, or false if another value of its exactly-one argument is stated true."""
        probability = self.atoms[fact.relation].probability
        own = self._like(fact, range(len(fact.entities)))
        value = probability[own[0]] if own else 0.0 if closed else UNSTATED
        is_taken = any(probability[atom] == 1 for atom in self._like(fact, predicate.keys))
        return 0.0 if is_taken and math.isnan(value) else value

    def withdraw(self, fact: Fact, predicate: Predicate, domains: Mapping[str, list[str]]) -> None:
        """Make the fact unknown, along with the other values of its exactly-one arguments."""
        for atom in self._like(fact, predicate.keys):
            self.atoms[fact.relation].probability[atom] = UNSTATED
        choices = [[str(entity)] for entity in fact.entities]
        for position in predicate.exclusive:
            choices[position] = domains[predicate.types[position]]
        for names in product(*choices):
            self.add(fact.relation, list(names), UNSTATED)

    def _like(self, fact: Fact, positions: Iterable[int]) -> list[int]:
        stated, arity = self.atoms[fact.relation], len(fact.entities)
        atoms = list(range(len(stated.probability)))
        for i in positions:
            atoms = [atom for atom in atoms if stated.names[atom * arity + i] == fact.entities[i]]
        return atoms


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
        warnings.warn(f"{source} holds no evidence.", stacklevel=4)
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


def graph_evidence(graph: KnowledgeGraph, program: Program) -> Evidence:
    """Every fact is true. Entities without facts join the domain if there is only one."""
    evidence, table = Evidence("The evidence"), graph.table
    ignored = [name for name in graph.relations if name not in program.predicates]
    if ignored and len(ignored) == len(graph.relations):
        raise InputError(f"None of the graph's relations is declared: {quote_some(ignored)}.")
    if ignored:
        warnings.warn(f"Ignoring undeclared relations: {quote_some(ignored)}.", stacklevel=4)
    for relation, name in enumerate(graph.relations):
        if name in program.predicates:
            if problem := misfit(name, int(graph.arity[relation]), program.predicates):
                raise InputError(f"In the graph, {problem}.")
            facts = table[table.relation == relation]
            names = graph.entities.names(facts.member)
            evidence.atoms[name] = StatedAtoms(names, [1.0] * len(facts), [0] * len(facts))
    degree = torch.bincount(table.member, minlength=len(graph.entities))
    isolated = graph.entities.names((degree == 0).nonzero().flatten())
    types = {kind for predicate in program.predicates.values() for kind in predicate.types}
    if len(types) == 1:
        evidence.domains[types.pop()] = isolated
    elif isolated:
        message = f"Entities without facts have no type; list {quote_some(isolated)} in a domain."
        warnings.warn(message, stacklevel=4)
    return evidence
