"""Reading a catalogue: a table with a row per item and a column per property."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import Rows
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.files import JSON_LINES, PARQUET, RDF, as_path
from refactor_kg.io.input_file import InputFile
from refactor_kg.io.interactions.pair_layout import PairLayout
from refactor_kg.tables.header import Columns, header_word
from refactor_kg.tables.json_lines import json_name, json_objects
from refactor_kg.tables.tabular import below_header, find_header, located, top_rows


def read_catalogue(
    path: str | os.PathLike[str],
    key: str,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
) -> KnowledgeGraph:
    """`KnowledgeGraph.from_table` for a TSV, CSV, JSON Lines or Parquet file."""
    file = InputFile(as_path(path), sep, encoding, quoted)
    if (frame := labelled_frame(file)) is None:
        frame = _delimited_frame(file, key)
    if key not in frame:
        key = next((label for label in frame if header_word(label) == header_word(key)), key)
    with located(str(path)):
        return KnowledgeGraph.from_table(frame, key)


def labelled_frame(file: InputFile) -> Any:
    """A DataFrame, if the format always labels its columns; or else None."""
    import pandas as pd

    if file.suffix in RDF:
        raise InputError(f"{file.path}: expected a table with a row per item, not RDF.")
    if file.suffix in JSON_LINES:
        return pd.DataFrame(list(_json_rows(file)), dtype=object)
    return file.parquet_frame() if file.suffix in PARQUET else None


def _json_rows(file: InputFile) -> Iterator[dict[str, str | list[str]]]:
    for number, record in json_objects(file.lines(), file.place):
        with located(f"{file.place} {number}"):
            yield {
                label: list(map(json_name, cell)) if isinstance(cell, list) else json_name(cell)
                for label, cell in record.items()
            }


def _delimited_frame(file: InputFile, key: str) -> Any:
    """A DataFrame of the cells as they were typed."""
    import pandas as pd

    path, layout, place = file.path, _KeyedLayout(False, names=(header_word(key),)), file.place
    top = top_rows(rows := file.delimited_rows(layout))
    if not (found := find_header(top, layout, place)):
        first = quote(top[0][1] if top else [])
        raise InputError(f"{path}: no header has {quote(key)}. The first row is {first}.")
    header, rows = top[found[0]][1], below_header(rows, found[0])
    (position,) = found[1].positions or ()
    check_width(rows, header)
    if not len(rows):
        raise InputError(f"{path}: the file has no items below its header.")
    rows.refuse(rows.pick([position]).has_empty_cell(), "lacks its item. Fill it in or remove it.")
    named = [at for at, label in enumerate(header) if label]  # pandas saves its index unnamed.
    cells = [[rows.texts[code] for code in rows.column(at).tolist()] for at in named]
    labels = [header[at] for at in named]
    return pd.DataFrame(zip(*cells, strict=True), columns=labels)


@dataclass(frozen=True)
class _KeyedLayout(PairLayout):
    """Its header is the row that has the one name."""

    def under(self, header: Sequence[str]) -> Columns | None:
        words = list(map(header_word, header))
        is_header = len(words) > 1 and self.names[0] in words
        return Columns((words.index(self.names[0]),)) if is_header else None


def check_width(rows: Rows, header: Sequence[str]) -> None:
    rows.refuse(
        rows.width > len(header),
        "has more cells than the header. Put double quotes around a name that holds the separator.",
    )
