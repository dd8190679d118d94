"""Reading who has which item, from files, DataFrames and lists of pairs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import as_name, quote
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.io.files import JSON_LINES, PARQUET, RDF, as_path
from refactor_kg.io.input_file import InputFile
from refactor_kg.io.interactions.pair_layout import PairLayout, pairs_in_table
from refactor_kg.io.interactions.ratings import ALL, FurtherColumn, counted_rows, refuse_verdicts
from refactor_kg.tables.json_lines import json_name, json_objects
from refactor_kg.tables.tabular import find_header, located, top_rows

_JsonColumns = dict[str, tuple[int, dict[int, str]]]  # Each key's position, and its cells by line.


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
    keep: str | None = None,
) -> Interactions:
    """From a TSV, CSV, JSON Lines or Parquet file, a DataFrame, or (user, item) pairs.

    `columns` gives the user's and the item's, by name or by position from 0. `keep` says which
    rows count, if there are ratings or dislikes: `"rating>=4"`, `"liked=yes"`, `"2>0"` by position,
    or `"all"`. The other options are those of `read_facts`.
    """
    if isinstance(source, Interactions):
        if keep not in (None, ALL):
            raise InputError(
                "These interactions are read already: give keep= to that call.", Remedy.KEEP
            )
        return source
    layout = PairLayout.with_columns(columns)
    if hasattr(source, "columns"):
        pairs = _in_frame(source, layout, keep)
    elif isinstance(source, str | os.PathLike):
        pairs = _in_file(InputFile(as_path(source), sep, encoding, quoted), layout, keep)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        rows = counted_rows(Rows.collect(_listed(source), "pair"), [], keep)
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


def _in_frame(frame: Any, layout: PairLayout, keep: str | None) -> Interactions:
    from refactor_kg.tables.frames import check_frame

    check_frame(frame)
    labels = [str(label) for label in frame.columns]
    if not layout.is_stated and len(labels) > 2 and list(frame) == list(range(len(labels))):
        # As in a file without a header, `keep` accounts for the further columns.
        rows, further = _frame_columns(frame, (0, 1))
        if keep is not None:
            return Interactions(counted_rows(rows, further, keep), order_is_assumed=True)
        refuse_verdicts(rows, further)
    with located("DataFrame"):
        positions = layout.columns_of(labels)
    is_assumed = not (layout.positions or layout.under(labels))
    return Interactions(counted_rows(*_frame_columns(frame, positions), keep), is_assumed)


def _frame_columns(frame: Any, positions: Sequence[int]) -> tuple[Rows, list[FurtherColumn]]:
    from refactor_kg.tables.frames import FRAME_ROW, column_texts, without_blank_rows

    texts = [column_texts(frame.iloc[:, position]) for position in positions]
    rows = without_blank_rows(Rows.collect(enumerate(zip(*texts, strict=True)), FRAME_ROW), frame)

    def cells(position: int, step: int) -> list[str]:
        column = frame.iloc[:, position].iloc[rows.number[::step].numpy()]
        # A further column may hold anything, such as lists.
        return column_texts(column.map(str, "ignore") if column.dtype == object else column)

    others = (at for at in range(frame.shape[1]) if at not in positions)
    return rows, [FurtherColumn(at, str(frame.columns[at]), partial(cells, at)) for at in others]


def _in_file(file: InputFile, layout: PairLayout, keep: str | None) -> Interactions:
    if file.suffix in RDF:
        raise InputError(f"{file.path}: interactions are a table of users and items, not RDF.")
    if file.suffix in PARQUET:
        frame = file.parquet_frame()
        with located(str(file.path)):
            return _in_frame(frame, layout, keep)
    if file.suffix in JSON_LINES:
        rows, is_assumed = counted_rows(*_json_columns(file, layout), keep), False
    else:
        table = file.delimited_rows(layout)
        rows = pairs_in_table(table, layout, keep)
        is_assumed = not (layout.positions or find_header(top_rows(table), layout, table.place))
    if not len(rows):
        raise InputError(
            f"{file.place} 1: the file is empty, or has no interactions below its header."
        )
    return Interactions(rows, is_assumed, is_assumed and bool(rows.number[0] == table.number[0]))


def _json_columns(file: InputFile, layout: PairLayout) -> tuple[Rows, list[FurtherColumn]]:
    others: _JsonColumns = {}
    rows = Rows.collect(_in_json(file, layout, others), file.place)

    def cells(by_line: dict[int, str], step: int) -> list[str]:
        return [by_line.get(number, "") for number in rows.number[::step].tolist()]

    found = others.items()
    return rows, [FurtherColumn(at, key, partial(cells, by_line)) for key, (at, by_line) in found]


def _in_json(file: InputFile, layout: PairLayout, others: _JsonColumns) -> Iterator[NumberedRow]:
    """The pairs. It notes the other keys' values in `others`, since a pipe is read only once."""
    columns_of = cache(layout.columns_of)
    for number, record in json_objects(file.lines(), file.place):
        with located(f"{file.place} {number}"):
            positions = columns_of(keys := tuple(record))
            for at, (key, value) in enumerate(record.items()):
                if at not in positions and isinstance(value, str | bool):
                    others.setdefault(key, (at, {}))[1][number] = json_name(value)
            yield number, [json_name(record[keys[at]]) for at in positions]
