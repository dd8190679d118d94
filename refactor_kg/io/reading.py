"""Reading a graph from files."""

import os
from collections.abc import Sequence

from refactor_kg.errors import InputError
from refactor_kg.facts.numbering import number_facts
from refactor_kg.facts.rows import Rows
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.files import JSON_LINES, PARQUET, RDF, as_path
from refactor_kg.io.input_file import InputFile
from refactor_kg.tables.header import Layout
from refactor_kg.tables.json_lines import read_json_lines
from refactor_kg.tables.tabular import facts_in_table


def read_facts(
    *paths: str | os.PathLike[str],
    layout: str = "triples",
    columns: Sequence[str] | Sequence[int] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
    literals: bool = True,
    shared_blank_nodes: bool = False,
) -> KnowledgeGraph:
    """One graph from TSV, CSV, JSON Lines, Parquet, N-Triples or Turtle files, also gzipped.

    Args:
        layout: "triples" for rows of head, relation and tail, or "nary" for rows of a relation
            and then any number of entities.
        columns: The columns to read, in the layout's order, by name or by position from 0.
        sep: The character between cells. By default it is found from the first rows.
        encoding: The files' text encoding.
        quoted: False if double quotes are always part of the names; True to trust them even
            where a quoted cell seems to swallow whole rows.
        literals: False to leave out the RDF triples whose object is a literal.
        shared_blank_nodes: True if a blank node's label means the same in every RDF file.
    """
    if not paths:
        raise InputError("read_facts needs at least one file.")
    chosen, sources = Layout.of(layout, columns), []
    for path in paths:
        file = InputFile(as_path(path), sep, encoding, quoted)
        if file.suffix in RDF:
            from refactor_kg.io.rdf import read_rdf

            rows = read_rdf(file, literals, shared_blank_nodes)
        else:
            rows = _facts_in(file, chosen)
        sources.append(_unless_empty(rows, file))
    return KnowledgeGraph.from_ids(*number_facts(sources))


def _facts_in(file: InputFile, layout: Layout) -> Rows:
    if file.suffix in PARQUET:
        from refactor_kg.tables.parquet import facts_in_parquet

        return facts_in_parquet(file.parquet_frame(), str(file.path), layout)
    if file.suffix in JSON_LINES:
        return read_json_lines(file.lines(), file.place, layout)
    return facts_in_table(file.delimited_rows(layout), layout)


def _unless_empty(rows: Rows, file: InputFile) -> Rows:
    if len(rows):
        return rows
    if file.suffix in (*PARQUET, *RDF):
        raise InputError(f"{file.path}: the file has no facts.")
    raise InputError(f"{file.place} 1: the file is empty, or has no facts below its header.")
