"""A graph's names or labels, as reasons write them."""

from functools import cached_property

import numpy as np

from refactor_kg.facts import Fact
from refactor_kg.facts.fact_table import offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.labels import Labels


class Words:
    def __init__(self, graph: KnowledgeGraph) -> None:
        self._graph, self._entities = graph, graph.entities
        self.labels = Labels.of(graph)
        self.relations = list(map(self.labels.relation, graph.relations))
        self._arity, self._first_role = graph.arity.tolist(), offsets(graph.arity).tolist()
        self._role_relation = np.arange(len(self._arity)).repeat(self._arity).tolist()

    @cached_property
    def facts(self) -> list[Fact]:
        return self._graph.facts()

    def fact(self, fact: int) -> str:
        return self.labels.text(self.facts[fact])

    def entities_of(self, fact: int) -> list[str]:
        return [
            self.labels.argument(name) for name in self.facts[fact].entities if name is not None
        ]

    def entity(self, entity: int) -> str:
        return self.labels.argument(self._entities[entity])

    def role(self, role: int) -> tuple[str, str]:
        """What its fillers are called, and its relation."""
        relation = self._role_relation[role]
        position = role - self._first_role[relation]
        return self.fillers(relation, position), self.relations[relation]

    def fillers(self, relation: int, position: int) -> str:
        if self._arity[relation] == 2:
            return ("subjects", "objects")[position]
        return f"entities at position {position}"
