"""Facts from pandas, one fact to a row."""

import datetime
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
import torch

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.column_order import check_column_order
from refactor_kg.tables.header import (
    HEAD_WORDS,
    NAME_THE_COLUMNS,
    RELATION_WORDS,
    TAIL_WORDS,
    Columns,
    Layout,
)
from refactor_kg.tables.tabular import TOP_ROWS, facts_in_columns, located

FRAME_ROW = "DataFrame row"
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def facts_in_frame(frame: pd.DataFrame, layout: Layout, file: str | None = None) -> Rows:
    """`file` is where the frame came from, for messages."""
    check_frame(frame)
    labels = [str(label) for label in frame.columns]
    with located(file or "DataFrame"):
        columns = _columns(labels, layout)
    positions = columns.positions or range(frame.shape[1])
    with located(file) if file else nullcontext():
        texts = [column_texts(frame.iloc[:, position]) for position in positions]
    rows = Rows.collect(enumerate(zip(*texts, strict=True)), f"{file}, row" if file else FRAME_ROW)
    rows = without_blank_rows(rows, frame)
    is_stated = layout.under(labels) or layout.positions or layout.is_nary or columns.is_text
    if not is_stated:
        _refuse_header_below_labels(rows, frame, layout)
    facts = facts_in_columns(rows, Columns(None, columns.is_ragged, columns.is_text))
    if not is_stated:
        check_column_order(facts)
    return facts


def check_frame(frame: object) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {quote(frame)}.")


def column_texts(column: pd.Series) -> list[str]:
    if column.dtype.kind in "iu" and not column.hasnans:
        return list(map(str, column.tolist()))
    # tolist would widen a float32 0.1 to 0.10000000149.
    values = column.to_numpy() if column.dtype.kind == "f" else column.tolist()
    with located(f"Column {quote(column.name)}"):
        return [value if type(value) is str else cell_text(value) for value in values]


def cell_text(value: Any) -> str:
    """A cell as a name, or "" if it is missing."""
    if isinstance(value, (*COLLECTIONS, dict, bytes)):
        raise InputError(f"expected text or a number, not {quote(value)}.")
    if pd.isna(value):
        return ""
    # pandas turns a column of whole numbers into floats as soon as one cell is empty.
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def without_blank_rows(rows: Rows, frame: pd.DataFrame) -> Rows:
    """A row is blank only if the columns that aren't read are blank too."""
    suspects = rows.has_empty_cell().nonzero().flatten()
    cells = frame.iloc[suspects.numpy()].astype(object)
    is_empty = cells.isna() | cells.map(lambda cell: isinstance(cell, str) and not cell.strip())
    blank = suspects[torch.tensor(is_empty.all(axis=1).to_numpy(bool))]
    return rows.keep(rows.width.index_fill(0, blank, 0))


def _refuse_header_below_labels(rows: Rows, frame: pd.DataFrame, layout: Layout) -> None:
    """pandas takes a table's title for its labels, and the real header would become a fact."""
    for number, cells in enumerate(frame.head(TOP_ROWS).to_numpy(object).tolist()):
        with located(f"{rows.place} {number}"):
            if layout.under([str(cell) for cell in cells]):
                raise InputError(
                    f"{quote(cells)} looks like the table's header. Make it the columns' labels, "
                    "or pass columns=(0, 1, 2) if it is a fact.",
                    Remedy.COLUMNS,
                )


def _columns(labels: Sequence[str], layout: Layout) -> Columns:
    columns = layout.under(labels) or layout.text_column(labels)
    by_position = layout.is_nary or layout.positions or _is_in_triple_order(labels)
    if not columns and not layout.names and by_position:
        columns = layout.without_header()
    if not columns or not labels or max(columns.positions or [0]) >= len(labels):
        raise InputError(
            f"can't tell the facts from the columns {quote(labels)}. Pass {NAME_THE_COLUMNS} "
            'with three of them, or layout="nary" for a relation and then its entities.',
            Remedy.NARY,
            Remedy.COLUMNS,
        )
    return columns


def _is_in_triple_order(labels: Sequence[str]) -> bool:
    """Whether there are three columns, of which none is named for another place."""
    places = {"from": 0, "to": 2}
    for place, words in enumerate((HEAD_WORDS, RELATION_WORDS, TAIL_WORDS)):
        places.update(dict.fromkeys(words, place))
    return len(labels) == 3 and all(
        places.get(label.strip().casefold(), place) == place for place, label in enumerate(labels)
    )
