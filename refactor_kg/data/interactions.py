"""Reading who has which item, from files, DataFrames and lists of pairs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from refactor_kg.data.files import JSON_LINES, PARQUET, RDF, as_path
from refactor_kg.data.input_file import InputFile
from refactor_kg.data.json_lines import json_name, json_objects
from refactor_kg.data.names import as_name, quote
from refactor_kg.data.pair_layout import PairLayout, pairs_in_table
from refactor_kg.data.rows import NumberedRow, Rows
from refactor_kg.data.tabular import located
from refactor_kg.errors import InputError


@dataclass(frozen=True)
class Interactions:
    """Rows of a user and an item, in the order of their source."""

    rows: Rows
    order_is_assumed: bool = False  # Neither a header nor `columns=` said which column is which.
    may_have_header: bool = False  # The first row is a file's first, and may be an unknown header.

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
        pairs = _in_frame(source, layout)
    elif isinstance(source, str | os.PathLike):
        pairs = _in_file(InputFile(as_path(source), sep, encoding, quoted), layout)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        rows = Rows.collect(_listed(source), "pair")
        pairs = Interactions(rows.pick(layout.positions or (0, 1)), columns is None)
    else:
        raise InputError(
            f"Expected a file, a DataFrame or (user, item) pairs, not {quote(source)}."
        )
    is_short = pairs.rows.has_empty_cell()
    pairs.rows.refuse(is_short, "lacks its user or its item. Fill it in or remove it.")
    return pairs


def _listed(pairs: Iterable[Any]) -> Iterator[NumberedRow]:
    for number, pair in enumerate(pairs, 1):
        with located(f"pair {number}"):
            is_listed = isinstance(pair, Iterable) and not isinstance(pair, str | Mapping | set)
            if not is_listed or len(names := list(pair)) != 2:
                raise InputError(f"expected (user, item), not {quote(pair)}.")
            yield number, [as_name(name) for name in names]


def _in_frame(frame: Any, layout: PairLayout) -> Interactions:
    from refactor_kg.data.frames import FRAME_ROW, check_frame, column_texts, without_blank_rows

    check_frame(frame)
    labels = [str(label) for label in frame.columns]
    with located("DataFrame"):
        positions = layout.columns_of(labels)
    texts = [column_texts(frame.iloc[:, position]) for position in positions]
    rows = Rows.collect(enumerate(zip(*texts, strict=True)), FRAME_ROW)
    is_assumed = not (layout.positions or layout.under(labels))
    return Interactions(without_blank_rows(rows, frame), is_assumed)


def _in_file(file: InputFile, layout: PairLayout) -> Interactions:
    if file.suffix in RDF:
        raise InputError(f"{file.path}: interactions are a table of users and items, not RDF.")
    if file.suffix in PARQUET:
        frame = file.parquet_frame()
        with located(str(file.path)):
            return _in_frame(frame, layout)
    if file.suffix in JSON_LINES:
        rows, is_assumed = Rows.collect(_in_json(file, layout), file.place), False
    else:
        table = file.delimited_rows(layout)
        rows = pairs_in_table(table, layout)
        is_assumed = not layout.positions and len(rows) == len(table)
    if not len(rows):
        raise InputError(
            f"{file.place} 1: the file is empty, or has no interactions below its header."
        )
    return Interactions(rows, is_assumed, is_assumed)


def _in_json(file: InputFile, layout: PairLayout) -> Iterator[NumberedRow]:
    columns_of = cache(layout.columns_of)
    for number, record in json_objects(file.lines(), file.place):
        with located(f"{file.place} {number}"):
            keys = tuple(record)
            yield number, [json_name(record[keys[at]]) for at in columns_of(keys)]
