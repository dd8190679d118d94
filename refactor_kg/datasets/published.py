"""The benchmarks' own format: a fact per line, between tabs, with no header."""

import re
from pathlib import Path

from refactor_kg.errors import InputError
from refactor_kg.facts.numbering import number_facts
from refactor_kg.facts.rows import Rows
from refactor_kg.graph.knowledge_graph import KnowledgeGraph

_QUOTED = re.compile(r'\A"([^"]+)"\Z')  # As FB-AUTO writes numbers.


def published_graph(text: str, path: Path, layout: str) -> KnowledgeGraph:
    """Nothing is guessed, so no fact is taken for a header or a comment."""
    cells = (line.split("\t") for line in text.split("\n"))
    rows = Rows.collect(enumerate(cells, 1), f"{path}, line").trimmed()
    rows = rows.with_texts([_QUOTED.sub(r"\1", cell) for cell in rows.texts])
    if not len(rows):
        raise InputError(f"{path} has no facts. Delete it to download it again.")
    rows.refuse(rows.has_empty_cell(), "has an empty cell.")
    if layout == "triples":
        rows.refuse(rows.width != 3, "isn't a head, a relation and a tail between tabs.")
        rows = rows.pick([1, 0, 2])
    return KnowledgeGraph.from_ids(*number_facts([rows]))
