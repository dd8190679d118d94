"""EXIST over unknown atoms, as disjoint conjunctions."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, product

import numpy as np

from refactor_kg.errors import LimitError
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.conjunctions import NO_LITERAL, Conjunctions, check_size

type Options = list[tuple[int, ...]]

MAX_OPTIONS = 100_000


def options_by_source(source: Ids, literals: Ids) -> dict[int, Options]:
    options = defaultdict(list)
    for owner, row in zip(source.tolist(), literals.tolist(), strict=True):
        options[owner].append(tuple(literal for literal in row if literal != NO_LITERAL))
    return options


def quantified(
    rows: Conjunctions,
    settled: Ids,
    witness_row: Ids,
    holds: dict[int, Options],
    fails: dict[int, Options],
    value: bool,
) -> Conjunctions:
    """Extend each row by the ways in which some witness holds, or in which none does.

    `holds` and `fails` give each witness's conjunctions. `settled` rows need no more literals.
    """
    witnesses = defaultdict(list)
    for witness, row in enumerate(witness_row.tolist()):
        witnesses[row].append((holds[witness], fails[witness]))
    owners, conjunctions, width = [], [], 0
    for row, options in witnesses.items():
        for count, parts in enumerate(
            _some(options) if value else product(*(f for _, f in options))
        ):
            if count == MAX_OPTIONS:
                raise LimitError(
                    f"One grounding of its EXIST needs more than {MAX_OPTIONS:,} cases, because "
                    "each witness has several unknown atoms."
                )
            owners.append(row)
            conjunctions.append(tuple(chain.from_iterable(parts)))
            width = max(width, len(conjunctions[-1]))
            check_size(len(owners) + len(settled), width)
    literals = np.full((len(owners) + len(settled), width), NO_LITERAL)
    for place, conjunction in enumerate(conjunctions):
        literals[place, : len(conjunction)] = conjunction
    return rows[np.concatenate([np.array(owners, np.int64), settled])].with_literals(literals)


def _some(options: list[tuple[Options, Options]]) -> Iterator[tuple[tuple[int, ...], ...]]:
    """By the first witness that holds, which makes the cases disjoint."""
    for first, (holds, _) in enumerate(options):
        yield from product(*(fails for _, fails in options[:first]), holds)
