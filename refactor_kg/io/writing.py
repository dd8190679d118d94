"""Writing graphs and tables in the format that a file's name asks for."""

import csv
import gzip
import io
import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from refactor_kg.errors import InputError, warn
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.graph.named_facts import label_columns, named_columns
from refactor_kg.io.files import PARQUET, RDF, as_path, format_suffix, is_gzipped, read_content
from refactor_kg.io.outputs import OutputKind, Seal

TABLE_FORMATS = (".tsv", ".csv", ".jsonl", *PARQUET)
GRAPH_FORMATS = (*TABLE_FORMATS, *RDF)
FACTS, RESULTS = Seal("a file of facts"), Seal("a table of results")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_BREAKS_A_LINE = re.compile("[\r\n\0]")


def write_facts(
    graph: KnowledgeGraph, path: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Write a graph's facts to a file that `read_facts` reads back.

    Labels and types go with them. Features don't, nor do entities without facts.

    Args:
        graph: The graph to write.
        path: Its ending chooses the format: `.tsv`, `.csv`, `.jsonl`, `.parquet`, `.nt` or `.ttl`,
            and then `.gz` if wanted.
        overwrite: Whether it may replace any file. Otherwise it replaces only a Parquet file that
            it wrote itself.

    Example:
        >>> rk.write_facts(rk.KnowledgeGraph.from_facts(["born_in(ada, london)"]), "facts.tsv")
        >>> rk.read_facts("facts.tsv").facts()
        [Fact('born_in', 'ada', 'london')]
    """
    import pandas as pd

    if not isinstance(graph, KnowledgeGraph):
        raise InputError(f"Expected a KnowledgeGraph and then a path, not {quote(graph)}.")
    path = as_path(path)
    suffix = check_format(path, GRAPH_FORMATS)
    table_kind(path, FACTS).check(path, overwrite)
    if suffix in RDF:
        from refactor_kg.io.rdf import rdf_bytes

        _write(path, rdf_bytes(graph, suffix), FACTS, overwrite)
        return
    columns = named_columns(graph.numbered, lambda names: np.array(names, object))
    series = {label: pd.Series(names, dtype=object) for label, names in columns.items()}
    for label, texts in label_columns(graph.numbered, series).items():
        columns[label] = texts.to_numpy(object, na_value=None)
    if suffix in (".tsv", ".csv"):
        described = {*graph.labels.values(), *graph.relation_labels.values(), *graph.types.values()}
        _check_cells([*graph.entities, *graph.relations, *sorted(described)], suffix)
    write_table(path, list(columns), zip(*columns.values(), strict=True), FACTS, overwrite)


def write_table(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], seal: Seal, overwrite: bool
) -> None:
    """Exact, except that `.csv` is for spreadsheets, where no name may be a formula."""
    suffix = check_format(path, TABLE_FORMATS)
    if suffix in PARQUET:
        from refactor_kg.tables.arrow import parquet_bytes

        _write(
            path, seal.filled_in(parquet_bytes(columns, list(rows), seal.blank)), seal, overwrite
        )
        return
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8-sig" if suffix == ".csv" else "utf-8", newline="")
    if suffix == ".jsonl":
        encode = json.JSONEncoder(default=json_value).encode
        text.writelines(f"{encode(dict(zip(columns, row, strict=True)))}\n" for row in rows)
    elif suffix == ".tsv":
        csv.writer(text, "excel-tab").writerows(chain([columns], rows))
    else:
        csv.writer(text).writerows(chain([columns], (map(_inert, row) for row in rows)))
    text.flush()
    _write(path, content.getvalue(), seal, overwrite)


def table_kind(path: Path, seal: Seal) -> OutputKind:
    """Only Parquet is sealed. The other formats stay plain, and so look like anyone's."""
    if format_suffix(path) not in PARQUET:
        return OutputKind(seal.kind)
    return OutputKind(seal.kind, lambda file: seal.is_intact(read_content(file)))


def json_value(value: Any) -> Any:
    """For a cell that JSON has no type for, such as a fact or a witness."""
    return value.to_dict() if hasattr(value, "to_dict") else str(value)


def check_format(path: Path, formats: Collection[str]) -> str:
    """The format's extension, once it is known that this installation can write it."""
    suffix = format_suffix(path)
    if suffix not in formats:
        raise InputError(
            f"The output's name must end in one of {', '.join(formats)}, and then .gz if "
            f"wanted: {path}."
        )
    if suffix in RDF:
        import_module("refactor_kg.io.rdf")
    return suffix


def _write(path: Path, content: bytes, seal: Seal, overwrite: bool) -> None:
    packed = gzip.compress(content, 6, mtime=0) if is_gzipped(path) else content
    table_kind(path, seal).write(path, packed, overwrite)


def _check_cells(names: Sequence[str], suffix: str) -> None:
    if broken := [name for name in names if _BREAKS_A_LINE.search(name)]:
        raise InputError(
            f"A {suffix} file can't keep the line breaks or NUL characters in "
            f"{quote_some(broken)}. Write .jsonl or .parquet instead."
        )
    if suffix == ".csv" and (formulas := [name for name in names if _inert(name) != name]):
        warn(
            f"A spreadsheet would take {quote_some(formulas)} for formulas, so they get a leading "
            "apostrophe. Write .tsv to keep them as they are."
        )


def _inert(value: Any) -> Any:
    is_formula = not isinstance(value, int | float) and str(value).startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def without_apostrophe(cell: str) -> str:
    """The text that a `.csv` file's cell was written for."""
    return cell[1:] if _inert(cell[1:]) == cell != cell[1:] else cell
