"""Facts from a wide table: one row per entity, one column per relation."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from numbers import Integral

import numpy as np
import pandas as pd

from refactor_kg.errors import InputError, warn
from refactor_kg.facts.names import as_name, clean, quote, quote_some
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.tables.ambiguity import TOTALS, are_totals
from refactor_kg.tables.cell_words import MAYBE_MISSING, SURELY_MISSING
from refactor_kg.tables.frames import COLLECTIONS, FRAME_ROW, check_frame, column_texts

_IDENTIFIER_LABEL = re.compile(r"(?i:(^|[\W_])(id|key|ref|code|zip|postcode|sku)s?)$|[a-z]I[dD]$")
_LEADING_ZERO = r"0\d+"
_NUMBER_AS_TYPED = r"[-+]?[$€£¥]? ?\d[\d.,' ]*(?: ?(?:[%$€£¥°]|[a-zA-Z°µ/²³]{1,4}))?"
_DATE_AS_TYPED = r"\d{1,4}[./-]\w{1,3}[./-]\d{1,4}(?:[ T][\d:]+)?|\w+ \w+,? \d{4}"
_MEASURED_SHARE = 0.8
_SMALLEST_SERIAL_KEY = 1000


def facts_in_wide_table(
    frame: pd.DataFrame,
    key: Hashable,
    measurements: Collection[Hashable] | None = None,
    bins: int = 5,
    place: str | None = None,
) -> tuple[Rows, list[str]]:
    """The facts `column(key, cell)`, and every key.

    With a `place`, the frame's index must hold the rows' numbers.
    """
    frame = _checked(frame, key, measurements, bins)
    numbers = frame.index.tolist() if place else range(len(frame))
    frame, place = frame.reset_index(drop=True), place or FRAME_ROW
    keys = [clean(text) for text in column_texts(frame[key])]
    key_set = set(keys) - {""}
    texts = {label: _cell_texts(frame[label]) for label in frame.columns.drop([key])}
    last = len(keys) - 1
    if last > 0 and are_totals(keys[last], [c for t in texts.values() for c in t[t.index == last]]):
        raise InputError(f"{place} {numbers[last]}: {quote(keys[last])} {TOTALS}")
    columns: dict[Hashable, pd.Series] = {}
    for label, cells in texts.items():
        stated = cells[~cells.isin(MAYBE_MISSING)]  # Among numbers, NA is no name.
        is_measured = (
            _is_measured(stated, key_set) if measurements is None else label in measurements
        )
        columns[label] = (
            _binned(stated, _measurements(stated, place, numbers), bins) if is_measured else cells
        )
    rows = Rows.collect(_facts(keys, columns, numbers), place)
    rows.refuse(rows.has_empty_cell(), f"has no {quote(key)}. Fill it in or remove the row.")
    sharing = (named := pd.Series(keys))[named.duplicated(keep=False)]
    distinct = sharing[~frame.loc[sharing.index].astype(str).duplicated()]
    if repeated := list(distinct[distinct.duplicated() & (distinct != "")].unique()):
        names = quote_some(repeated)
        warn(f"Different rows have the same {quote(key)}, so they are merged: {names}.")
    return rows, [name for name in keys if name]


def _checked(
    frame: pd.DataFrame, key: Hashable, measurements: Collection[Hashable] | None, bins: int
) -> pd.DataFrame:
    check_frame(frame)
    if not isinstance(bins, Integral) or bins < 1:
        raise InputError(f"bins must be a positive whole number, not {quote(bins)}.")
    if isinstance(measurements, str) or not isinstance(measurements, Collection | None):
        raise InputError(f"measurements must be a list of columns, not {quote(measurements)}.")
    if frame.index.name is not None and frame.index.name == key and key not in frame.columns:
        frame = frame.reset_index()
    labels = list(frame.columns)
    if len({clean(str(label)) for label in labels}) < len(labels):
        raise InputError(f"Two of the columns {quote(labels)} have one name. Rename one of them.")
    for label in (key, *(() if measurements is None else measurements)):
        if label not in labels:
            raise InputError(f"There is no column {quote(label)} among {quote(labels)}.")
    return frame


def _cell_texts(column: pd.Series) -> pd.Series:
    """The filled cells as text, indexed by row. A cell that holds a list gives several."""
    if column.dtype == object and any(isinstance(cell, COLLECTIONS) for cell in column):
        column = column.map(lambda c: sorted(c, key=str) if isinstance(c, set | frozenset) else c)
        column = column.explode()
    texts = [clean(text) for text in column_texts(column)]
    cells = pd.Series(texts, index=column.index, name=column.name, dtype=object)
    return cells[~cells.isin(["", *SURELY_MISSING])]


def _is_measured(cells: pd.Series, keys: set[str]) -> bool:
    """Whether the cells are numbers or dates, rather than names."""
    if cells.empty or _IDENTIFIER_LABEL.search(str(cells.name)):
        return False
    if cells.str.fullmatch(_LEADING_ZERO).any():
        return False
    values = _parsed(cells)
    if values.notna().mean() < _MEASURED_SHARE and not _are_typed_measurements(cells):
        return False
    if cells.isin(keys).all():
        # An age is among the keys 1, 2, 3, … by chance, but hardly among serial numbers.
        if values.dtype.kind != "f" or not values.min() < _SMALLEST_SERIAL_KEY:
            return False
        warn(
            f"The column {quote(cells.name)} is read as a measurement, though all its values are "
            "keys too. List the measured columns in measurements= to settle it."
        )
    return True


def _are_typed_measurements(cells: pd.Series) -> bool:
    """Whether a crowd of different cells look like 1,75 or 70 kg or 01/02/2024."""
    looks_measured = cells.str.fullmatch(f"{_NUMBER_AS_TYPED}|{_DATE_AS_TYPED}")
    return cells.nunique() > max(20, len(cells) / 2) and looks_measured.mean() >= _MEASURED_SHARE


def _parsed(cells: pd.Series) -> pd.Series:
    """As numbers, ISO dates or durations, whichever reads most cells; the others are missing."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if numbers.notna().all():
        return numbers
    iso_dates = cells.where(cells.str.match(r"\d{4}-\d\d"))
    dates = pd.to_datetime(iso_dates, errors="coerce", format="ISO8601", utc=True)
    durations = pd.to_timedelta(cells.where(cells.str.match(r"-?\d+ days ")), errors="coerce")
    return max(numbers, dates, durations, key=lambda values: values.count())


