"""Facts and formulas with a graph's labels in place of its names, and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import cast

from refactor_kg.facts import Fact
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.syntax.formula import Atom, Equals, Formula
from refactor_kg.logic.syntax.printing import Spelling
from refactor_kg.logic.syntax.terms import Term


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Spelling):
    """A spelling that the library can read again. What has no label keeps its name."""

    entities: Mapping[str, str] = field(default_factory=dict)
    relations: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: KnowledgeGraph) -> Labels:
        return cls(graph.entities.labels, graph.relations.labels)

    def __bool__(self) -> bool:
        return bool(self.entities or self.relations)

    def relation(self, name: str) -> str:
        return super().relation(self.relations.get(name, name))

    def argument(self, term: Term) -> str:
        return super().argument(self._term(term))

    def bare_term(self, term: Term) -> str:
        return super().bare_term(self._term(term))

    def text(self, value: Fact | Formula) -> str:
        if isinstance(value, Formula):
            return value.spelled(self)
        entities = ("?" if name is None else self.argument(name) for name in value.entities)
        return f"{self.relation(value.relation)}({', '.join(entities)})"

    def _term(self, term: Term) -> Term:
        return self.entities.get(term, term) if isinstance(term, str) else term


def fact_by_name(fact: Fact, graph: KnowledgeGraph) -> Fact:
    """With the name that each label stands for. Unknown names stay."""
    entities = (name and graph.entities.name_for(name) for name in fact.entities)
    return Fact(graph.relations.name_for(fact.relation), *entities)


def formula_by_name[F: Formula](formula: F, graph: KnowledgeGraph) -> F:
    """The same for a formula."""
    return cast(F, with_names(formula, graph.entities.name_for, graph.relations.name_for))


def with_names(
    formula: Formula, constant: Callable[[str], str], relation: Callable[[str], str] = str
) -> Formula:
    """With what these functions make of each constant's and each relation's name."""
    if not isinstance(formula, Atom | Equals):
        return formula.with_parts(*(with_names(part, constant, relation) for part in formula.parts))
    terms = (constant(term) if isinstance(term, str) else term for term in formula.terms)
    return Atom(relation(formula.relation), *terms) if isinstance(formula, Atom) else Equals(*terms)
