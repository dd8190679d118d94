"""Rules as rows of ids, and what it means for one to fire."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids

# A rule is a row (kind, a, b, c, d, e), with NONE in the columns that its kind doesn't use:
#   SAME, CHAIN_1 to CHAIN_3: the head's step, which is even, then the steps of the body
#   CONSTANT: the head's step and constant, then the body's step and constant
#   ROLE: the role asked for, then a role that the answer fills
#   MAPPING, JOIN: the head's relation, then each atom's relation and terms
#   USER: the index of the user's formula
SAME, CHAIN_1, CHAIN_2, CHAIN_3, CONSTANT, ROLE, USER, MAPPING, JOIN = range(NUM_KINDS := 9)
NONE, ROW_WIDTH = -1, 6


class Firings(NamedTuple):
    """For each query, candidate and rule with groundings: how many."""

    query: NDArray[np.integer]
    entity: NDArray[np.integer]
    use: NDArray[np.integer]  # 2 × the rule, plus 1 if the query runs against its head's step
    groundings: NDArray[np.integer]

    @classmethod
    def tally(cls, query: Ids, entity: Ids, use: Ids) -> Firings:
        """From a row per grounding."""
        first, _, count = distinct_rows([query, use, entity])
        return cls._make(
            ids.astype(np.int32) for ids in (query[first], entity[first], use[first], count)
        )

    def where(self, kept: NDArray[np.bool_]) -> Firings:
        return Firings._make(column[kept] for column in self)


def rule_rows(kind: int | Ids, *columns: Ids) -> Ids:
    rows = np.full((len(columns[0]), ROW_WIDTH), NONE)
    rows[:, 0], rows[:, 1 : 1 + len(columns)] = kind, np.stack(columns, 1)
    return rows


def frequent(rows: Ids, examples: Ids, least: int, most_per_head: int | Ids) -> tuple[Ids, Ids]:
    """The rules with enough examples, and for each how many were enough.

    Where a head has too many rules, it asks for more examples. Rules that tie go together. The
    limit is one for all heads, or one for each.
    """
    rows, examples = rows[examples >= least], examples[examples >= least]
    order = np.lexsort((-examples, rows[:, 1]))
    rows, examples = rows[order], examples[order]
    start, stop = np.searchsorted(rows[:, 1], [rows[:, 1], rows[:, 1] + 1])
    if not isinstance(most_per_head, int):
        most_per_head = most_per_head[rows[:, 1]]
    first_over = (start + most_per_head).clip(max=len(rows) - 1)
    needed = np.where(stop - start > most_per_head, examples[first_over] + 1, least)
    return rows[examples >= needed], needed[examples >= needed]
