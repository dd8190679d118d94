"""Ratings and dislikes among interactions: noticing them, and keeping the rows that count."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import torch

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.cell_words import MISSING
from refactor_kg.tables.words import folded

ALL = "all"

_SAMPLED_ROWS = 10_000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_VERDICT = re.compile(
    r"(?:rating|rated|label|(?:dis)?liked?|star|score|clicked|thumb|voted?|feedback|sentiment)s?"
)
_COUNT_OR_TIME = re.compile(
    r"(?:(?:play)?count|play|listen|view|n|num|quantity|qty|amount|price|id|index|unnamed"
    r"|time|timestamp|ts|date|year|month|week|(?:week)?day|hour|minute|second)s?"
)
_FOR = re.compile(
    r"(?:like|love|upvote)[ds]?|(?:thumbs?[ _-]?)?up|pos(?:itive)?|good|yes|y|true|👍"
)
_AGAINST = re.compile(
    r"(?:dislike|unlike|hate|downvote)[ds]?|(?:thumbs?[ _-]?)?down|neg(?:ative)?|bad|no|n|false|👎"
)
_STARS = re.compile("[★☆⭐\ufe0f]+")
_CONDITION = re.compile(r"(.+?)(>=|<=|!=|==?|>|<)([^=<>].*)", re.DOTALL)
_ORDERS: dict[str, Callable[..., bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


@dataclass(frozen=True)
class FurtherColumn:
    """Neither the user's nor the item's. `cells(step)` reads every `step`-th row."""

    position: int
    label: str  # Empty without a header.
    cells: Callable[[int], Sequence[str]]

    @property
    def name(self) -> str:
        return self.label or str(self.position)


def counted_rows(pairs: Rows, columns: Sequence[FurtherColumn], keep: str | None) -> Rows:
    if keep is None:
        refuse_verdicts(pairs, columns)
    if keep is None or keep == ALL or not len(pairs):
        return pairs
    condition = _RowFilter.parse(keep)
    column = condition.column_among(columns)
    cells = column.cells(1)
    outcomes = list(map(cache(condition.holds), cells))
    if None in outcomes:
        row = outcomes.index(None)
        raise InputError(
            f"{pairs.where(row)}: keep={quote(keep)} compares numbers, but the cell is "
            f"{quote(cells[row])}. Correct it, or list the values that count after =.",
            Remedy.KEEP,
        )
    if not any(outcomes):
        found = quote_some(dict.fromkeys(cells))
        raise InputError(
            f"keep={quote(keep)} leaves no row: the column holds {found}.", Remedy.KEEP
        )
    return pairs.keep(pairs.width * torch.tensor(outcomes))


def refuse_verdicts(rows: Rows, columns: Iterable[FurtherColumn]) -> None:
    for column in columns:
        cells = column.cells(1 + len(rows) // _SAMPLED_ROWS)
        values = [cell for cell in dict.fromkeys(cells) if _value(cell) is not None]
        if values and _holds_verdicts(column.label, values):
            example = column.name + _example(column.label, values)
            raise InputError(
                f"{rows.where(0)}: the column {quote(column.label or column.position)} may hold "
                f"ratings or dislikes ({quote_some(values)}). Say which rows are items that their "
                f'users want, such as keep="{example}"; or keep="{ALL}".',
                Remedy.KEEP,
            )


def _holds_verdicts(label: str, cells: Sequence[str]) -> bool:
    words = [word.casefold() for word in _WORD.findall(label)]
    if any(map(_VERDICT.fullmatch, words)) or all(map(_STARS.fullmatch, cells)):
        return True
    if any(map(_COUNT_OR_TIME.fullmatch, words)):
        return False
    if len(numbers := _numbers(cells)) > max(1, len(cells) / 2):
        # Ratings go up to 10, or from 0 up to 100. Counts start from 1, and soon pass 10.
        return max(numbers) <= (100 if min(numbers) <= 0 else 10)
    # Among many different words, as in titles, "Up" and "Down" are a coincidence.
    return len(cells) <= 10 and any(_AGAINST.fullmatch(cell.casefold()) for cell in cells)


def _example(label: str, cells: Sequence[str]) -> str:
    """A comparison that keeps the top of the scale: 4 and 5 of five stars."""
    if "dislike" in label.casefold():  # 0, false and no come before 1, true and yes.
        return f"={min(cells)}"
    if len(numbers := _numbers(cells)) == len(cells):
        least = max(numbers) - (max(numbers) - min(numbers)) / 3
        return f">={min(number for number in numbers if number >= least)}".removesuffix(".0")
    if good := [cell for cell in cells if _FOR.fullmatch(cell.casefold())]:
        return f"={','.join(good)}"
    bad = [cell for cell in cells if _AGAINST.fullmatch(cell.casefold())]
    return f"!={','.join(bad)}" if bad else f"={max(cells, key=lambda c: (_numbers([c]), c))}"


def _numbers(cells: Iterable[str]) -> list[float]:
    return [value for value in map(_value, cells) if isinstance(value, float)]


def _value(cell: str) -> float | str | None:
    """A cell as it is compared: 4, 4.0 and 4,0 are one number, and case doesn't matter."""
    if (word := folded(cell)) in MISSING:
        return None
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return word
    return number if math.isfinite(number) else word


@dataclass(frozen=True)
class _RowFilter:
    column: str
    sign: str
    values: tuple[float | str | None, ...]

    @classmethod
    def parse(cls, text: object) -> _RowFilter:
        if isinstance(text, str) and (match := _CONDITION.fullmatch(text)):
            column, sign, right = match.groups()
            values = tuple(map(_value, [right] if sign in _ORDERS else right.split(",")))
            if sign not in _ORDERS or isinstance(values[0], float):
                return cls(folded(column), sign, values)
        raise InputError(
            f'Expected a condition such as keep="rating>=4" or keep="liked=yes", or keep="{ALL}", '
            f"not {quote(text)}. A shell needs the quotes too.",
            Remedy.KEEP,
        )

    def column_among(self, columns: Sequence[FurtherColumn]) -> FurtherColumn:
        named = [column for column in columns if folded(column.name) == self.column]
        if found := named or [column for column in columns if str(column.position) == self.column]:
            return found[0]
        raise InputError(
            f"keep= asks for the column {quote(self.column)}, but beside the user and the item "
            f"there is {quote_some([column.name for column in columns]) or 'none'}.",
            Remedy.KEEP,
        )

    def holds(self, cell: str) -> bool | None:
        """None if it needs a number, and the cell is a word. An empty cell never counts."""
        if (value := _value(cell)) is None:
            return False
        if self.sign not in _ORDERS:
            return (value in self.values) != (self.sign == "!=")
        return _ORDERS[self.sign](value, self.values[0]) if isinstance(value, float) else None
