"""From a table's rows to rows of facts: finding its header, and checking what lies below."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from refactor_kg.errors import InputError, InputWarning, Remedy
from refactor_kg.facts.fact import fact_names
from refactor_kg.facts.interning import EMPTY
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.tables.column_order import check_column_order
from refactor_kg.tables.header import NAME_THE_COLUMNS, Columns, Layout
from refactor_kg.tables.stray_rows import TOTALS, are_totals, starts_like_a_header

TOP_ROWS = 50  # How far down a header may stand.

_LACKS_A_CELL = (
    "is too short or has an empty cell. Fill it in or remove the row; or, for cells that "
    "aren't separated by tabs, commas or semicolons, pass sep=; or pass columns= or "
    'layout="nary" if the table is laid out in another way.'
)
_WIDE_TABLE = "A table with a column for each property goes through KnowledgeGraph.from_table."


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a place in front of the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}", *error.remedies) from None


def top_rows(rows: Rows) -> list[NumberedRow]:
    return [(int(rows.number[row]), rows.cells(row)) for row in range(min(len(rows), TOP_ROWS))]


def find_header(
    top: Sequence[NumberedRow], layout: Layout, place: str
) -> tuple[int, Columns] | None:
    """The header's index among a table's first rows, and what it announces."""
    for index, (number, cells) in enumerate(top):
        with located(f"{place} {number}"):
            columns = layout.under(cells) or _text_column(cells, top[index + 1 :], layout)
        if columns:
            return index, columns
    return None


def facts_in_table(rows: Rows, layout: Layout) -> Rows:
    """The facts of a table that may have a header, and a title above that. It must be trimmed."""
    top = top_rows(rows)
    found = find_header(top, layout, rows.place)
    if found and not _is_nary_fact(rows, *found):
        index, columns = found
        # Names in columns= settle that the row is the header, and positions that it isn't.
        if layout.names or not _holds_a_fact(top[:index], columns):
            return facts_in_columns(below_header(rows, index), columns)
        if not layout.positions:
            raise InputError(
                f"{rows.where(index)}: {quote(top[index][1])} looks like a header, but the rows "
                f"above it look like facts. Pass {NAME_THE_COLUMNS}: its names if it is the "
                "header and those rows are a title, or positions from 0 if every row is a fact.",
                Remedy.COLUMNS,
            )
    return _facts_without_header(rows, layout) if len(rows) else rows


def facts_in_columns(rows: Rows, columns: Columns) -> Rows:
    """Each row's relation and then its entities. The rows must be trimmed."""
    if columns.width is not None:
        rows.refuse(
            rows.width > columns.width,
            f"has more than {columns.width} cells, and no header names the others. Put double "
            f"quotes around a name that holds the separator; or pass {NAME_THE_COLUMNS}, such as "
            'columns=(0, 1, 2), to ignore the others; or layout="nary" if each row is a relation '
            f"and then its entities. {_WIDE_TABLE}",
            Remedy.NARY,
            Remedy.COLUMNS,
        )
    facts = rows.pick(columns.positions) if columns.positions else rows
    if len(facts) > 1 and not (columns.is_ragged or columns.is_text):
        relation, head, *others = facts.cells(last := len(facts) - 1)
        if are_totals(head, [relation, *others]):
            raise InputError(f"{rows.where(last)}: {quote(rows.cells(last))} {TOTALS}")
    is_blank = facts.column(0) == EMPTY
    rows.refuse(
        is_blank if columns.is_ragged else facts.has_empty_cell(),
        _LACKS_A_CELL,
        Remedy.NARY,
        Remedy.COLUMNS,
        Remedy.SEP,
    )
    if columns.is_ragged:
        facts = facts.trimmed()
        rows.refuse(facts.has_empty_cell(), _LACKS_A_CELL, Remedy.NARY, Remedy.COLUMNS, Remedy.SEP)
    return Rows.collect(_parsed(facts), rows.place) if columns.is_text else facts


def _text_column(
    cells: Sequence[str], below: Sequence[NumberedRow], layout: Layout
) -> Columns | None:
    """A `fact` column, unless what stands below shows that the word is just a name."""
    columns = layout.text_column(cells)
    if not columns or not columns.positions:
        return None
    (position,) = columns.positions
    bracketed = sum("(" in row[position] for _, row in below if len(row) > position)
    could_be_a_fact = layout.is_nary or len(cells) == 3
    needed = len(below) // 2 + 1 if could_be_a_fact else min(1, len(below))
    return columns if bracketed >= needed else None


def _holds_a_fact(rows: Sequence[NumberedRow], columns: Columns) -> bool:
    fewest_cells = 2 if columns.is_ragged else 3
    return any(sum(map(bool, cells)) >= fewest_cells for _, cells in rows)


def _is_nary_fact(rows: Rows, index: int, columns: Columns) -> bool:
    """Whether a row that starts with "relation" is one of several facts that do."""
    if columns.positions:
        return False
    return bool((below_header(rows, index).column(0) == rows.column(0)[index]).any())


def below_header(rows: Rows, header: int) -> Rows:
    """Files that were joined repeat their header, and those rows go too."""
    is_header = rows.width == rows.width[header]
    for position, code in enumerate(rows.code[rows.ptr[header] : rows.ptr[header + 1]]):
        is_header &= rows.column(position) == code
    is_header[:header] = True
    return rows.keep(rows.width * ~is_header)


def columns_without_header(rows: Rows, layout: Layout) -> Columns:
    if (columns := layout.without_header()) is None:
        raise InputError(
            f"{rows.where(0)}: columns= asks for {quote(list(layout.names))}, but no header has "
            f"them. The first row is {quote(rows.cells(0))}.",
            Remedy.COLUMNS,
        )
    return columns


def _facts_without_header(rows: Rows, layout: Layout) -> Rows:
    if not layout.names and starts_like_a_header(rows):
        first = f"{rows.where(0)}: {quote(rows.cells(0))}"
        if not layout.positions:
            raise InputError(
                f"{first} may be a header or a fact. Pass {NAME_THE_COLUMNS}: its names if it is "
                f"a header, or columns=(0, 1, 2) if it isn't. {_WIDE_TABLE}",
                Remedy.COLUMNS,
            )
        warnings.warn(
            InputWarning(
                f"{first} is read as a fact. If it is a header, pass its names in columns=.",
                Remedy.COLUMNS,
            ),
            stacklevel=5,
        )
    facts = facts_in_columns(rows, columns_without_header(rows, layout))
    if not layout.is_stated and not layout.is_nary:
        check_column_order(facts)
    return facts


def _parsed(texts: Rows) -> Iterator[NumberedRow]:
    for number, code in zip(texts.number.tolist(), texts.code.tolist(), strict=True):
        with located(f"{texts.place} {number}"):
            names = fact_names(texts.texts[code])
        yield number, names
