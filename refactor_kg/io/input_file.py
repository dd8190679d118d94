"""A user's file of facts, interactions or items, with the options that say how to read it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import Rows
from refactor_kg.io.files import format_suffix, read_content, read_lines
from refactor_kg.tables.delimited import split_delimited
from refactor_kg.tables.header import Layout

if TYPE_CHECKING:
    import pandas as pd

_UNSUPPORTED = {
    "a spreadsheet. Save the sheet as CSV UTF-8": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "this form of RDF. Convert it to Turtle": (".nq", ".n3", ".trig", ".rdf", ".owl", ".jsonld"),
    "an archive. Unpack it first": (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
    "this graph format. Read it with networkx, and use from_networkx": (
        ".graphml",
        ".gexf",
        ".gml",
    ),
    "a model as data. Check the order of the arguments": (".rkg",),
}


@dataclass(frozen=True)
class InputFile:
    path: Path
    sep: str | None = None
    encoding: str = "utf-8"
    quoted: bool | None = None

    def __post_init__(self) -> None:
        sep = self.sep
        if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
            raise InputError(f"sep must be one character, such as '\\t' or ',', not {quote(sep)}.")
        for advice, suffixes in _UNSUPPORTED.items():
            if self.suffix in suffixes:
                raise InputError(f"{self.path}: can't read {advice}.")

    @property
    def suffix(self) -> str:
        return format_suffix(self.path)

    @property
    def place(self) -> str:
        """What a message puts before a line's number."""
        return f"{self.path}, line"

    def lines(self) -> Iterator[str]:
        return read_lines(self.path, self.encoding)

    def delimited_rows(self, layout: Layout) -> Rows:
        """With any header, but without blank rows. `layout` helps to find the separator."""
        return split_delimited(self.lines(), self.place, layout, self.sep, self.quoted).trimmed()

    def parquet_frame(self) -> pd.DataFrame:
        from refactor_kg.tables.parquet import parquet_frame

        return parquet_frame(read_content(self.path), str(self.path))
