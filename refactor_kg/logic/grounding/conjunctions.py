"""Batches of ground conjunctions. Atom `a` has the literals `2a` (false) and `2a + 1` (true)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from refactor_kg.errors import LimitError
from refactor_kg.facts.arrays import Ids, Mask, expand_ids
from refactor_kg.ops.matching import Var

NO_LITERAL = -1
MAX_LITERALS = 100_000_000


@dataclass(frozen=True)
class Conjunctions:
    source: Ids  # [rows]: the row of an earlier batch that each one extends
    bindings: dict[Var, Ids]  # [rows] each
    literals: Ids  # [rows, width], with NO_LITERAL where evidence has settled one

    @classmethod
    def starting_from(cls, bindings: dict[Var, Ids], size: int) -> Conjunctions:
        return cls(np.arange(size), bindings, np.empty((size, 0), np.int64))

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Ids | Mask) -> Conjunctions:
        bindings = {variable: column[rows] for variable, column in self.bindings.items()}
        return Conjunctions(self.source[rows], bindings, self.literals[rows])

    def with_literals(self, more: Ids) -> Conjunctions:
        return replace(self, literals=np.concatenate([self.literals, more], 1))


def check_size(rows: float, width: int) -> None:
    if rows * width > MAX_LITERALS:
        raise LimitError(f"Its groundings need more than {MAX_LITERALS:,} literals.")


def stacked(batches: Sequence[Ids]) -> Ids:
    """Batches of literals as one, padded to the widest."""
    size, width = sum(map(len, batches)), max((batch.shape[1] for batch in batches), default=0)
    check_size(size, width)
    literals, start = np.full((size, width), NO_LITERAL), 0
    for batch in batches:
        literals[start : start + len(batch), : batch.shape[1]] = batch
        start += len(batch)
    return literals


def normalised(batch: Conjunctions, block: Ids, block_ptr: Ids) -> Conjunctions:
    """The same events, with at most one literal per atom or exactly-one block, in falling order.

    Only then is a conjunction's probability the product of its literals' probabilities.
    """
    if batch.literals.shape[1] < 2 or not len(block):
        return batch
    batch = _without_repeats(batch)
    while len(block_ptr) <= len(block) and len(batch):
        batch, finished = _one_literal_per_block(batch, block, block_ptr)
        batch = _without_repeats(batch)
        if finished:
            break
    return batch


def _without_repeats(batch: Conjunctions) -> Conjunctions:
    literals = np.sort(batch.literals, 1)[:, ::-1]
    left, right = literals[:, :-1], literals[:, 1:]
    is_possible = ~((left ^ 1) == right).any(1)
    repeated = (left == right) & (right != NO_LITERAL)
    right[repeated] = NO_LITERAL
    changed = repeated.any(1)
    literals[changed] = np.sort(literals[changed], 1)[:, ::-1]
    return replace(batch, literals=literals)[is_possible]


def _one_literal_per_block(
    batch: Conjunctions, block: Ids, block_ptr: Ids
) -> tuple[Conjunctions, bool]:
    literals, present = batch.literals, batch.literals != NO_LITERAL
    is_true = present & (literals % 2 == 1)
    starts = np.diff(np.where(present, block[literals // 2], -1), prepend=-2) != 0
    run = np.cumsum(starts).reshape(literals.shape)  # The literals of one block in one row.
    num_true = np.bincount(run.ravel(), is_true.ravel())[run]
    literals = np.where((num_true == 1) & ~is_true, NO_LITERAL, literals)
    is_possible = ~(num_true > 1).any(1)
    batch = replace(batch, literals=literals)[is_possible]
    crowded = (present & ~starts & (num_true == 0))[is_possible]
    if not crowded.any():
        return batch, True
    # "Not a and not b" becomes one conjunction for each other value of the block.
    column, splits = crowded.argmax(1), crowded.any(1)
    atom = batch.literals[np.arange(len(batch)), column] // 2
    first = block_ptr[block[atom]]
    count = np.where(splits, block_ptr[block[atom] + 1] - first, 1)
    check_size(count.sum(), literals.shape[1])
    row, value = expand_ids(first, count)
    batch, changed = batch[row], np.flatnonzero(splits[row])
    batch.literals[changed, column[row][changed]] = 2 * value[changed] + 1
    return batch[~splits[row] | (value != atom[row])], False
