"""Reading who has which item, from files, DataFrames and lists of pairs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact_table import expand_ranges
from refactor_kg.facts.names import as_name, quote
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.io.interactions.ratings import ALL, FurtherColumn, counted_rows, refuse_verdicts
from refactor_kg.io.sources import read_tables
from refactor_kg.tables.schema import Options, Schema
from refactor_kg.tables.table import QUOTE_IT, Table, located
from refactor_kg.tables.words import columns_of

PAIRS = Schema("an interaction", (("user", "item"),))

_LISTS = "If each row is a user and then all of their items, pass lists=True."


@dataclass(frozen=True)
class Interactions:
    """Rows of a user and an item, in the order of their source."""

    rows: Rows
    order_is_assumed: bool = False  # Neither a header nor `columns=` said which column is which.
    may_have_header: bool = False  # The first row is a file's first, and may be an unknown header.

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Interactions(rows={len(self)})"


def read_interactions(
    source: Any,
    columns: Sequence[str] | Sequence[int] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
    keep: str | None = None,
    *,
    header: bool | None = None,
    skip_bad_rows: bool = False,
    lists: bool = False,
    na_values: Sequence[str] | None = None,
) -> Interactions:
    """Read which user has which item, for a `Recommender`.

    Args:
        source: A table in any format that `read_facts` takes, a DataFrame, or (user, item) pairs.
        columns: The user's column and the item's, by name or by position from 0.
        sep: The character between cells. By default it is found from the first rows.
        encoding: The text encoding of a file without a byte order mark.
        quoted: False if double quotes are always part of the names; True to trust them even where a
            quoted cell seems to swallow whole rows.
        keep: Which rows count, if there are ratings or dislikes: `"rating>=4"`, `"liked=yes"`,
            `"2>0"` by position, or `"all"`.
        header: Whether the first row is a header. By default its words tell.
        skip_bad_rows: True to leave out the rows with a missing cell, with a warning.
        lists: True if each row is a user and then any number of items.
        na_values: The cells that mark a missing value, as in `read_facts`.

    Returns:
        The pairs, to give to `Recommender.fit`. `len` counts them.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("ratings.csv").write_text("user,item,rating\\nann,Alien,5\\nann,Heat,2\\n")
        >>> len(rk.read_interactions("ratings.csv", keep="rating>=4"))
        1
    """
    if isinstance(source, Interactions):
        if keep not in (None, ALL):
            raise InputError(
                "These interactions are read already: give keep= to that call.", Remedy.KEEP
            )
        return source
    schema = PAIRS.with_columns(columns, 2, 2)
    if lists and (columns or keep not in (None, ALL)):
        raise InputError("lists=True takes no choice of columns or of rows.", Remedy.LISTS)
    if hasattr(source, "columns") or isinstance(source, str | os.PathLike):
        schema = replace(schema, is_ragged=lists, has_lists=lists)
        options = Options(header, sep, encoding, quoted, skip_bad_rows, na_values=na_values)
        tables = read_tables(source, schema, options)
        if not tables:
            raise InputError(f"{source}, line 1: the file is empty, or has no interactions.")
        parts = [_in_lists(table) if lists else _in_table(table, keep) for table in tables]
        return replace(parts[0], rows=_joined([part.rows for part in parts]))
    if not isinstance(source, Iterable) or isinstance(source, Mapping):
        raise InputError(
            f"Expected a file, a DataFrame or (user, item) pairs, not {quote(source)}."
        )
    rows = counted_rows(Rows.collect(_listed(source), "pair"), [], keep)
    if max(schema.positions, default=0) > 1:
        raise InputError(f"A pair has the columns 0 and 1, not {quote(columns)}.")
    return Interactions(rows.pick(schema.positions or (0, 1)), columns is None)


def _listed(pairs: Iterable[Any]) -> Iterator[NumberedRow]:
    for number, pair in enumerate(pairs, 1):
        with located(f"pair {number}"):
            is_listed = isinstance(pair, Iterable) and not isinstance(pair, str | Mapping | set)
            if not is_listed or len(names := list(pair)) != 2:
                raise InputError(f"expected (user, item), not {quote(pair)}.")
            yield number, [as_name(name) for name in names]


def _joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    rows = ((n, part.cells(row)) for part in parts for row, n in enumerate(part.number.tolist()))
    return Rows.collect(rows, parts[0].place)


def _in_table(table: Table, keep: str | None) -> Interactions:
    is_assumed = not (table.stated or table.form)
    positions = (1, 0) if is_assumed and _is_swapped(table.header) else table.positions()
    is_text = isinstance(table.cells, Rows)
    hint = "For cells that aren't separated by tabs, commas or semicolons, pass sep=."
    advice = (hint, Remedy.SEP) if is_text and not table.header else ()
    table = table.without_bad_rows(table.pick(positions).has_empty_cell(), *advice)
    rows, width = table.pick(positions), max([2, *table.cells.width[:1000].tolist()])
    labels = [label or f"Unnamed: {at}" for at, label in enumerate(table.header)] or [""] * width
    further = [
        FurtherColumn(at, label, partial(table.lenient().texts, at))
        for at, label in enumerate(labels)
        if at not in positions
    ]
    if not table.header and len(table):
        _check_further_cells(table, rows, further, keep)
    may_have_header = is_assumed and is_text and not table.header and table.options.header is None
    counted = counted_rows(rows, further, keep)
    table.warn_of_missing_values(counted)
    is_first = bool(len(counted) and counted.number[0] == rows.number[0])
    return Interactions(counted, is_assumed, may_have_header and is_first)


def _is_swapped(header: Sequence[str]) -> bool:
    """Of two columns, one word is enough to tell both."""
    return len(header) == 2 and bool(
        columns_of("item", header[:1]) + columns_of("user", header[1:])
    )


def _check_further_cells(
    table: Table, pairs: Rows, further: Sequence[FurtherColumn], keep: str | None
) -> None:
    """Without a header, only `keep=` or `columns=` accounts for them."""
    if table.stated:
        return
    width = table.cells.width
    usual = max(2, int(width.median()))
    cause = "has more than {} cells, and no header names the others. " + f"{_LISTS} {QUOTE_IT}"
    table.cells.refuse(width > usual, cause.format(usual), Remedy.LISTS)
    if keep is None and (width > 2).any():
        if (width == usual).all():
            refuse_verdicts(pairs, further)
            cause += " To ignore the others, pass columns=(user, item), such as columns=(0, 1)."
        table.cells.refuse(width > 2, cause.format(2), Remedy.LISTS, Remedy.COLUMNS)


def _in_lists(table: Table) -> Interactions:
    rows = table.cells
    if not isinstance(rows, Rows):
        rows = table.pick(range(max([1, *rows.width[:1].tolist()])))
    rows = rows.blanked(table.options.missing).trimmed()
    table.warn_of_missing_values(rows)
    rows.refuse(rows.has_empty_cell(), "has an empty cell. Fill it in or remove it.")
    row, cell = expand_ranges(rows.ptr[:-1] + 1, rows.width - 1)
    code = torch.stack([rows.column(0)[row], rows.code[cell]], 1).flatten()
    ptr = torch.arange(len(row) + 1) * 2
    return Interactions(replace(rows, code=code, ptr=ptr, number=rows.number[row]))
