"""What an explanation's paths must pass through."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from refactor_kg.errors import UnknownNameError
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.names import as_name, quote, quote_some
from refactor_kg.facts.vocabulary import did_you_mean
from refactor_kg.graph import KnowledgeGraph


@dataclass(frozen=True)
class Via:
    name: str  # As the user gave it.
    entities: frozenset[str]
    relations: frozenset[str]

    @classmethod
    def of(cls, graph: KnowledgeGraph, name: str, ends: Collection[str] = ()) -> Via:
        """A name stands for each entity, relation and type that has it; failing those, a label.

        A type doesn't stand for the explained fact's `ends`, which all paths have.
        """
        name, kinds = as_name(name), set(graph.types.values())
        entity = relation = name
        if not (name in graph.entities or name in graph.relations or name in kinds):
            entity, relation = graph.entities.name_for(name), graph.relations.name_for(name)
        entities = {other for other, kind in graph.types.items() if kind == entity} - set(ends)
        entities.update([entity] if entity in graph.entities else [])
        relations = [relation] if relation in graph.relations else []
        if not (entities or relations or entity in kinds):
            known = [*kinds, *graph.relations, *graph.relation_labels.values()]
            known += [*graph.entities, *graph.labels.values()]
            hint = did_you_mean(name, list(dict.fromkeys(known)))
            typed = f", or a type: {quote_some(sorted(kinds), most=20)}" if kinds else ""
            raise UnknownNameError(
                f"Unknown name {quote(name)}.{hint} via takes an entity or a relation{typed}."
            )
        return cls(name, frozenset(entities), frozenset(relations))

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
