"""Whether counts are enough to call a fact an exception, or could be an accident."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids

_MINORITY_LEVEL = 0.05
_OVERLAP_LEVEL = 0.01  # Stricter, since each kind is compared with many others.
_NEXT_TO_NO_CHANCE, _FEWEST_APART, _STRAY_SHARE = 1 / 500, 20, 0.01


def is_minority(alike: Ids, total: Ids) -> NDArray[np.bool_]:
    """Whether tossing `total` coins would seldom give as few as `alike`: 1 of 8, or 2 of 11."""
    # Most facts repeat a few counts, and the tail is slow to compute.
    first, which, _ = distinct_rows([alike, total])
    return (bdtr(alike[first], total[first], 0.5) < _MINORITY_LEVEL)[which]


def are_exclusive(alike: Ids, total: Ids, expected: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Whether two kinds avoid each other, if `alike` of the rarer's `total` owners have both, and
    chance would give `expected`."""
    chance = (expected / total).clip(max=1)
    # Nothing is lower than no overlap. But then chance can't explain a stray one, and an error can.
    is_stray = (total >= _FEWEST_APART) & (alike - 1 <= _STRAY_SHARE * total)
    is_lower = bdtr(alike, total, chance) < _OVERLAP_LEVEL
    return is_minority(alike, total) & (is_lower | (is_stray & (chance < _NEXT_TO_NO_CHANCE)))
