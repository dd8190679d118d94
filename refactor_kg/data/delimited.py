"""Splitting TSV and CSV lines into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from refactor_kg.data.header import Layout
from refactor_kg.data.rows import NumberedRow, Rows
from refactor_kg.data.tabular import TOP_ROWS, facts_in_table, find_header
from refactor_kg.errors import InputError

_SEPARATORS = ("\t", ",", ";", "|")
_SAMPLE_LINES = 1000
_EXCEL_SEPARATOR_LINE = re.compile(r'sep=([^"\n])\n', re.IGNORECASE)
_UNCLOSED_QUOTE = (
    "a double quote opens a cell and isn't closed where the cell ends. Close it, or pass "
    "quoted=False if quotes are part of the names."
)


def read_delimited(
    lines: Iterator[str], place: str, layout: Layout, sep: str | None, quoted: bool | None
) -> Rows:
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and (declared := _EXCEL_SEPARATOR_LINE.fullmatch(sample[0])):
        sep, sample[0] = sep or declared[1], "\n"
    sep = sep or _find_separator(sample, place, layout, quoted)
    rows = Rows.collect(_split(chain(sample, lines), place, sep, quoted), place)
    return facts_in_table(rows, layout)


def _split(
    lines: Iterable[str], place: str, sep: str, quoted: bool | None
) -> Iterator[NumberedRow]:
    numbered = enumerate(lines, 1)
    following = (line for _, line in numbered)
    for number, line in numbered:
        if '"' in line and quoted is not False:
            cells = _split_quoted(line, following, sep)
            if cells is None:
                raise InputError(f"{place} {number}: {_UNCLOSED_QUOTE}")
            if not quoted and _swallows_rows(cells, sep):
                raise InputError(
                    f"{place} {number}: {_UNCLOSED_QUOTE} If the cell does run over several "
                    "lines, pass quoted=True."
                )
            yield number, cells
        else:
            yield number, line.split() if sep == " " else line.rstrip("\n").split(sep)


def _split_quoted(line: str, following: Iterator[str], sep: str) -> list[str] | None:
    """The cells of the row that starts on this line, or None if a quote isn't closed."""
    reader = csv.reader(chain([line], following), delimiter=sep, skipinitialspace=True, strict=True)
    try:
        return next(reader)
    except csv.Error:
        return _split_loosely(line, sep) if reader.line_num == 1 else None


def _split_loosely(line: str, sep: str) -> list[str] | None:
    """For cells that go on after a closing quote, which csv refuses: `"Weird Al" Yankovic`."""
    end = re.escape(sep)
    pattern = rf' *+(?:"((?:[^"]|"")*+)" *|([^{end}]*))(?:{end}|$)'
    cells = re.findall(pattern, line.rstrip("\n"))
    if any(bare.startswith('"') and bare.count('"') % 2 for _, bare in cells):
        return None
    return [bare or inner.replace('""', '"') for inner, bare in cells]


def _swallows_rows(cells: Sequence[str], sep: str) -> bool:
    """Whether a cell of several lines is likelier to be whole rows between two stray quotes."""
    text = sep.join(cells)
    if "\n" not in text:
        return False
    counts = [line.count(sep) for line in text.split("\n") if line.strip()]
    fewest = max(1, len(cells) - 1)
    return len(counts) > 1 and min(counts[0], counts[-1]) >= fewest


def _find_separator(sample: Sequence[str], place: str, layout: Layout, quoted: bool | None) -> str:
    tables = {sep: _top_rows(sample, place, sep, quoted) for sep in _SEPARATORS}
    for sep, top in tables.items():
        if find_header(top, layout, place):
            return sep
    fits = {sep: _fit(top, layout) for sep, top in tables.items()}
    # Names often hold commas and semicolons, but hardly ever tabs.
    if fits["\t"][1] > 0.5:
        return "\t"
    best, second = sorted(_SEPARATORS, key=fits.__getitem__, reverse=True)[:2]
    if fits[best] == fits[second] and any(fits[best]):
        raise InputError(
            f"{place} {tables[best][0][0]}: the cells may be separated by {best!r} or by "
            f"{second!r}. Pass sep={best!r} or sep={second!r}."
        )
    return best


def _top_rows(
    sample: Sequence[str], place: str, sep: str, quoted: bool | None
) -> list[NumberedRow]:
    """The first rows that aren't blank, as far as this separator can split them."""
    top: list[NumberedRow] = []
    filled = (row for row in _split(sample, place, sep, quoted) if "".join(row[1]).strip())
    with suppress(InputError):
        top.extend(islice(filled, TOP_ROWS))
    return top


def _fit(top: Sequence[NumberedRow], layout: Layout) -> tuple[float, float]:
    """The shares of the rows that have the cells of a fact, and that are split at all."""
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    is_triples = not (layout.is_nary or layout.names or layout.positions)
    split = sum(width > 1 for width in widths)
    whole = widths.count(3) if is_triples else split
    return whole / max(1, len(top)), split / max(1, len(top))