def _measurements(cells: pd.Series, place: str, numbers: Sequence[int]) -> pd.Series:
    values = _parsed(cells)
    unread = cells[values.isna().to_numpy()]
    if len(unread):
        raise InputError(
            f"{place} {numbers[unread.index[0]]}: the column {quote(cells.name)} holds "
            f"measurements, but {quote(unread.iloc[0])} is neither a plain number nor an ISO "
            "date. Write it like 1234.5 or 2024-01-31. To keep the cells as names, leave the "
            "column out of from_table's measurements=."
        )
    return values


def _binned(cells: pd.Series, values: pd.Series, bins: int) -> pd.Series:
    """Each cell as the name of its quantile bin, which states the range: "age: 18 to 25"."""
    rank = values.rank(method="dense" if values.nunique() <= bins else "min").to_numpy(int) - 1
    group = rank if values.nunique() <= bins else rank * bins // len(rank)
    ordered = np.argsort(rank, kind="stable")
    ranges = cells.iloc[ordered].groupby(group[ordered]).agg(["first", "last"])
    names = {
        number: f"{cells.name}: {low}" + ("" if low == high else f" to {high}")
        for number, low, high in ranges.itertuples()
    }
    return pd.Series([names[number] for number in group], index=cells.index, dtype=object)


def _facts(
    keys: list[str], columns: dict[Hashable, pd.Series], numbers: Sequence[int]
) -> Iterator[NumberedRow]:
    for label, cells in columns.items():
        relation = as_name(str(label))
        for row, cell in zip(cells.index, cells, strict=True):
            yield numbers[row], (relation, keys[row], cell)
