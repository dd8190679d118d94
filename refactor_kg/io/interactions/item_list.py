"""Reading a list of items, which may be a column of a table."""

import os
import re
from collections.abc import Sequence
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.names import as_names, quote
from refactor_kg.io.files import as_path
from refactor_kg.io.input_file import InputFile
from refactor_kg.io.interactions.item_tables import check_width, labelled_frame
from refactor_kg.io.interactions.pair_layout import ITEM_WORD, PairLayout, matches
from refactor_kg.tables.delimited import split_delimited
from refactor_kg.tables.header import header_word
from refactor_kg.tables.tabular import TOP_ROWS, below_header, located

_ITEM_LABEL = re.compile(rf"{ITEM_WORD.pattern}|title|name")


def read_items(
    path: str | os.PathLike[str], encoding: str = "utf-8", key: str | None = None
) -> list[str]:
    """One item to a line, or a table's column that is called `key` or a word such as `item`."""
    file = InputFile(as_path(path), encoding=encoding)
    if (frame := labelled_frame(file)) is not None:
        return _items_in_frame(frame, file, key)
    lines = _without_title(list(file.lines()), key)
    sep = _separator(lines, key)
    rows = split_delimited(iter(lines), file.place, PairLayout(False), sep, None).trimmed()
    if not len(rows):
        return []
    header = rows.cells(0)
    found = _item_columns(header, key)
    if len(found) > 1 or (not found and rows.width.max() > 1):
        raise InputError(
            f"{rows.where(0)}: can't tell the items' column from {quote(header)}. Head it with "
            "'item'; or list one item to a line, in double quotes if it holds a separator."
        )
    if found:
        rows = below_header(rows, 0)
        check_width(rows, header)
        rows = rows.pick(found)
    rows.refuse(rows.has_empty_cell(), "lacks its item. Fill it in or remove it.")
    return [rows.texts[code] for code in rows.code.tolist()]


def _items_in_frame(frame: Any, file: InputFile, key: str | None) -> list[str]:
    from refactor_kg.tables.frames import column_texts

    labels = list(map(str, frame))
    found = [0] if len(labels) == 1 else _item_columns(labels, key)
    with located(str(file.path)):
        if len(found) != 1:
            raise InputError(f"can't tell the items' column from {quote(labels)}. Call it 'item'.")
        return as_names(column_texts(frame.iloc[:, found[0]]))


def _item_columns(header: Sequence[str], key: str | None) -> list[int]:
    words = [cell.strip('"\n ').casefold() for cell in header]
    if key and header_word(key) in words:
        return [words.index(header_word(key))]
    return matches(words, "item", _ITEM_LABEL)


def _without_title(lines: list[str], key: str | None) -> list[str]:
    """Lines above a table's header become blank, so that the others keep their numbers."""
    for start, line in enumerate(lines[:TOP_ROWS]):
        cells = line.split(_separator(lines[start : start + TOP_ROWS], key))
        if len(cells) > 1 and _item_columns(cells, key):
            return ["\n"] * start + lines[start:]
    return lines


def _separator(lines: Sequence[str], key: str | None) -> str:
    """A tab, which keeps `I, Robot` whole, unless another character parts the lines into cells."""
    top = [line for line in lines[:TOP_ROWS] if line.strip()]
    bare = [re.sub(r'"[^"]*"', "", line) for line in top]
    for sep in ";|," if top and "\t" not in top[0] else "":
        split = [line for line in bare if sep in line]
        if sep in bare[0] and 2 * len(split) > len(bare):
            has_header = len(top) > 1 and _item_columns(top[0].split(sep), key)
            if has_header or (len(split) == len(bare) and f"{sep} " not in bare[0]):
                return sep
    return "\t"
