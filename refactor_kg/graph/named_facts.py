"""From ids back to names."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

from refactor_kg.facts.fact import Fact

if TYPE_CHECKING:
    from refactor_kg.graph.knowledge_graph import KnowledgeGraph


def named_facts(graph: KnowledgeGraph) -> list[Fact]:
    members = iter(graph.entities.names(graph.fact_member))
    entities = (tuple(islice(members, arity)) for arity in graph.table.arity.tolist())
    return list(map(Fact._of_clean_names, graph.relations.names(graph.fact_type), entities))


def named_columns(graph: KnowledgeGraph, array: Callable[[list[Any]], Any]) -> dict[str, Any]:
    """A fact to a row, under a header that `read_facts` knows. Shorter facts end in None.

    `array` turns a list into the kind of column wanted, so that each name is converted only once.
    """
    relation = array(list(graph.relations))[graph.fact_type.cpu().numpy()]
    names, rows = array([*graph.entities, None]), graph.table.rows().cpu().numpy()
    if (graph.arity == 2).all():
        head, tail = rows.reshape(-1, 2).T
        return {"head": names[head], "relation": relation, "tail": names[tail]}
    # NO_ENTITY is -1, so it picks the None at the end.
    entities = {f"entity_{i}": names[ids] for i, ids in enumerate(rows.T, 1)}
    return {"relation": relation, **(entities or {"entity_1": names[:0]})}
