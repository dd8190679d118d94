"""What an explanation's paths must pass through."""

from dataclasses import dataclass

import torch
from torch import Tensor

from refactor_kg.errors import UnknownNameError
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.names import as_name
from refactor_kg.graph import KnowledgeGraph


@dataclass(frozen=True)
class Via:
    name: str  # As the user gave it.
    entities: frozenset[str]
    relations: frozenset[str]

    @classmethod
    def of(cls, graph: KnowledgeGraph, name: str) -> Via:
        """A name that is both an entity's and a relation's stands for both."""
        name = as_name(name)
        entities = frozenset([name] if name in graph.entities else [])
        relations = frozenset([name] if name in graph.relations else [])
        if not relations:
            try:
                graph.entities.index(name)
            except UnknownNameError as error:
                raise UnknownNameError(f"{error} via takes an entity or a relation.") from None
        return cls(name, entities, relations)

    def is_in(self, fact: Fact) -> bool:
        return fact.relation in self.relations or not self.entities.isdisjoint(fact.entities)

    def mask(self, graph: KnowledgeGraph, facts: FactTable) -> Tensor:
        """`is_in` for facts in the graph's ids."""
        facts = facts.to("cpu")
        mask = torch.isin(facts.relation, graph.relations.ids(list(self.relations)))
        is_member = torch.isin(facts.member, graph.entities.ids(list(self.entities)))
        return mask.index_fill(0, facts.slot_facts()[0][is_member], True)


def strongest(strength: Tensor, most: int, is_via: Tensor | None = None) -> Tensor:
    """The places of the `most` strongest, and of as many among those that `is_via` marks."""
    order = strength.argsort(descending=True, stable=True)
    is_kept = torch.arange(len(order)) < most
    if is_via is not None:
        is_kept |= is_via[order] & (is_via[order].cumsum(0) <= most)
    return order[is_kept]
