"""Labels beside the names in a table of results."""

import re
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, cast

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.labels import Labels, fact_by_name

if TYPE_CHECKING:
    import pandas as pd

_ENTITY = re.compile(r"entity(_\d+)?|head|tail")
_FACTS = ("fact", "query", "correction")


def with_label_columns(frame: pd.DataFrame, graph: KnowledgeGraph) -> pd.DataFrame:
    """In place, if the graph has labels: `label` after `entity`, `fact_label` after `fact`, …

    Facts that the user wrote with labels get their names.
    """
    if not (labels := Labels.of(graph)):
        return frame
    for column in list(frame.columns):
        label: Callable[[Any], str]
        if _ENTITY.fullmatch(column):
            label = graph.entities.label
        elif column == "relation":
            label = graph.relations.label
        elif column == "rule":
            label = labels.text
        elif column == "query" and "relation" in frame:  # These queries have no relation.
            frame[column] = frame[column].map(lambda query: query.renamed(graph.entities.name_for))
            label = partial(_relation_query_label, graph=graph)
        elif column in _FACTS:
            label = labels.text
            frame[column] = frame[column].map(partial(fact_by_name, graph=graph), "ignore")
        else:
            continue
        if (title := "label" if column == "entity" else f"{column}_label") not in frame:
            place = list(frame.columns).index(column) + 1
            frame.insert(place, title, frame[column].map(label, "ignore"))
    return frame


def _relation_query_label(query: Any, graph: KnowledgeGraph) -> str:
    return str(query.renamed(graph.entities.label))


def labelled[Call: Callable[..., Any]](method: Call) -> Call:
    """For a method that returns a table, of a model that has a `graph`."""

    @wraps(method)
    def call(model: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        return with_label_columns(method(model, *arguments, **options), model.graph)

    return cast(Call, call)
