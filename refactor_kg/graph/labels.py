"""Labels and types from a user's mappings and tables."""

import sys
from collections.abc import Mapping
from numbers import Number
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.names import as_name, clean, quote
from refactor_kg.facts.numbering import NumberedFacts
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.tables.labels_and_types import LabelsAndTypes


def labelled(facts: NumberedFacts, found: LabelsAndTypes) -> NumberedFacts:
    names = with_labels(facts.entities, facts.relations, found.labels, found.relation_labels)
    return facts._replace(entities=with_types(names[0], found.types), relations=names[1])


def with_labels(
    entities: Vocabulary, relations: Vocabulary, mapping: Any, of_relations: Any
) -> tuple[Vocabulary, Vocabulary]:
    given = _texts(mapping, "label")
    meant = {name: given[name] for name in relations if name in given and name not in entities}
    meant |= _texts(of_relations, "label")
    return (
        entities.described(labels=_updated(entities, entities.labels, given)),
        relations.described(labels=_updated(relations, relations.labels, meant)),
    )


def with_types(entities: Vocabulary, mapping: Any) -> Vocabulary:
    given = {name: sys.intern(text) for name, text in _texts(mapping, "type").items()}
    return entities.described(types=_updated(entities, entities.types, given))


def _updated(names: Vocabulary, old: Mapping[str, str], new: dict[str, str]) -> Mapping[str, str]:
    if not new:
        return old
    merged = {**old, **new} if old else new
    return {name: text for name in names if (text := merged.get(name))}


def _texts(mapping: Any, what: str) -> dict[str, str]:
    """By clean names, with "" for a missing value."""
    if mapping is None:
        return {}
    if hasattr(mapping, "columns") or not hasattr(mapping, "items"):
        raise InputError(
            f"Expected a dict or a Series from names to {what}s, not a {type(mapping).__name__}. "
            "For a table, pass frame.set_index(id_column)[column]."
        )
    return {
        clean(name) if type(name) is str else as_name(name): (
            clean(value) if type(value) is str else _text(name, value, what)
        )
        for name, value in mapping.items()
    }


def _text(name: object, value: Any, what: str) -> str:
    import pandas as pd

    if pd.isna(value) is True:
        return ""
    if not isinstance(value, str | Number):
        raise InputError(f"The {what} of {quote(name)} must be one text, not {quote(value)}.")
    return clean(str(value))
