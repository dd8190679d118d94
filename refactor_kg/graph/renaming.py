"""Giving entities and relations other names, and merging those that meet."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import as_name, quote
from refactor_kg.facts.numbering import NumberedFacts, first_occurrences
from refactor_kg.facts.vocabulary import UNKNOWN, Vocabulary

type NewNames = Mapping[str, str]


def renamed(
    facts: NumberedFacts, x: Tensor | None, of_entities: NewNames, of_relations: NewNames
) -> tuple[NumberedFacts, Tensor | None]:
    """The facts keep their order, so they may now repeat."""
    entities, entity = renamed_vocabulary(facts.entities, of_entities)
    relations, relation = renamed_vocabulary(facts.relations, of_relations)
    arity = facts.arity.cpu()[first_occurrences(relation, len(relations))]
    for old in (arity[relation] != facts.arity.cpu()).nonzero().flatten().tolist():
        raise InputError(
            f"Can't merge relations of arity {int(facts.arity[old])} and "
            f"{int(arity[relation[old]])} as {quote(relations[int(relation[old])])}."
        )
    if x is not None and of_entities:
        is_renamed = torch.tensor([name in of_entities for name in facts.entities])
        x = x[_feature_sources(entity, is_renamed, ~x.any(1).cpu())]
    old_table, device = facts.table, facts.arity.device
    relation, entity = relation.to(device), entity.to(device)
    table = FactTable(relation[old_table.relation], old_table.ptr, entity[old_table.member])
    return NumberedFacts(table, entities, relations, arity.to(device)), x


def new_names(facts: NumberedFacts, mapping: Any, of_relations: Any) -> tuple[NewNames, NewNames]:
    """For entities and for relations, from `rename`'s arguments."""
    entities, relations = facts.entities, facts.relations
    for_entities, for_relations = {}, {}
    for old, new in _pairs(mapping):
        is_relation = old in relations or (
            old not in entities and relations.name_for(old) in relations
        )
        if old in entities or not is_relation:
            for_entities[entities[entities.index(old)]] = new
        if is_relation and (old not in entities or new in relations):
            for_relations[relations.name_for(old)] = new
    for_relations |= {relations[relations.index(old)]: new for old, new in _pairs(of_relations)}
    return _changes(for_entities), _changes(for_relations)


def names_for_labels(own: Vocabulary, other: Vocabulary) -> NewNames:
    """For those of the other's names that are our labels. One with a label itself is no label."""
    if not own.labels:
        return {}
    unknown = other.names((own.ids(other) == UNKNOWN).nonzero().flatten())
    return _changes({text: own.name_for(text) for text in unknown if text not in other.labels})


def _changes(mapping: NewNames) -> NewNames:
    return {old: new for old, new in mapping.items() if old != new}


def _pairs(mapping: Any) -> list[tuple[str, str]]:
    if mapping is None:
        return []
    if hasattr(mapping, "columns") and {"name", "same_as"} <= set(mapping.columns):
        pairs = zip(mapping["name"], mapping["same_as"], strict=True)
    elif hasattr(mapping, "items") and not hasattr(mapping, "columns"):
        pairs = mapping.items()
    else:
        raise InputError(
            "Expected a mapping from old names to new ones, or a table with the columns name and "
            f"same_as, not {quote(mapping)}."
        )
    return [(as_name(old), as_name(new)) for old, new in pairs]


def renamed_vocabulary(names: Vocabulary, mapping: NewNames) -> tuple[Vocabulary, Tensor]:
    """The new names, and each old id's new one."""
    if not mapping:
        return names, torch.arange(len(names))

    def followed(texts: Mapping[str, str]) -> dict[str, str]:
        moved = {new: texts[old] for old, new in reversed(list(mapping.items())) if old in texts}
        return moved | {name: text for name, text in texts.items() if name not in mapping}

    listed = [mapping.get(name, name) for name in names]
    new = Vocabulary(dict.fromkeys(listed), names.kind)
    return new.described(followed(names.labels), followed(names.types)), new.ids(listed)


def _feature_sources(new_id: Tensor, is_renamed: Tensor, is_blank: Tensor) -> Tensor:
    """For each new entity, an old one: with features if any has them, and best not renamed."""
    order = (2 * is_blank + is_renamed).argsort(stable=True)
    return order[first_occurrences(new_id[order], int(new_id.max()) + 1)]
