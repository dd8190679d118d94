"""Columns that mark a table's facts as true or false."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import EMPTY
from refactor_kg.tables.cell_words import FALSE, MAYBE_MISSING, NUMBER, TRUE
from refactor_kg.tables.table import Table
from refactor_kg.tables.words import columns_of, key_of

# For each kind of column: the cells that say that a fact is false, and those that say it is true.
_MARKS = {
    "negated": (TRUE | {"not"}, frozenset[str]()),
    "truth": (FALSE | {"not", "negative", "incorrect"}, TRUE | {"positive", "correct"}),
}
_SAY_NOTHING = FALSE | {"", *map(str.casefold, MAYBE_MISSING)}  # "Not negated" confirms nothing.


def with_wanted_truth(table: Table, positions: Sequence[int]) -> Table:
    """The rows that the option `truth` asks for. `positions` are the facts' own columns."""
    if not table.header or table.options.truth is None:
        return table
    table = table.without(_undecided(table, positions), "without a verdict")
    is_false, is_true = _marked(table, positions)
    if table.options.truth:
        return table.without(is_false, "marked as false")
    # A file of false facts needn't mark them.
    return table.without(~is_false if is_false.any() else is_true, "not marked as false")


def _marked(table: Table, positions: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The rows that a column calls false, and those that one calls true."""
    is_false, is_true = torch.zeros(2, len(table), dtype=torch.bool)
    for field, (false, true) in _MARKS.items():
        for word, at in columns_of(field, table.header):
            if at in positions or word.ending:
                continue
            column = table.lenient().cells.pick([at])
            says_false, says_true, says_nothing, is_number = torch.tensor(
                [
                    [
                        cell in false,
                        cell in true,
                        cell in _SAY_NOTHING,
                        bool(NUMBER.fullmatch(cell)),
                    ]
                    for cell in map(str.casefold, column.texts)
                ]
            )[column.code].T
            is_flag = says_false | says_true | says_nothing
            if word.stem == "label":
                if is_flag.float().mean() <= 0.5 or (is_number & ~is_flag).any():
                    continue  # These labels are captions or classes.
            elif not word.tier:
                table.cells.refuse(
                    ~(is_flag | (is_number & (field == "truth"))),  # Truth may come in degrees.
                    f"is neither true nor false in {quote(table.header[at])}. Correct it, or "
                    "rename the column if it means something else.",
                )
            is_false, is_true = is_false | says_false, is_true | says_true
    return is_false, is_true


def _undecided(table: Table, positions: Sequence[int]) -> Tensor:
    """The suggestions that a review passed over. If no row has a verdict, there was no review."""
    for at, label in enumerate(table.header):
        if key_of(label) == "verdict" and at not in positions and table.lenient().distinct(at):
            return table.lenient().pick([at]).code == EMPTY
    return torch.zeros(len(table), dtype=torch.bool)
