"""Reading a graph from files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.numbering import number_facts
from refactor_kg.facts.rows import Rows
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.graph.labels import labelled
from refactor_kg.io.files import PARQUET, RDF
from refactor_kg.io.sources import InputFile, read_tables
from refactor_kg.io.writing import without_apostrophe
from refactor_kg.tables.fact_schema import FactSchema
from refactor_kg.tables.facts import FactColumns, facts_in
from refactor_kg.tables.labels_and_types import NODES, LabelsAndTypes
from refactor_kg.tables.schema import Known, Options


def read_facts(
    *paths: str | os.PathLike[str],
    layout: str = "triples",
    columns: Sequence[str] | Sequence[int] | None = None,
    header: bool | None = None,
    skip_bad_rows: bool = False,
    entities: Any = None,
    relations: Any = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
    literals: bool = True,
    shared_blank_nodes: bool = False,
    known: KnowledgeGraph | None = None,
    truth: bool | None = True,
    na_values: Sequence[str] | None = None,
) -> KnowledgeGraph:
    """One graph from delimited text, spreadsheets, JSON, Parquet or RDF, also compressed.

    Args:
        *paths: One file or several. Each name's ending tells its format.
        layout: "triples" for rows of head, relation and tail, or "nary" for rows of a relation
            and then any number of entities.
        columns: The columns to read, in the layout's order, by name or by position from 0. Two
            are the head and the tail of edges that are all alike.
        header: Whether the first row is a header. By default its words tell.
        skip_bad_rows: True to leave out the rows with a missing cell, with a warning.
        entities: A file or DataFrame with the entities' ids, and their labels or types.
        relations: The same with the relations' ids and labels.
        sep: The character between cells. By default it is found from the first rows.
        encoding: The text encoding of files without a byte order mark.
        quoted: False if double quotes are always part of the names; True to trust them even
            where a quoted cell seems to swallow whole rows.
        literals: False to leave out the RDF triples whose object is a literal.
        shared_blank_nodes: True if a blank node's label means the same in every RDF file.
        known: A graph that these facts belong to, as test facts do to the training graph. Its
            names settle doubts about the first row and the order of the columns.
        truth: Which rows to read where a column marks facts as true or false: the true ones,
            the false ones, or with None all of them.
        na_values: The cells that mark a missing value, such as `["NA"]`, besides a spreadsheet's
            errors such as `#N/A`. With `[]`, every filled cell is a name.

    Returns:
        The distinct facts of all files, with any labels and types.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("facts.csv").write_text("head,relation,tail\\nada,born_in,london\\n")
        >>> rk.read_facts("facts.csv").facts()
        [Fact('born_in', 'ada', 'london')]
    """
    if not paths:
        raise InputError("read_facts needs at least one file.")
    if not isinstance(known, KnowledgeGraph | None):
        raise InputError("known must be a KnowledgeGraph.")
    names = Known() if known is None else Known(known.entities, known.relations)
    schema = FactSchema.of(layout, columns)
    options = Options(header, sep, encoding, quoted, skip_bad_rows, names, truth, na_values)
    parts: list[FactColumns] = []
    described = LabelsAndTypes()
    for path in paths:
        file = InputFile.at(path)
        if file.suffix in RDF:
            from refactor_kg.io.rdf import read_rdf

            found = [FactColumns(read_rdf(file, encoding, literals, shared_blank_nodes, described))]
        else:
            found = list(map(facts_in, file.tables(schema, options)))
        if not any(len(part.rows) or part.nodes for part in found):
            is_text = not (found or file.suffix in PARQUET)
            raise InputError(
                f"{file.path}{', line 1' * is_text}: the file is empty, or has no facts."
            )
        if known is None and not parts and len(paths) > 1:
            options = replace(options, known=_names_in(found[0].rows))
        parts += found if known is None else [_as_written(part, names) for part in found]
    facts = number_facts(described.add_facts(parts, names))
    described.add_listed_nodes(parts, facts.entities)
    of_tables = Options(encoding=encoding, quoted=quoted, na_values=options.na_values)
    if entities is not None:
        _describe(entities, Known(facts.entities), of_tables, described)
    if relations is not None:
        _describe(relations, Known(facts.relations), of_tables, described, of_relations=True)
    return KnowledgeGraph.from_ids(*labelled(facts, described))


def read_labels(path: os.PathLike[str], graph: KnowledgeGraph, encoding: str) -> dict[str, str]:
    """From one table for both entities and relations."""
    described = LabelsAndTypes()
    _describe(path, Known(graph.entities, graph.relations), Options(encoding=encoding), described)
    return described.labels


def _describe(
    source: Any,
    names: Known,
    options: Options,
    described: LabelsAndTypes,
    of_relations: bool = False,
) -> None:
    tables = read_tables(source, NODES, replace(options, known=names))
    if not sum(described.add_nodes(table, names, of_relations) for table in tables):
        where = "The DataFrame" if hasattr(source, "columns") else source
        raise InputError(
            f"{where}: no row has one of the graph's {'relations' if of_relations else 'entities'} "
            "and its label or type. Give the table the columns id and name."
        )


def _as_written(part: FactColumns, known: Known) -> FactColumns:
    """Known names lose the apostrophe that kept them from being a spreadsheet's formulas."""
    texts = [
        bare
        if text[:1] == "'" and text not in known and (bare := without_apostrophe(text)) in known
        else text
        for text in part.rows.texts
    ]
    return part if texts == part.rows.texts else replace(part, rows=part.rows.with_texts(texts))


def _names_in(facts: Rows) -> Known:
    return Known(
        set(facts.texts), {facts.texts[code] for code in facts.column(0).unique().tolist()}
    )
