"""Splitting TSV and CSV lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, count, islice
from typing import Any, NamedTuple

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.rows import BATCH_ROWS, Batch, NumberedRow, Rows
from refactor_kg.tables.header import Layout
from refactor_kg.tables.tabular import TOP_ROWS, find_header

_SEPARATORS = ("\t", ",", ";", "|")
_SAMPLE_LINES = 1000
_EXCEL_SEPARATOR_LINE = re.compile(r'sep=([^"\n])\n', re.IGNORECASE)
_UNCLOSED_QUOTE = (
    "a double quote opens a cell and isn't closed where the cell ends. Close it, or pass "
    "quoted=False if quotes are part of the names."
)

_NumberedLine = tuple[int, str]


def split_delimited(
    lines: Iterator[str], place: str, layout: Layout, sep: str | None, quoted: bool | None
) -> Rows:
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and (declared := _EXCEL_SEPARATOR_LINE.fullmatch(sample[0])):
        sep, sample[0] = sep or declared[1], "\n"
    splitter = _Splitter(place, layout, quoted)
    batches = splitter.batches(chain(sample, lines), sep or splitter.find_separator(sample))
    return Rows.from_batches(batches, place)


@dataclass(frozen=True)
class _Splitter:
    place: str
    layout: Layout
    quoted: bool | None

    def batches(self, lines: Iterator[str], sep: str) -> Iterator[Batch]:
        """Lines without quotes are split a batch at a time, which is several times faster."""
        numbers = count(1)
        later = ((next(numbers), line) for line in lines)
        while block := list(islice(lines, BATCH_ROWS)):
            block_numbers = list(islice(numbers, len(block)))
            text = "".join(block)
            if '"' in text or sep == " ":
                yield from Batch.of(self._rows(zip(block_numbers, block, strict=True), later, sep))
            else:
                cells = text.removesuffix("\n").replace("\n", sep).split(sep)
                yield Batch(block_numbers, [line.count(sep) + 1 for line in block], cells)

    def find_separator(self, sample: Sequence[str]) -> str:
        tables = {sep: self._top_rows(sample, sep) for sep in _SEPARATORS}
        for sep, top in tables.items():
            if find_header(top, self.layout, self.place):
                return sep
        fits = {sep: _fit(top, self.layout) for sep, top in tables.items()}
        # Names often hold commas and semicolons, but hardly ever tabs.
        if fits["\t"].split > 0.5:
            return "\t"
        best, second = sorted(_SEPARATORS, key=fits.__getitem__, reverse=True)[:2]
        if not fits[best].split and self.quoted is not False:
            # An unclosed quote in the first row hides the separator.
            return replace(self, quoted=False).find_separator(sample)
        if fits[best].split and fits[best] == fits[second]:
            raise InputError(
                f"{self.place} {tables[best][0][0]}: the cells may be separated by {best!r} or by "
                f"{second!r}. Pass sep={best!r} or sep={second!r}.",
                Remedy.SEP,
            )
        return best

    def _rows(
        self, lines: Iterator[_NumberedLine], later: Iterable[_NumberedLine], sep: str
    ) -> Iterator[NumberedRow]:
        """The rows that start in `lines`. A quoted cell may run on into the `later` ones."""
        following = (line for _, line in chain(lines, later))
        for number, line in lines:
            if '"' in line and self.quoted is not False:
                yield number, self._quoted_row(number, line, following, sep)
            else:
                yield number, line.split() if sep == " " else line.rstrip("\n").split(sep)

    def _top_rows(self, sample: Sequence[str], sep: str) -> list[NumberedRow]:
        """The first rows that aren't blank, as far as this separator can split them."""
        top: list[NumberedRow] = []
        rows = self._rows(enumerate(sample, 1), (), sep)
        filled = (row for row in rows if "".join(row[1]).strip())
        with suppress(InputError):
            top.extend(islice(filled, TOP_ROWS))
        return top

    def _quoted_row(self, number: int, line: str, following: Iterator[str], sep: str) -> list[str]:
        cells = _split_quoted(line, following, sep)
        if cells is None:
            raise InputError(f"{self.place} {number}: {_UNCLOSED_QUOTE}", Remedy.UNQUOTED)
        if not self.quoted and self._swallows_rows(cells, sep):
            raise InputError(
                f"{self.place} {number}: {_UNCLOSED_QUOTE} If the cell does run over several "
                "lines, pass quoted=True.",
                Remedy.QUOTED,
                Remedy.UNQUOTED,
            )
        return cells

    def _swallows_rows(self, cells: Sequence[str], sep: str) -> bool:
        """Whether a cell of several lines is likely to be whole rows between two stray quotes."""
        text = sep.join(cells)
        if "\n" not in text or not any("\n" in cell and sep in cell for cell in cells):
            return False
        if sep == "\t" or self.layout.is_nary:
            return True
        first, *_, last = text.split("\n")
        return min(first.count(sep), last.count(sep)) >= max(1, len(cells) - 1)


def _split_quoted(line: str, following: Iterator[str], sep: str) -> list[str] | None:
    """The cells of the row that starts on this line, or None if a quote isn't closed."""
    reader = csv.reader(chain([line], following), _dialect(sep))
    try:
        return next(reader)
    except csv.Error:
        return _split_loosely(line, sep) if reader.line_num == 1 else None


@cache
def _dialect(sep: str) -> Any:
    return csv.reader((), delimiter=sep, skipinitialspace=True, strict=True).dialect


def _split_loosely(line: str, sep: str) -> list[str] | None:
    """For cells that go on after a closing quote, which csv refuses: `"Weird Al" Yankovic`."""
    end = re.escape(sep)
    pattern = rf' *+(?:"((?:[^"]|"")*+)" *|([^{end}]*))(?:{end}|$)'
    cells = re.findall(pattern, line.rstrip("\n"))
    if any(bare.startswith('"') and bare.count('"') % 2 for _, bare in cells):
        return None
    return [bare or inner.replace('""', '"') for inner, bare in cells]


class _Fit(NamedTuple):
    """Shares of the rows: those that have the cells of a fact, and those split at all."""

    whole: float
    split: float


def _fit(top: Sequence[NumberedRow], layout: Layout) -> _Fit:
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    is_triples = not (layout.is_nary or layout.is_stated)
    split = sum(width > 1 for width in widths)
    whole = widths.count(3) if is_triples else split
    return _Fit(whole / max(1, len(top)), split / max(1, len(top)))
