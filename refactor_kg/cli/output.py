"""Results as tables, JSON and files, in all of which names stay text."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refactor_kg.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Record = dict[Any, Any]

_OTHER_FACT_FILES = (".txt", ".json", ".gz", ".db")


def printable(text: str, keep: str = "") -> str:
    """With control characters spelled out, so that a name can't command the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def show(frame: "pd.DataFrame", table_path: Path | None, as_json: bool) -> None:
    records = frame.to_dict("records")
    if table_path:
        write_table(table_path, records, list(frame.columns))
    if as_json:
        print_json(records)
    elif not table_path:
        print_table(records, list(frame))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(records: Sequence[Record], columns: Sequence[Any]) -> None:
    """Aligned columns. Nothing is cut or wrapped, so that any name can be copied."""
    from rich.cells import cell_len

    rows = [list(columns), *([_cell(record[name]) for name in columns] for record in records)]
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    is_number = [bool(records) and isinstance(records[0][name], int | float) for name in columns]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, gaps, is_number, strict=True)
        print("  ".join(gap + cell if right else cell + gap for cell, gap, right in cells).rstrip())


def _cell(value: Any) -> str:
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))


def check_output(
    path: Path, inputs: Iterable[Path | None], is_table: bool = False, or_rdf: bool = False
) -> None:
    """Refuse, before any work, an output that can't be written or would replace an input."""
    from refactor_kg.data.saving import check_writable
    from refactor_kg.data.writing import GRAPH_FORMATS, TABLE_FORMATS, check_format

    if is_table:
        check_format(path, GRAPH_FORMATS if or_rdf else TABLE_FORMATS)
    check_writable(path)
    if (
        not is_table
        and path.exists()
        and path.suffix.lower() in (*GRAPH_FORMATS, *_OTHER_FACT_FILES)
    ):
        raise InputError(
            f"{path} looks like a file of facts, and would be lost. Choose another name."
        )
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input too, and would be lost. Choose another output.")


def write_table(path: Path, records: Sequence[Record], columns: Sequence[str]) -> None:
    from refactor_kg.data import KnowledgeGraph, reading, writing

    if reading.format_suffix(path) in reading.RDF:
        writing.write_facts(KnowledgeGraph.from_facts(row["fact"] for row in records), path)
    else:
        writing.write_table(path, columns, [[row[name] for name in columns] for row in records])
