"""Noticing the rows of a table that are no facts: a header in unknown words, and totals."""

import re
from collections.abc import Sequence

import torch

from refactor_kg.facts.fact_table import offsets
from refactor_kg.facts.interning import EMPTY
from refactor_kg.facts.rows import Rows

TOTALS = "looks like a row of totals. Remove it; or, if it isn't one, move it up."

_ROWS_TO_TELL = 20
_HEADER_LIKE = (
    re.compile(r"(head|subject|source|src|from|start|entity|node)[ _]?(1|id|name|entity|node)?"),
    re.compile(r"(relation|predicate|relationship|edge)[ _]?(id|name|type|label)?"),
    re.compile(r"(tail|object|target|dst|to|end|entity|node)[ _]?(2|id|name|entity|node)?"),
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+$€£¥ ]*\d[\d.,' ]*[%$€£¥]?")


def starts_like_a_header(rows: Rows) -> bool:
    """Whether no other row shares a name with the first, which has two of a header's words or is
    the only such row among many."""
    if len(rows) < 2:
        return False
    first, rest = rows.code.tensor_split([int(rows.ptr[1])])
    uses = rest.bincount(minlength=len(rows.texts))
    uses[EMPTY] = 0
    if uses[first].any():
        return False
    words = [cell.casefold() for cell in rows.cells(0)]
    hits = sum(any(map(role.fullmatch, words)) for role in _HEADER_LIKE)
    if hits >= 2 or words in (["h", "r", "t"], ["s", "p", "o"]):
        return True
    shared_cells = offsets((uses[rows.code] > 1).to(torch.long))[rows.ptr].diff()
    return len(rows) >= _ROWS_TO_TELL and bool(shared_cells[1:].all())


def are_totals(subject: str, cells: Sequence[str]) -> bool:
    """Whether a table's last row is about a word such as "Total", and says only numbers of it."""
    are_amounts = any(cells) and all(map(_AMOUNT.fullmatch, filter(None, cells)))
    return are_amounts and bool(_TOTAL.fullmatch(subject))
