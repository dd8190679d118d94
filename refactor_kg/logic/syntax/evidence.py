"""What is known about one world, by name."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product

import torch

from refactor_kg.errors import InputError, warn
from refactor_kg.facts import Fact
from refactor_kg.facts.names import quote_some
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.syntax.program import Predicate, Program, misfit

UNSTATED = math.nan  # `?Smokes(Anna)`: unknown, although its predicate may be closed.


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
    graph: KnowledgeGraph | None = None  # If it came from one, for its labels.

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


def graph_evidence(graph: KnowledgeGraph, program: Program) -> Evidence:
    """Every fact is true. Entities without facts join the domain if there is only one."""
    evidence, table = Evidence("The evidence", graph=graph), graph.table
    ignored = [name for name in graph.relations if name not in program.predicates]
    if ignored and len(ignored) == len(graph.relations):
        raise InputError(f"None of the graph's relations is declared: {quote_some(ignored)}.")
    if ignored:
        warn(f"Ignoring undeclared relations: {quote_some(ignored)}.")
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
        warn(message)
    return evidence
