"""Parquet files. Importing this needs the `parquet` extra."""

import io
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd

from refactor_kg.errors import InputError
from refactor_kg.extras import needs_extra
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.frames import facts_in_frame
from refactor_kg.tables.header import Layout

with needs_extra("parquet", "pyarrow", "Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def facts_in_parquet(frame: pd.DataFrame, source: str, layout: Layout) -> Rows:
    return facts_in_frame(frame if layout.names else _with_entity_columns(frame), layout, source)


def parquet_frame(content: bytes, source: str) -> pd.DataFrame:
    try:
        return _frame(pq.ParquetFile(pa.BufferReader(content)).read())
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{source}: can't read the file as Parquet: {error}") from None


def parquet_bytes(columns: Sequence[str], rows: Sequence[Sequence[Any]], remark: bytes) -> bytes:
    arrays = [_array([row[i] for row in rows]) for i in range(len(columns))]
    buffer = io.BytesIO()
    pq.write_table(pa.table(arrays, names=list(columns), metadata={"refactor_kg": remark}), buffer)
    return buffer.getvalue()


def _array(values: list[Any]) -> pa.Array:
    """Whatever Arrow has no type for, such as a `Fact`, is written as its text."""
    try:
        return pa.array(values)
    except pa.ArrowException:
        return pa.array([None if value is None else str(value) for value in values])


def _frame(table: pa.Table) -> pd.DataFrame:
    """A named index of pandas is a column like any other, and whole numbers never become floats."""
    kept = [i for i, name in enumerate(table.column_names) if not _UNNAMED_INDEX.fullmatch(name)]
    columns = [_as_text_if_bytes(table.column(i)) for i in kept]
    table = pa.table(columns, names=[table.column_names[i] for i in kept])
    return table.to_pandas(integer_object_nulls=True)


def _as_text_if_bytes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Some writers don't mark their text as text."""
    try:
        return column.cast(pa.string()) if pa.types.is_binary(column.type) else column
    except pa.ArrowInvalid:
        return column


def _with_entity_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A list of `entities` in each row, as in JSON Lines, becomes `entity_1`, `entity_2`, …"""
    if list(frame.columns).count("entities") != 1:
        return frame
    if not all(map(pd.api.types.is_list_like, frame["entities"].dropna())):
        return frame
    rows = [[] if names is None else list(names) for names in frame["entities"]]
    columns = {f"entity_{i}": cells for i, cells in enumerate(zip_longest(*rows), 1)}
    entities = pd.DataFrame(columns, dtype=object)
    return pd.concat([frame.drop(columns="entities"), entities], axis=1)
