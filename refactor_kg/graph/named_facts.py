"""From ids back to names."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from refactor_kg.facts.fact import Fact
from refactor_kg.facts.numbering import NumberedFacts


def named_facts(facts: NumberedFacts) -> list[Fact]:
    members = iter(facts.entities.names(facts.table.member))
    entities = (tuple(islice(members, arity)) for arity in facts.table.arity.tolist())
    return list(map(Fact._of_clean_names, facts.relations.names(facts.table.relation), entities))


def label_columns(facts: NumberedFacts, columns: Mapping[str, Any]) -> dict[str, Any]:
    """`head_label`, `head_type` and so on for these Series of names, as far as there are any."""
    found = {}
    for column, names in columns.items():
        vocabulary = facts.relations if column == "relation" else facts.entities
        for suffix, texts in ("label", vocabulary.labels), ("type", vocabulary.types):
            if texts:
                found[f"{column}_{suffix}"] = names.map(texts)
    return found


def named_columns(facts: NumberedFacts, array: Callable[[list[Any]], Any]) -> dict[str, Any]:
    """A fact to a row, under a header that `read_facts` knows. Shorter facts end in None.

    `array` turns a list into the kind of column wanted, so that each name is converted only once.
    """
    relation = array(list(facts.relations))[facts.table.relation.cpu().numpy()]
    names, rows = array([*facts.entities, None]), facts.table.rows().cpu().numpy()
    if (facts.arity == 2).all():
        head, tail = rows.reshape(-1, 2).T
        return {"head": names[head], "relation": relation, "tail": names[tail]}
    # NO_ENTITY is -1, so it picks the None at the end.
    entities = {f"entity_{i}": names[ids] for i, ids in enumerate(rows.T, 1)}
    return {"relation": relation, **(entities or {"entity_1": names[:0]})}
