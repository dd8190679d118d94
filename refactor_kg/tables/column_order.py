"""Noticing that rows without a header aren't in the order head, relation, tail."""

import warnings

from torch import Tensor

from refactor_kg.errors import InputError, InputWarning, Remedy
from refactor_kg.facts.rows import Rows

_MANY_RELATIONS = 12


def check_column_order(facts: Rows) -> None:
    """For rows of a supposed relation, head and tail.

    Entities recur in both of their columns, and relations in no other. That settles it. Counts
    alone don't: a few entities with many properties look the same.
    """
    if not len(facts):
        return
    middle, first, last = (
        column.bincount(minlength=len(facts.texts)) > 0 for column in facts.code.view(-1, 3).T
    )
    if _holds_the_relations(first, middle, last, facts.texts):
        raise _misplaced(facts, "first", "(1, 0, 2)")
    if _holds_the_relations(last, middle, first, facts.texts):
        raise _misplaced(facts, "last", "(0, 2, 1)")
    relations = int(middle.sum())
    for column, kind, place, advice, remedies in (
        (first, "heads", "starts", 'layout="nary"', [Remedy.NARY, Remedy.COLUMNS]),
        (last, "tails", "ends", "columns=(0, 2, 1)", [Remedy.COLUMNS]),
    ):
        if relations >= max(_MANY_RELATIONS, len(facts) / 20, 4 * int(column.sum())):
            warnings.warn(
                InputWarning(
                    f"These facts have {relations:,} relations and far fewer {kind}. If each row "
                    f"{place} with its relation, pass {advice}; if not, columns=(0, 1, 2).",
                    *remedies,
                ),
                stacklevel=6,
            )
            return


def _holds_the_relations(column: Tensor, middle: Tensor, other: Tensor, texts: list[str]) -> bool:
    """Each column is a mask of the texts that it has."""
    if column.sum() >= middle.sum() or (column & (middle | other)).any():
        return False
    shared = (middle & other).nonzero().flatten().tolist()
    return sum(not texts[code].isdecimal() for code in shared) > 1  # Ids may agree by chance.


def _misplaced(facts: Rows, place: str, columns: str) -> InputError:
    return InputError(
        f"{facts.where(0)}: the relations seem to stand in the {place} column, since the other two "
        f"share names. Pass columns={columns} if so, or columns=(0, 1, 2) if each row is a head, "
        "a relation and a tail.",
        Remedy.COLUMNS,
    )
