"""The one reader of tables: from a file in any format, or a DataFrame, to `Table`s."""

import io
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote_some
from refactor_kg.facts.rows import Rows
from refactor_kg.io.files import JSON, PARQUET, RDF, SPREADSHEETS, as_path, plain_text, unpacked
from refactor_kg.tables.cytoscape import EXPORT_AS_SIF, sif_edges
from refactor_kg.tables.fact_schema import TRIPLE
from refactor_kg.tables.grid import find_header, tables_in_grid, top_rows
from refactor_kg.tables.markdown import inside_fences
from refactor_kg.tables.schema import Options, Schema
from refactor_kg.tables.table import Table
from refactor_kg.tables.words import meanings

_UNSUPPORTED = {
    "this kind of spreadsheet. Save the sheet as .xlsx or CSV": (".numbers",),
    "this form of RDF. Convert it to Turtle": (".n3", ".rdf", ".owl", ".jsonld"),
    "this kind of archive. Unpack it first": (".tar", ".tgz", ".zst", ".7z", ".zip", ".gz"),
    "this graph format. Use networkx and from_networkx": (".graphml", ".gexf", ".gml"),
    f"this format. {EXPORT_AS_SIF}": (".cys", ".cx", ".cx2", ".xgmml"),
    "a model as data. Check the order of the arguments": (".rkg",),
    "RDF here. Pass a table": RDF,
}


@dataclass(frozen=True)
class InputFile:
    """Read once, since it may be a pipe. A folder holds the parts of a Parquet table."""

    path: Path
    suffix: str
    content: bytes

    @classmethod
    def at(cls, path: object) -> InputFile:
        path = as_path(path)
        return cls(path, PARQUET[0], b"") if path.is_dir() else cls(path, *unpacked(path))

    def tables(self, schema: Schema, options: Options) -> list[Table]:
        """Those that have rows. pandas and Arrow are imported here, to keep start-up short."""
        for advice, suffixes in _UNSUPPORTED.items():
            if self.suffix in suffixes:
                raise InputError(f"{self.path}: can't read {advice}.")
        if self.suffix in PARQUET:
            tables = [part._parquet(schema, options) for part in self._parts()]
        elif self.suffix in SPREADSHEETS:
            tables = tables_in_grid(self._sheet(schema), schema, options)
        elif self.suffix in JSON:
            from refactor_kg.tables.records import tables_in_json

            tables = tables_in_json(self._text(options), str(self.path), schema, options)
        elif self.suffix == ".sif" and TRIPLE in schema.forms:
            sep = options.sep or ("\t" if b"\t" in self.content else " ")  # As the format says.
            tables = list(map(sif_edges, self._delimited(schema, replace(options, sep=sep))))
        else:
            tables = self._delimited(schema, options)
        return list(filter(len, tables))

    def _delimited(self, schema: Schema, options: Options) -> list[Table]:
        from refactor_kg.tables.delimited import tables_in_text

        return tables_in_text(self._text(options), f"{self.path}, line", schema, options)

    def _text(self, options: Options) -> str:
        text = plain_text(self.content, self.path, options.encoding)
        return inside_fences(text, f"{self.path}, line")

    def _parts(self) -> list[InputFile]:
        if not self.path.is_dir():
            return [self]
        parts = [
            path
            for path in sorted(self.path.rglob("*"))
            if path.suffix.lower() in PARQUET and path.is_file()
            if not any(name[0] in "._" for name in path.relative_to(self.path).parts)
        ]
        if not parts:
            raise InputError(f"{self.path}: this is a folder without Parquet files. Pass a file.")
        return list(map(InputFile.at, parts))

    def _parquet(self, schema: Schema, options: Options) -> Table:
        from refactor_kg.tables.arrow import parquet_frame
        from refactor_kg.tables.frames import frame_table

        # A folder such as relation=treats stands for a column of the files in it.
        folders = takewhile(lambda name: "=" in name, reversed(self.path.absolute().parent.parts))
        partition = {
            label: unquote(cell).replace("__HIVE_DEFAULT_PARTITION__", "")
            for label, _, cell in (name.partition("=") for name in folders)
            if meanings(label) or label.casefold() in schema.names
        }
        frame = parquet_frame(self.content, str(self.path), partition)
        return frame_table(frame, schema, options, f"{self.path}, row")

    def _sheet(self, schema: Schema) -> Rows:
        """The only one that is filled, or that has a header for this schema."""
        from python_calamine import CalamineError, CalamineWorkbook

        from refactor_kg.tables.frames import cell_text

        sheets = {}
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                cells = (list(map(cell_text, row)) for row in sheet.to_python())
                numbered = enumerate(cells, 1 + (sheet.start or (0,))[0])
                sheets[sheet.name] = Rows.collect(numbered, f"{self.path}, row").trimmed()
        except CalamineError as error:
            raise InputError(f"{self.path}: can't read the spreadsheet: {error}.") from None
        filled = {name: rows for name, rows in sheets.items() if len(rows)}
        headed = [r for r in filled.values() if find_header(top_rows(r), schema) is not None]
        if len(likely := headed or list(filled.values())) > 1:
            raise InputError(
                f"{self.path}: can't tell which of the sheets {quote_some(filled)} to read. Save "
                "it as a file of its own."
            )
        return likely[0] if likely else Rows.collect([], "")


def read_tables(source: Any, schema: Schema, options: Options) -> list[Table]:
    """From a path or a DataFrame. A file has several tables if its header changes, or none."""
    if not hasattr(source, "columns"):
        return InputFile.at(source).tables(schema, options)
    from refactor_kg.tables.frames import frame_table

    return [frame_table(source, schema, options)]
