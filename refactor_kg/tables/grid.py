"""From rows of cells, as text files and spreadsheets have them, to tables: finding the header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.ambiguity import check_first_row, doubtful_header
from refactor_kg.tables.schema import Options, Schema, tier_of
from refactor_kg.tables.table import QUOTE_IT, Table
from refactor_kg.tables.words import key_of, meanings

TOP_ROWS = 50  # How far down a header may stand.

_RULE = re.compile(r"[-=+: ]{2,}")
_ROW_NAMES = (
    f"has a cell more than the header. {QUOTE_IT} Or, if the first cell only numbers the rows, as "
    "R does, start the header with a separator."
)


def top_rows(rows: Rows) -> list[list[str]]:
    return [rows.cells(row) for row in range(min(len(rows), TOP_ROWS))]


def find_header(top: Sequence[Sequence[str]], schema: Schema) -> int | None:
    """The first of these rows that is a header, or may be one."""
    for index, cells in enumerate(top):
        is_alone = index and len(cells) == 1 and len(schema.order) == 1  # A list has no title.
        if not is_alone and schema.is_header(cells, _others(top, index)) is not False:
            return index
    return None


def tables_in_grid(
    raw: Rows, schema: Schema, options: Options, may_split_names: bool = False
) -> list[Table]:
    """One table, or several if files with different headers were joined.

    `may_split_names` says that a name without quotes may have held the separator.
    """
    rows, implied = schema.prepared(_without_rules(raw.trimmed()))
    if not len(rows):
        return []
    index = None if options.header is False or implied else _header_row(rows, schema, options)
    if index is None:
        if schema.names and not schema.form_of(schema.names):
            raise InputError(
                f"{rows.where(0)}: no header has {', '.join(map(quote, schema.names))}. The first "
                f"row is {quote(rows.cells(0))}.",
                Remedy.COLUMNS,
            )
        if options.header is None and not implied and schema.doubts_first_row:
            check_first_row(rows, schema, options.known)
        header = schema.names or implied or ()
        _check_width(rows, len(header) or None, schema)
        # Names that no header has stand for the header, and so choose no columns.
        return [Table(rows, header, rows.where(0), replace(schema, names=()), options)]
    return list(_sections(raw, rows, index, schema, options, may_split_names))


def _others(top: Sequence[Sequence[str]], index: int) -> list[Sequence[str]]:
    return [cells for cells in top if set(cells) != set(top[index])]


def _without_rules(rows: Rows) -> Rows:
    """Printed tables have a line of dashes under their header."""
    ruled = [at for at, cells in enumerate(top_rows(rows)) if _is_rule(cells)]
    return rows.keep(rows.width.index_fill(0, torch.tensor(ruled), 0)) if ruled else rows


def _is_rule(cells: Sequence[str]) -> bool:
    return all(map(_RULE.fullmatch, filter(None, cells)))


def _header_row(rows: Rows, schema: Schema, options: Options) -> int | None:
    top = top_rows(rows)
    index = find_header(top, schema)
    if index is not None and (schema.names or _is_header(rows, index, schema, options)):
        return index
    fewest = min(len(schema.order), max(map(len, top)))  # A title has fewer cells.
    wide = (at for at, cells in enumerate(top) if len(cells) >= fewest)
    return next(wide) if options.header else None


def _is_header(rows: Rows, index: int, schema: Schema, options: Options) -> bool:
    """The rows above a header are skipped as a title, so none may be like those below."""
    top, known = top_rows(rows), options.known
    header, below = top[index], {cell for cells in top[index + 1 :] for cell in cells}
    above = [
        row for cells in top[:index] if len(row := [*filter(None, cells)]) >= len(schema.order)
    ]
    has_data_above = any(row[0] in known or below.intersection(row) for row in above)
    form = schema.form_of(header) or ()
    if has_data_above and (len(form) < len(schema.order) or tier_of(form, header)):
        return False
    if options.header:
        return True
    if all(name in known for name in header[: 3 if schema.doubts_first_row else 1]):
        return False
    if schema.is_header(header, _others(top, index)) is None:
        raise doubtful_header(rows, schema.row, index)
    if not has_data_above and not any(len(row) == len(header) > 2 for row in above):
        return True
    raise InputError(
        f"{rows.where(index)}: {quote(header)} looks like a header, but the rows above it look "
        f"like data. Pass header=True if they are a title, or header=False if every row is "
        f"{schema.row}. If files were joined, read them separately.",
        Remedy.HEADER,
        Remedy.NO_HEADER,
    )


def _sections(
    raw: Rows, rows: Rows, first: int, schema: Schema, options: Options, may_split_names: bool
) -> Iterator[Table]:
    headers = [first, *_later_headers(rows, first, schema)]
    keys = [list(map(key_of, rows.cells(row))) for row in headers]
    starts = [row for at, row in enumerate(headers) if not at or keys[at] != keys[at - 1]]
    width, index = rows.width.index_fill(0, torch.tensor(headers), 0), torch.arange(len(rows))
    for start, stop in pairwise([*starts, len(rows)]):
        body, header = rows.keep(width * (index > start) * (index < stop)), rows.cells(start)
        if not len(body):
            continue
        if _has_row_names(body, len(header)):
            if may_split_names and not schema.positions:
                body.refuse(body.width > len(header), _ROW_NAMES)
            header = ["", *header]
        elif not header[0] and not schema.positions and not schema.form_of(header):
            # pandas saves its index under an empty label.
            _check_width(body, len(header), schema)
            body, header = body.pick(range(1, len(header))), header[1:]
        else:
            _check_shifted_cells(raw, body, int(rows.number[start]), header, schema)
        _check_width(body, len(header), schema)
        if schema.names and not schema.has_names(header) and schema.form_of(schema.names):
            yield Table(body, schema.names, rows.where(start), replace(schema, names=()), options)
        else:
            yield Table(body, header, rows.where(start), schema, options)


def _later_headers(rows: Rows, first: int, schema: Schema) -> list[int]:
    """Joined files repeat their header, perhaps in another order or in other words."""
    header = rows.cells(first)
    keys = sorted(map(key_of, header))
    suspects = torch.arange(first + 1, len(rows))
    for at in [at for at, label in enumerate(header) if label][:2][::-1]:
        column = rows.column(at)[suspects]
        is_word = torch.zeros(len(rows.texts), dtype=torch.bool)
        codes = column.bincount().nonzero().flatten().tolist()
        is_word[[c for c in codes if _is_word(rows.texts[c], keys)]] = True
        suspects = suspects[is_word[column]]

    def is_header(cells: list[str]) -> bool:
        form = schema.form_of(cells) or ()
        return sorted(map(key_of, cells)) == keys or (len(form) > 2 and not tier_of(form, cells))

    return [row for row in suspects.tolist() if is_header(rows.cells(row))]


def _is_word(text: str, keys: Sequence[str]) -> bool:
    if text[-3:].isdecimal():  # Most ids, which are many, need no closer look.
        return text in keys
    return bool(key_of(text) and key_of(text) in keys) or bool(meanings(text))


def _has_row_names(body: Rows, width: int) -> bool:
    """R numbers the rows, and gives those numbers no label."""
    if body.width.median() != width + 1:
        return False
    names = [body.texts[code] for code in body.column(0).tolist()]
    are_numbers = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    return are_numbers and (len(names) > 1 or names == ["1"])


def _check_width(rows: Rows, width: int | None, schema: Schema) -> None:
    if width is None or schema.has_lists or rows.width.max() <= width:
        return
    usual, cause = int(rows.width.median()), "has more than {} cells, the header's number."
    if schema.positions:
        width = max(width, usual)
    if usual > width:
        advice = f"To ignore the others, pass positions from 0 as {schema.advice}."
        rows.refuse(
            rows.width > width, f"{cause.format(width)} {QUOTE_IT} {advice}", Remedy.COLUMNS
        )
    rows.refuse(rows.width > width, f"{cause.format(width)} {QUOTE_IT}")


def _check_shifted_cells(
    raw: Rows, body: Rows, line: int, header: Sequence[str], schema: Schema
) -> None:
    """A separator in a name pushes a cell into a spare column, and an empty one beyond it."""
    if not (form := schema.form_of(header)) or len(header) <= len(form):
        return

    def typed_width(numbers: Tensor) -> Tensor:
        return raw.width[torch.searchsorted(raw.number, numbers)]

    width = typed_width(body.number)
    is_wide = width > max(int(width.median()), int(typed_width(torch.tensor([line]))))
    cause = f"has more cells than the header and the other rows. {QUOTE_IT}"
    body.refuse(is_wide & (body.width > len(form)), cause)
