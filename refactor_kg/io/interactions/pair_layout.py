"""Which columns of a table hold an interaction's user and item."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import torch

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import as_name, quote
from refactor_kg.facts.rows import Rows
from refactor_kg.io.interactions.ratings import FurtherColumn, counted_rows, refuse_verdicts
from refactor_kg.tables.header import Columns, Layout, header_word
from refactor_kg.tables.tabular import below_header, columns_without_header, find_header, top_rows

_ADVICE = "columns=(user, item)"
USER_WORD, ITEM_WORD = (
    re.compile(rf"(?:{words})s?(?:[ _.-]?(?:id|name))?")
    for words in (
        "user|uid|customer|client|member|visitor|listener|reader|viewer|buyer",
        "item|iid|product|article|sku|movie|film|book|song|track|artist|game|video",
    )
)
# These could head either column.
_VAGUE_WORD = re.compile(
    r"name|title|(?:.*[ _.-])?id|e-?mail|person|account|student|course|(?:col|column|field)[ _]?\d"
)


@dataclass(frozen=True)
class PairLayout(Layout):
    """Finds a user's column and an item's, where `Layout` finds a fact's."""

    @classmethod
    def with_columns(cls, columns: Iterable[Any] | None) -> PairLayout:
        if columns is None:
            return cls(False)
        given = tuple(columns) if isinstance(columns, list | tuple) else ()
        if len(given) == 2 and given[0] != given[1]:
            if all(isinstance(column, str) for column in given):
                return cls(False, names=tuple(as_name(name).casefold() for name in given))
            if all(isinstance(column, Integral) and 0 <= int(column) < 2**31 for column in given):
                return cls(False, positions=tuple(map(int, given)))
        raise InputError(
            "columns must list the user and the item, by name or by position from 0, "
            f"not {quote(columns)}."
        )

    def under(self, header: Sequence[str]) -> Columns | None:
        words = [header_word(cell) for cell in header]
        if self.names:
            found = [[i for i, word in enumerate(words) if word == name] for name in self.names]
        else:
            found = [matches(words, "user", USER_WORD), matches(words, "item", ITEM_WORD)]
        if not all(found):
            return None
        if not self.positions and any(len(places) > 1 for places in found):
            raise InputError(
                f"the header {quote(words)} can be read in two ways. Pass {_ADVICE}.",
                Remedy.COLUMNS,
            )
        return Columns(self.positions or (found[0][0], found[1][0]), width=len(words))

    def without_header(self) -> Columns | None:
        if self.names:
            return None
        return Columns(self.positions) if self.positions else Columns((0, 1), width=2)

    def text_column(self, header: Sequence[str]) -> None:
        return None

    def columns_of(self, labels: Sequence[str]) -> Sequence[int]:
        """For a DataFrame's labels or a JSON object's keys, which are always a header."""
        columns = self.under(labels)
        if not columns and self.positions and max(self.positions) < len(labels):
            return self.positions
        if not columns and not self.is_stated and len(labels) == 2:
            first, second = (header_word(label) for label in labels)
            return (1, 0) if ITEM_WORD.fullmatch(first) or USER_WORD.fullmatch(second) else (0, 1)
        if not columns or not columns.positions or max(columns.positions) >= len(labels):
            raise InputError(
                f"can't tell the user and item among {quote(labels)}. Pass {_ADVICE}.",
                Remedy.COLUMNS,
            )
        return columns.positions


def pairs_in_table(rows: Rows, layout: PairLayout, keep: str | None) -> Rows:
    if not len(rows):
        return rows
    top = top_rows(rows)
    if found := find_header(top, layout, rows.place):
        header, columns = found
        _check_title(rows, header, layout)
        rows = below_header(rows, header)
        labels = [cell or f"Unnamed: {at}" for at, cell in enumerate(top[header][1])]
        further = _further_columns(rows, columns, labels)
    else:
        columns = _unheaded_columns(rows, layout)
        further = _further_columns(rows, columns, [""] * max(len(cells) for _, cells in top))
        if keep is None:
            refuse_verdicts(rows, further)
        elif columns.width:  # `keep` accounts for further cells, but only for the usual number.
            columns = replace(columns, width=max(2, int(rows.width.median())))
    rows.refuse(
        rows.width > (columns.width or rows.width),
        f"has more than {columns.width} cells, and no header names the others. Put double quotes "
        f"around a name that holds the separator, or pass {_ADVICE}, such as columns=(0, 1).",
        Remedy.COLUMNS,
    )
    rows.refuse(
        rows.width < 2, "has one cell. Complete or remove it, or pass the right sep=.", Remedy.SEP
    )
    return counted_rows(rows.pick(columns.positions or ()), further, keep)


def _further_columns(rows: Rows, columns: Columns, labels: Sequence[str]) -> list[FurtherColumn]:
    def cells(position: int, step: int) -> list[str]:
        return [rows.texts[code] for code in rows.column(position)[::step].tolist()]

    others = (at for at in range(len(labels)) if at not in (columns.positions or ()))
    return [FurtherColumn(at, labels[at], partial(cells, at)) for at in others if len(rows)]


def _check_title(rows: Rows, header: int, layout: PairLayout) -> None:
    """Rows above the header are skipped, so none of them may be an interaction."""
    if layout.names:
        return
    below = rows.code[rows.ptr[header + 1] :]
    for row in range(header):
        cells = rows.code[rows.ptr[row] : rows.ptr[row + 1]]
        if len(cells) == rows.width[header] and torch.isin(below, cells[cells > 0]).any():
            raise InputError(
                f"{rows.where(header)}: {quote(rows.cells(header))} looks like a header, but "
                "rows above it look like interactions. Move it to the top; or, if those rows are "
                f"a title, pass its names as {_ADVICE}.",
                Remedy.COLUMNS,
            )


def _unheaded_columns(rows: Rows, layout: PairLayout) -> Columns:
    columns = columns_without_header(rows, layout)
    if not layout.positions and len(rows) > 1 and rows.width[0] > 1 and _stands_apart(rows):
        raise doubtful_header(rows)
    return columns


def doubtful_header(rows: Rows, clue: str = "") -> InputError:
    return InputError(
        f"{rows.where(0)}: {quote(rows.cells(0))} may be a header or an interaction{clue}. Pass "
        f"{_ADVICE}: its names if it is a header, or columns=(0, 1) if it isn't.",
        Remedy.COLUMNS,
    )


def _stands_apart(rows: Rows) -> bool:
    """Whether the first row has a header's word, or alone has no digit; and shares no name."""
    first, rest = rows.code.tensor_split([int(rows.ptr[1])])
    words = [cell.casefold() for cell in rows.cells(0)]
    has_word = any(p.fullmatch(w) for p in (USER_WORD, ITEM_WORD, _VAGUE_WORD) for w in words)
    plain, *others = (not re.search(r"\d", "".join(cells)) for _, cells in top_rows(rows))
    return (has_word or (plain and not any(others))) and not torch.isin(rest, first).any()


def matches(words: Sequence[str], usual: str, pattern: re.Pattern[str]) -> list[int]:
    """In `user, item, artist` and in `user_id, item_id, artist`, the artist is an extra column."""
    places = [i for i, word in enumerate(words) if pattern.fullmatch(word)]
    exact = [i for i in places if words[i] == usual]
    return exact or [i for i in places if words[i].startswith(usual)] or places
