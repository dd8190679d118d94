"""Splitting TSV and CSV text into cells: with Arrow, or with `csv` if there are quotes."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import clean
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.tables.arrow import as_tensor, encoded
from refactor_kg.tables.fact_schema import TEXT, WRITTEN_FACT
from refactor_kg.tables.grid import TOP_ROWS, find_header, tables_in_grid
from refactor_kg.tables.markdown import is_usual, without_markup
from refactor_kg.tables.schema import Options, Schema
from refactor_kg.tables.table import Table

_SEPARATORS = ("\t", ",", ";", "|")
_SAMPLE = re.compile(r"(?:.*\n?){1,1000}")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?(?=\n)', re.IGNORECASE)
_ID = re.compile(r"\w*\d(\.\d+)?|-\d+")
_QUOTED_NUMBER = re.compile(r'^"\d+"', re.MULTILINE)
_UNCLOSED_QUOTE = (
    "a double quote opens a cell and isn't closed where the cell ends. Close it, or pass "
    "quoted=False if quotes are part of the names."
)


def tables_in_text(text: str, place: str, schema: Schema, options: Options) -> list[Table]:
    """The text's lines must end in line feeds."""
    sep = options.sep
    if declared := _EXCEL_SEPARATOR_LINE.match(text):
        sep, text = sep or declared[1], text[declared.end() :]
    if len(schema.order) > 1:
        text = without_markup(text, _sample(text), place)
    sep = sep or _find_separator(_sample(text), place, schema, options)
    # R quotes its row numbers, unless it quotes nothing.
    may_split_names = sep in ",;" and not _QUOTED_NUMBER.search(_sample(text))
    rows = _split(text, sep, place, schema, options)
    return tables_in_grid(rows, schema, options, may_split_names)


def _sample(text: str) -> str:
    return found[0] if (found := _SAMPLE.match(text)) else ""


def _split(text: str, sep: str, place: str, schema: Schema, options: Options) -> Rows:
    if sep == " " or ('"' in text and options.quoted is not False):
        return Rows.collect(_rows(text, sep, place, schema, options), place)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").values
    cells = pc.split_pattern(lines[: len(lines) - text.endswith("\n")], sep)
    number = torch.from_numpy(np.arange(1, len(cells) + 1))
    return encoded([cells.values], as_tensor(cells.offsets), number, place)


def _find_separator(sample: str, place: str, schema: Schema, options: Options) -> str:
    lines = filter(None, map(str.strip, sample.split("\n")))
    if TEXT in schema.forms and is_usual(list(map(WRITTEN_FACT.fullmatch, lines))):
        return "\t"  # The commas are the facts' own.
    tables = {sep: _top_rows(sample, sep, schema, options) for sep in (*_SEPARATORS, " ")}
    fits = {sep: _fit(top, schema, options) for sep, top in tables.items()}
    for sep in _SEPARATORS:
        if _has_header(tables[sep], schema):
            return sep
    # Names often hold commas and semicolons, but hardly ever tabs.
    if _share_split(tables["\t"]) > 0.5:
        return "\t"
    best, second = sorted(_SEPARATORS, key=fits.__getitem__, reverse=True)[:2]
    if len(schema.order) == 1:  # A list has no separator, and "I, Robot" is one name.
        return best if _share_split(tables[best]) == 1 and f"{best} " not in sample else "\t"
    if not _share_split(tables[best]):
        are_ids = all(_ID.fullmatch(cell) for cells in tables[" "] for cell in cells)
        if tables[" "] and (are_ids or find_header(tables[" "][:1], schema) == 0):
            return " "
        if options.quoted is not False:  # An unclosed quote in the first row hides the separator.
            return _find_separator(sample, place, schema, replace(options, quoted=False))
    elif fits[best] == fits[second]:
        raise InputError(
            f"{place} 1: the cells may be separated by {best!r} or by {second!r}. Pass "
            f"sep={best!r} or sep={second!r}.",
            Remedy.SEP,
        )
    return best


def _has_header(top: Sequence[Sequence[str]], schema: Schema) -> bool:
    """One that fits the rows below it."""
    if (index := find_header(top, schema)) is None:
        return False
    header, below = top[index], top[index + 1 :]
    if len(header) == 1:
        return not set(header[0]).intersection(_SEPARATORS)
    return len(schema.order) > 1 or _share_split(below) >= 0.5


def _share_split(top: Sequence[Sequence[str]]) -> float:
    return sum(len(cells) > 1 for cells in top) / max(1, len(top))


def _fit(top: Sequence[Sequence[str]], schema: Schema, options: Options) -> tuple[float, ...]:
    """The shares of rows with a cell for each field, with several cells, and with a known name."""
    widths = [sum(map(bool, cells)) for cells in top]
    split = sum(width > 1 for width in widths)
    whole = widths.count(3) if len(schema.order) == 3 and not schema.positions else split
    known = sum(cells[0] in options.known for cells in top)
    return tuple(count / max(1, len(top)) for count in (whole, split, known))


def _top_rows(sample: str, sep: str, schema: Schema, options: Options) -> list[list[str]]:
    """The first rows that aren't blank, as far as this separator can split them."""
    top: list[list[str]] = []
    rows = (list(map(clean, cells)) for _, cells in _rows(sample, sep, "", schema, options))
    with suppress(InputError):
        top.extend(islice(filter(any, rows), TOP_ROWS))
    return top


def _rows(
    text: str, sep: str, place: str, schema: Schema, options: Options
) -> Iterator[NumberedRow]:
    lines = (text.replace("\t", " ") if sep == " " else text).split("\n")
    quoting: Literal[0, 3] = csv.QUOTE_NONE if options.quoted is False else csv.QUOTE_MINIMAL
    reader = csv.reader(
        map("{}\n".format, lines),
        delimiter=sep,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    while (number := reader.line_num + 1) <= len(lines):
        try:
            cells: list[str] | None = next(reader)
        except csv.Error:
            cells = _split_loosely(lines[number - 1], sep) if reader.line_num == number else None
        if cells is None:
            raise InputError(f"{place} {number}: {_UNCLOSED_QUOTE}", Remedy.UNQUOTED)
        if reader.line_num > number and not options.quoted and _swallows_rows(cells, sep, schema):
            raise InputError(
                f"{place} {number}: {_UNCLOSED_QUOTE} If the cell does run over several lines, "
                "pass quoted=True.",
                Remedy.QUOTED,
                Remedy.UNQUOTED,
            )
        yield number, cells


def _swallows_rows(cells: Sequence[str], sep: str, schema: Schema) -> bool:
    """Whether a cell of several lines is likely to be whole rows between two stray quotes."""
    if not any("\n" in cell and sep in cell for cell in cells):
        return False
    first, *_, last = sep.join(cells).split("\n")
    return (
        sep == "\t" or schema.is_ragged or min(first.count(sep), last.count(sep)) >= len(cells) - 1
    )


def _split_loosely(line: str, sep: str) -> list[str] | None:
    """For cells that go on after a closing quote, which csv refuses: `"Weird Al" Yankovic`."""
    end = re.escape(sep)
    cells = re.findall(rf' *+(?:"((?:[^"]|"")*+)" *|([^{end}]*))(?:{end}|$)', line)
    if any(bare.startswith('"') and bare.count('"') % 2 for _, bare in cells):
        return None
    row = [bare or inner.replace('""', '"') for inner, bare in cells]
    return row if line.endswith(sep) else row[:-1]  # The pattern also matches the line's end.
