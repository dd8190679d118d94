"""Arrow's arrays: numbering their texts, and reading and writing Parquet."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.names import clean
from refactor_kg.facts.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def as_tensor(numbers: pa.Array) -> Tensor:
    return torch.from_numpy(numbers.to_numpy().astype(np.int64))


def encoded(columns: Sequence[pa.Array], ptr: Tensor, number: Tensor, place: str) -> Rows:
    """Rows from columns of large strings, or from one array with all cells in order."""
    coded = pa.chunked_array([pa.array([""], pa.large_string()), *columns]).dictionary_encode()
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in coded.chunks], dtype=np.int64)
    code = codes[1:].reshape(len(columns), -1).T.ravel()
    texts = coded.chunks[-1].dictionary.to_numpy(zero_copy_only=False).tolist()
    rows, cleaned = Rows(texts, torch.from_numpy(code), ptr, number, place), list(map(clean, texts))
    return rows if cleaned == texts else rows.with_texts(cleaned)


def parquet_frame(content: bytes, source: str, partition: Mapping[str, str]) -> pd.DataFrame:
    """A named index of pandas is a column like any other, and whole numbers never become floats.

    `partition` has the columns that the file's folders hold in their names.
    """
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        names = table.column_names
        kept = [at for at, name in enumerate(names) if not _UNNAMED_INDEX.fullmatch(name)]
        table = pa.table([_as_text(table.column(at)) for at in kept], [names[at] for at in kept])
        frame = table.to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{source}: can't read the file as Parquet: {error}") from None
    return frame.assign(**{name: cell for name, cell in partition.items() if name not in names})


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


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Some writers don't mark their text as text."""
    try:
        return column.cast(pa.string()) if pa.types.is_binary(column.type) else column
    except pa.ArrowInvalid:
        return column
