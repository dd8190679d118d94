"""Tables from DataFrames, which is also what Parquet and JSON objects become."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import clean, quote
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.arrow import encoded
from refactor_kg.tables.grid import TOP_ROWS, find_header
from refactor_kg.tables.schema import Options, Schema
from refactor_kg.tables.table import Table, located
from refactor_kg.tables.words import folded

FRAME_ROW = "DataFrame row"
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True, eq=False)
class FrameCells:
    frame: pd.DataFrame  # Its index holds the rows' numbers.
    place: str
    is_lenient: bool = False  # A list or a mapping is shown as text, and not refused.

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def width(self) -> Tensor:
        return torch.full((len(self),), self.frame.shape[1])

    def pick(self, positions: Sequence[int]) -> Rows:
        ptr = torch.arange(len(self) + 1) * len(positions)
        number = torch.tensor(self.frame.index.to_numpy(np.int64))
        return encoded(list(map(self._column, positions)), ptr, number, self.place)

    def keep(self, width: Tensor) -> FrameCells:
        return replace(self, frame=self.frame[(width > 0).numpy()])

    def refuse(self, faulty: Tensor, cause: str, *remedies: Remedy) -> None:
        if faulty.any():
            rows = replace(self.keep(faulty), is_lenient=True).pick(range(self.frame.shape[1]))
            rows.refuse(rows.width > 0, cause, *remedies)

    def _column(self, position: int) -> pa.Array:
        if position >= self.frame.shape[1] or not len(self):
            return pa.repeat(pa.scalar("", pa.large_string()), len(self))
        column = self.frame.iloc[:, position]
        with suppress(InputError, UnicodeError):
            is_text = isinstance(column.dtype, pd.StringDtype)
            texts = pa.array(column if is_text else column_texts(column), pa.large_string())
            return pa.concat_arrays(getattr(texts, "chunks", [texts])).fill_null("")
        names = []
        for number, value in column.items():
            with located(f"{self.place} {number}: Column {quote(column.name)}"):
                is_nested = self.is_lenient and isinstance(value, (*COLLECTIONS, dict, bytes))
                names.append(str(value) if is_nested else clean(cell_text(value)))
        return pa.array(names, pa.large_string())


def frame_table(
    frame: pd.DataFrame, schema: Schema, options: Options, place: str | None = None
) -> Table:
    """With a `place`, the frame's index must hold the rows' numbers."""
    check_frame(frame)
    if frame.index.name is not None and "id" in schema.order and frame.index.name not in frame:
        frame = frame.reset_index()
    frame = _without_blank_rows(frame if place else frame.reset_index(drop=True))
    if not schema.names and any("entity_1" in form for form in schema.forms):
        frame = _with_entity_columns(frame)
    cells = FrameCells(frame, place or FRAME_ROW)
    header = [] if list(frame) == list(range(frame.shape[1])) else list(map(str, frame))
    if not (schema.names or schema.positions or options.header is False or schema.form_of(header)):
        # pandas takes a table's title for its labels, and the real header would become a row.
        top = [list(map(str, row)) for row in frame.head(TOP_ROWS).to_numpy(object).tolist()]
        if len(schema.order) > 2 and (index := find_header(top, schema)) is not None:
            raise InputError(
                f"{cells.place} {frame.index[index]}: {quote(top[index])} looks like the table's "
                f"header. Make it the columns' labels, or pass columns=(0, 1, 2) if it is "
                f"{schema.row}.",
                Remedy.COLUMNS,
            )
    if schema.names and not schema.has_names(header):
        header = list(map(str, frame))
    where = f"{place} {frame.index[0] if len(frame) else 0}" if place else "DataFrame"
    return Table(cells, header, where, schema, options)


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


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    blank = np.arange(len(frame))
    for at in range(frame.shape[1]):
        column = frame.iloc[:, at].iloc[blank]
        is_blank = column.isna().to_numpy()
        if isinstance(column.dtype, pd.StringDtype):
            is_blank = is_blank | column.str.strip().eq("").to_numpy(bool, na_value=True)
        elif column.dtype.kind == "O":
            is_blank = is_blank | np.array([type(c) is str and not c.strip() for c in column], bool)
        blank = blank[is_blank]
    return frame.drop(index=frame.index[blank]) if len(blank) else frame


def _with_entity_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A list of `entities` in each row becomes `entity_1`, `entity_2`, …"""
    labels = [label for label in frame if folded(label) == "entities"]
    if len(labels) != 1 or not all(map(pd.api.types.is_list_like, frame[labels[0]].dropna())):
        return frame
    rows = [list(names) if isinstance(names, COLLECTIONS) else [] for names in frame[labels[0]]]
    columns = list(zip_longest(*rows)) or [(None,) * len(frame)]
    named = {f"entity_{i}": cells for i, cells in enumerate(columns, 1)}
    entities = pd.DataFrame(named, index=frame.index, dtype=object)
    return pd.concat([frame.drop(columns=labels), entities], axis=1)
