"""Matching one graph's facts to another's ids, by name."""

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import NumberedFacts, without_duplicates
from refactor_kg.facts.vocabulary import UNKNOWN


def in_ids_of(own: NumberedFacts, other: NumberedFacts, skip_unknown: bool) -> FactTable:
    """The other graph's facts, on the CPU."""
    theirs = other.table.to("cpu")
    relation = _relation_ids(own, other)[theirs.relation]
    member = own.entities.ids(other.entities)[theirs.member]
    table, is_unknown = FactTable(relation, theirs.ptr, member), relation == UNKNOWN
    unknown_slots = (member == UNKNOWN).nonzero().flatten()
    if not skip_unknown:  # `index` raises the error, with its suggestions.
        for name in other.relations.names(theirs.relation[is_unknown][:1]):
            own.relations.index(name)
        for name in other.entities.names(theirs.member[unknown_slots[:1]]):
            own.entities.index(name)
    is_unknown[torch.searchsorted(table.ptr, unknown_slots, right=True) - 1] = True
    return table[~is_unknown] if is_unknown.any() else table


def in_relations_of(own: NumberedFacts, other: NumberedFacts) -> NumberedFacts:
    """The other graph's facts and entities, with its new relations numbered after our own."""
    is_new, device = _relation_ids(own, other) == UNKNOWN, other.arity.device
    relations = own.relations.extended(other.relations)
    relation = relations.ids(other.relations).to(device)[other.table.relation]
    arity = torch.cat([own.arity.to(device), other.arity[is_new]])
    table = FactTable(relation, other.table.ptr, other.table.member)
    return NumberedFacts(table, other.entities, relations, arity)


def union(own: NumberedFacts, other: NumberedFacts) -> tuple[NumberedFacts, Tensor]:
    """The facts of both, and the id that each of the other's entities has among them."""
    theirs, entities = in_relations_of(own, other), own.entities.extended(other.entities)
    new_id, table = entities.ids(other.entities), theirs.table.to("cpu")
    added = FactTable(table.relation, table.ptr, new_id[table.member]).to(own.arity.device)
    facts = without_duplicates(FactTable.cat([own.table, added]))
    return theirs._replace(table=facts, entities=entities), new_id


def _relation_ids(own: NumberedFacts, other: NumberedFacts) -> Tensor:
    """Our id for each of the other's relations, whose arities must agree."""
    ids = own.relations.ids(other.relations)
    shared = (ids != UNKNOWN).nonzero().flatten()
    differing = shared[own.arity.cpu()[ids[shared]] != other.arity.cpu()[shared]]
    if len(differing):
        relation = int(differing[0])
        raise InputError(
            f"The relation {quote(other.relations[relation])} has arity "
            f"{int(own.arity[ids[relation]])} in one graph and {int(other.arity[relation])} "
            "in the other. Give each arity its own relation name."
        )
    return ids
