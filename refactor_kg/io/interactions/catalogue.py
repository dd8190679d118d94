"""Telling triples from a catalogue of three columns, such as title, director and genre."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.files import RDF
from refactor_kg.io.interactions.reading import Interactions
from refactor_kg.io.sources import InputFile
from refactor_kg.tables.fact_schema import FactSchema
from refactor_kg.tables.schema import Options

_RELATION_LABEL = re.compile(
    r"[rp\d]|rel|(?:rel[_ ]|relation|pred|edge|attr|prop).*", re.IGNORECASE
)
_MOST_HEADS = 0.9  # A few titles may stand for two items.
_FEWEST_WITHOUT_HEADER = 10


def check_is_no_catalogue(
    graph: KnowledgeGraph,
    pairs: Interactions,
    path: Path,
    advice: str,
    options: Options | None = None,
) -> None:
    """For a graph that was read from this file without `columns=`."""
    if not _has_a_relation_per_head(graph):
        return
    header: Sequence[str] = ()
    if path.is_file() or path.is_dir():  # A pipe can't be read again.
        if (file := InputFile.at(path)).suffix in RDF:
            return
        header = file.tables(FactSchema.of(), options or Options())[0].header
    clue = _clue_in_labels(header) if header else _clue_in_rows(graph, pairs)
    if clue:
        raise InputError(f"{path} looks like a catalogue rather than triples: {clue}. {advice}")


def check_frame_is_no_catalogue(graph: KnowledgeGraph, labels: Sequence[str]) -> None:
    if (clue := _clue_in_labels(labels)) and _has_a_relation_per_head(graph):
        raise InputError(
            f"The DataFrame looks like a catalogue rather than triples: {clue}. Pass "
            f"rk.KnowledgeGraph.from_table(frame, key={quote(labels[0])}) as the graph; or, if "
            "its rows are triples, rk.KnowledgeGraph.from_pandas(frame)."
        )


def _clue_in_labels(labels: Sequence[str]) -> str | None:
    if len(labels) != 3 or FactSchema.of().form_of(labels) or _RELATION_LABEL.fullmatch(labels[1]):
        return None
    return f"its columns are {quote(labels)}, and each item has just one 'relation'"


def _clue_in_rows(graph: KnowledgeGraph, pairs: Interactions) -> str | None:
    _, relation, tail = graph.triples().T
    ends = graph.fact_member[:2]
    first = graph.entities.names(ends)
    first.insert(1, graph.relations[int(relation[0])])
    recurs = (relation[1:] == relation[0]).any() or torch.isin(graph.fact_member[2:], ends).any()
    if not recurs and first[0] not in pairs.rows.texts:
        return f"no name in its first row, {quote(first)}, recurs, as in a header"
    if len(tail) >= _FEWEST_WITHOUT_HEADER and _share_with_several(tail, relation) > 0.5:
        return f"each item has just one 'relation', such as {quote(first[1])}"
    return None


def _has_a_relation_per_head(graph: KnowledgeGraph) -> bool:
    """In a catalogue, the supposed relation is an item's value, and the tails lead nowhere."""
    if len(graph.relations) < 2 or (graph.arity != 2).any():
        return False
    head, relation, tail = graph.triples().T
    is_tail = tail.bincount(minlength=len(graph.entities)) > 0
    exceptions = max(_share_with_several(head, relation), float(is_tail[head].float().mean()))
    return 1 - exceptions >= _MOST_HEADS


def _share_with_several(entity: Tensor, relation: Tensor) -> float:
    """Of the facts, those whose entity has this place in another relation too."""
    size = int(relation.max()) + 1
    relations = ((entity * size + relation).unique() // size).bincount()
    return float((relations[entity] > 1).float().mean())
