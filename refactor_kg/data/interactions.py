"""Reading who has which item, from files, DataFrames and lists of pairs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from refactor_kg.data.delimited import split_delimited
from refactor_kg.data.json_lines import decode_line, json_name
from refactor_kg.data.names import as_name, quote
from refactor_kg.data.pair_layout import ITEM_WORD, PairLayout, pairs_in_table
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
from refactor_kg.data.rows import NumberedRow, Rows
from refactor_kg.data.tabular import located
from refactor_kg.errors import InputError


@dataclass(frozen=True)
class Interactions:
    """Rows of a user and an item, in the order of their source."""

    rows: Rows

    def __len__(self) -> int:
        return len(self.rows)


def read_interactions(
    source: Any,
    columns: Sequence[str] | Sequence[int] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
) -> Interactions:
    """From a TSV, CSV, JSON Lines or Parquet file, a DataFrame, or (user, item) pairs.

    `columns` gives the user's and the item's, by name or by position from 0. The other options
    are those of `read_facts`.
    """
    if isinstance(source, Interactions):
        return source
    layout = PairLayout.with_columns(columns)
    if hasattr(source, "columns"):
        rows = _in_frame(source, layout)
    elif isinstance(source, str | os.PathLike):
        rows = _in_file(source, layout, sep, encoding, quoted)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        rows = Rows.collect(_listed(source), "pair")
    else:
        raise InputError(
            f"Expected a file, a DataFrame or (user, item) pairs, not {quote(source)}."
        )
    rows.refuse(rows.has_empty_cell(), "lacks its user or its item. Fill it in or remove it.")
    return Interactions(rows)


def read_items(path: str | os.PathLike[str], encoding: str = "utf-8") -> list[str]:
    """The names in a file of one item to a line, under an optional header such as `item`."""
    lines, place = read_lines(as_path(path), encoding), f"{path}, line"
    rows = split_delimited(lines, place, PairLayout(False), "\t", None).trimmed()
    rows.refuse(rows.width > 1, "has several cells, but the file must have one item to a line.")
    names = [rows.texts[code] for code in rows.code.tolist()]
    return names[1:] if names and ITEM_WORD.fullmatch(names[0].casefold()) else names


def _listed(pairs: Iterable[Any]) -> Iterator[NumberedRow]:
    for number, pair in enumerate(pairs, 1):
        with located(f"pair {number}"):
            is_listed = isinstance(pair, Iterable) and not isinstance(pair, str | Mapping | set)
            if not is_listed or len(names := list(pair)) != 2:
                raise InputError(f"expected (user, item), not {quote(pair)}.")
            yield number, [as_name(name) for name in names]


def _in_frame(frame: Any, layout: PairLayout) -> Rows:
    from refactor_kg.data.frames import FRAME_ROW, check_frame, column_texts, without_blank_rows

    check_frame(frame)
    with located("DataFrame"):
        positions = layout.columns_of([str(label) for label in frame.columns])
    texts = [column_texts(frame.iloc[:, position]) for position in positions]
    return without_blank_rows(Rows.collect(enumerate(zip(*texts, strict=True)), FRAME_ROW), frame)


def _in_file(
    source: Any, layout: PairLayout, sep: str | None, encoding: str, quoted: bool | None
) -> Rows:
    check_separator(sep)
    path = as_path(source)
    if (suffix := readable_suffix(path)) in RDF:
        raise InputError(f"{path}: interactions are a table of users and items, not RDF.")
    if suffix in PARQUET:
        from refactor_kg.data.parquet import parquet_frame

        frame = parquet_frame(read_content(path), str(path))
        with located(str(path)):
            return _in_frame(frame, layout)
    lines, place = read_lines(path, encoding), f"{path}, line"
    if suffix in JSON_LINES:
        rows = Rows.collect(_in_json(lines, place, layout), place)
    else:
        rows = pairs_in_table(split_delimited(lines, place, layout, sep, quoted).trimmed(), layout)
    if not len(rows):
        raise InputError(f"{place} 1: the file is empty, or has no interactions below its header.")
    return rows


def _in_json(lines: Iterable[str], place: str, layout: PairLayout) -> Iterator[NumberedRow]:
    columns_of: dict[tuple[str, ...], Sequence[int]] = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            with located(f"{place} {number}"):
                if not isinstance(record := decode_line(line), dict):
                    raise InputError(f"expected an object on each line, not {quote(record)}.")
                if (keys := tuple(record)) not in columns_of:
                    columns_of[keys] = layout.columns_of(keys)
                yield number, [json_name(record[keys[at]]) for at in columns_of[keys]]
