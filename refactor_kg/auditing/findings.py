"""What a check finds odd about some facts, and the choice of one reason for each fact."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refactor_kg.data import KnowledgeGraph
from refactor_kg.data.arrays import Ids
from refactor_kg.data.fact_table import offsets
from refactor_kg.data.syntax import write_name

NOTHING_ODD = "no single check fails"


class Findings(NamedTuple):
    fact: Ids
    oddness: NDArray[np.floating]  # Only a finding above 0 is worth telling.
    columns: list[NDArray[Any]]  # What `text` takes, for each finding.
    text: Callable[..., str]
    is_absence: bool = False  # Whether it is about facts that the graph lacks.


def oddness(alike: Ids, total: Ids, weight: float = 1.0) -> NDArray[np.floating]:
    """When `alike` of `total` do as this one does. `weight` favours the more specific checks."""
    return np.where(2 * alike < total, np.log(weight * total.clip(1) / alike.clip(1)), 0)


def greatest_oddness(findings: list[Findings], num_facts: int) -> NDArray[np.float64]:
    most = np.zeros(num_facts)
    for found in findings:
        np.maximum.at(most, found.fact, found.oddness)
    return most


def oddest_reasons(findings: list[Findings], num_facts: int) -> list[str]:
    """For each fact, the text of its oddest finding."""
    most, reasons = greatest_oddness(findings, num_facts), [NOTHING_ODD] * num_facts
    for fact, odd, columns, text, _ in reversed(findings):
        chosen = np.flatnonzero((odd == most[fact]) & (odd > 0))
        for index, *values in zip(*(ids[chosen].tolist() for ids in (fact, *columns)), strict=True):
            reasons[index] = text(*values)
    return reasons


class Words:
    """A graph's names, written as in a fact's text."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self.facts, self._entities = graph.facts(), graph.entities
        self.relations = [write_name(name) for name in graph.relations]
        self._arity, self._first_role = graph.arity.tolist(), offsets(graph.arity).tolist()
        self._role_relation = np.arange(len(self._arity)).repeat(self._arity).tolist()

    def entity(self, entity: int) -> str:
        return write_name(self._entities[entity])

    def role(self, role: int) -> tuple[str, str]:
        """What its fillers are called, and its relation."""
        relation = self._role_relation[role]
        position = role - self._first_role[relation]
        is_triple = self._arity[relation] == 2
        fillers = (
            ("subjects", "objects")[position] if is_triple else f"entities in slot {position + 1}"
        )
        return fillers, self.relations[relation]
