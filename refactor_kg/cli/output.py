"""Results as tables, JSON and files, in all of which names stay text."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from refactor_kg.cli.options import AsJson, Overwrite
from refactor_kg.cli.overwriting import check_output
from refactor_kg.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

    from refactor_kg.explain import Explanation

Record = dict[Any, Any]


@dataclass(frozen=True)
class Report:
    """The options of every command whose result is a table."""

    path: Annotated[
        Path | None,
        Option("--output", "-o", help="Write a .tsv, .csv, .jsonl or .parquet file instead."),
    ] = None
    overwrite: Overwrite = False
    as_json: AsJson = False

    @property
    def is_for_people(self) -> bool:
        return not (self.path or self.as_json)

    def check(self, inputs: Iterable[Path | None], or_rdf: bool = False) -> None:
        from refactor_kg.io import writing

        if self.path:
            writing.check_format(
                self.path, writing.GRAPH_FORMATS if or_rdf else writing.TABLE_FORMATS
            )
            kind = writing.table_kind(self.path, writing.RESULTS)
            check_output(self.path, kind, inputs, self.overwrite)

    def show(self, frame: pd.DataFrame) -> None:
        records = frame.astype(object).where(frame.notna(), None).to_dict("records")
        if self.path:
            _write_table(self.path, records, list(frame.columns), self.overwrite)
            logging.getLogger("refactor_kg").info("Saved %s: %s rows", self.path, f"{len(frame):,}")
        if self.as_json:
            print_json(records)
        if self.is_for_people:
            print_table(records, list(frame))


def print_explanation(explanation: Explanation, as_json: bool, details: bool) -> None:
    if as_json:
        print_json(explanation.to_dict())
    else:
        print(explanation.details() if details else explanation)


def print_json(value: Any) -> None:
    from refactor_kg.io.writing import json_value

    print(json.dumps(value, indent=2, default=json_value))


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
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))


def _write_table(
    path: Path, records: Sequence[Record], columns: Sequence[str], overwrite: bool
) -> None:
    from refactor_kg.graph import KnowledgeGraph
    from refactor_kg.io import files, writing

    if files.format_suffix(path) in files.RDF:
        writing.write_facts(
            KnowledgeGraph.from_facts(row["fact"] for row in records), path, overwrite
        )
    else:
        rows = [[row[name] for name in columns] for row in records]
        writing.write_table(path, columns, rows, writing.RESULTS, overwrite)
