"""Reading files with a row per item: lists of items, and catalogues."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refactor_kg.data.delimited import split_delimited
from refactor_kg.data.graph import KnowledgeGraph
from refactor_kg.data.header import Columns
from refactor_kg.data.names import clean, quote
from refactor_kg.data.pair_layout import ITEM_WORD, PairLayout, matches
from refactor_kg.data.reading import (
    JSON_LINES,
    PARQUET,
    RDF,
    as_path,
    check_separator,
    read_content,
    read_lines,
    readable_suffix,
)
from refactor_kg.data.rows import Rows
from refactor_kg.data.tabular import TOP_ROWS, below_header, find_header, located
from refactor_kg.errors import InputError

_ITEM_LABEL = re.compile(rf"{ITEM_WORD.pattern}|title|name")


def read_items(
    path: str | os.PathLike[str], encoding: str = "utf-8", key: str | None = None
) -> list[str]:
    """One item to a line, or a table's column that is called `key` or a word such as `item`."""
    lines, place = list(read_lines(as_path(path), encoding)), f"{path}, line"
    sep = _separator(lines, key)
    rows = split_delimited(iter(lines), place, PairLayout(False), sep, None).trimmed()
    if not len(rows):
        return []
    header = rows.cells(0)
    found = _item_columns(header, key)
    if len(found) > 1 or (not found and rows.width.max() > 1):
        raise InputError(
            f"{rows.where(0)}: can't tell the items' column from {quote(header)}. Head it with "
            "'item'; or list one item to a line, in double quotes if it holds a separator."
        )
    if found:
        rows = below_header(rows, 0)
        _check_width(rows, header)
        rows = rows.pick(found)
    rows.refuse(rows.has_empty_cell(), "lacks its item. Fill it in or remove it.")
    return [rows.texts[code] for code in rows.code.tolist()]


def read_catalogue(
    path: str | os.PathLike[str],
    key: str,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
) -> KnowledgeGraph:
    """`KnowledgeGraph.from_table` for a TSV, CSV or Parquet file."""
    check_separator(sep)
    if (suffix := readable_suffix(file := as_path(path))) in (*JSON_LINES, *RDF):
        raise InputError(f"{path}: a catalogue must be a TSV, CSV or Parquet file.")
    if suffix in PARQUET:
        from refactor_kg.data.parquet import parquet_frame

        frame = parquet_frame(read_content(file), str(path))
    else:
        frame, key = _typed_cells(file, key, sep, encoding, quoted)
    with located(str(path)):
        return KnowledgeGraph.from_table(frame, key)


def _typed_cells(
    path: Path, key: str, sep: str | None, encoding: str, quoted: bool | None
) -> tuple[Any, str]:
    """The table as a DataFrame of text, and the key as its header spells it."""
    import pandas as pd

    layout, place = _KeyedLayout(False, names=(clean(key).casefold(),)), f"{path}, line"
    rows = split_delimited(read_lines(path, encoding), place, layout, sep, quoted).trimmed()
    top = [(int(rows.number[row]), rows.cells(row)) for row in range(min(len(rows), TOP_ROWS))]
    if not (found := find_header(top, layout, place)):
        first = quote(top[0][1] if top else [])
        raise InputError(f"{path}: no header has {quote(key)}. The first row is {first}.")
    header, rows = top[found[0]][1], below_header(rows, found[0])
    (position,) = found[1].positions or ()
    _check_width(rows, header)
    if not len(rows):
        raise InputError(f"{path}: the file has no items below its header.")
    rows.refuse(rows.pick([position]).has_empty_cell(), "lacks its item. Fill it in or remove it.")
    named = [at for at, label in enumerate(header) if label]  # pandas saves its index unnamed.
    cells = [[rows.texts[code] for code in rows.column(at).tolist()] for at in named]
    labels = [header[at] for at in named]
    return pd.DataFrame(zip(*cells, strict=True), columns=labels), header[position]


@dataclass(frozen=True)
class _KeyedLayout(PairLayout):
    """Its header is the row that has the one name."""

    def under(self, header: Sequence[str]) -> Columns | None:
        words = [clean(cell).casefold() for cell in header]
        is_header = len(words) > 1 and self.names[0] in words
        return Columns((words.index(self.names[0]),)) if is_header else None


def _item_columns(header: Sequence[str], key: str | None) -> list[int]:
    words = [cell.strip('"\n ').casefold() for cell in header]
    if key and clean(key).casefold() in words:
        return [words.index(clean(key).casefold())]
    return matches(words, "item", _ITEM_LABEL)


def _separator(lines: Sequence[str], key: str | None) -> str:
    """A tab, which keeps `I, Robot` whole, unless another character parts the lines into cells."""
    top = [line for line in lines[:TOP_ROWS] if line.strip()]
    bare = [re.sub(r'"[^"]*"', "", line) for line in top]
    for sep in ";|," if top and "\t" not in top[0] else "":
        split = [line for line in bare if sep in line]
        if sep in bare[0] and 2 * len(split) > len(bare):
            has_header = len(top) > 1 and _item_columns(top[0].split(sep), key)
            if has_header or (len(split) == len(bare) and f"{sep} " not in bare[0]):
                return sep
    return "\t"


def _check_width(rows: Rows, header: Sequence[str]) -> None:
    rows.refuse(
        rows.width > len(header),
        "has more cells than the header. Put double quotes around a name that holds the separator.",
    )
