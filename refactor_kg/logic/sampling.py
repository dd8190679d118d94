"""Running several chains until they agree."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from refactor_kg.data.arrays import Ids
from refactor_kg.logic.atoms import Floats, Mask

TARGET_ERROR = 0.01
TOLERATED_ERROR = 0.02

_FIRST_ROUND = 32
MIN_SWEEPS, _MAX_SWEEPS = 128, 32_768
BUDGET = 2e9  # In visits to an edge's literal, which take a few nanoseconds.


class Sampler(Protocol):
    work: float  # per sweep, in the budget's unit

    def run(self, coldness: Floats) -> Floats:
        """A sweep at each inverse temperature. Returns mean truth values `[atoms, chains]`."""


class Estimate(NamedTuple):
    probability: Floats
    error: Floats  # The standard error between chains, or their common drift if that is larger.

    def is_settled(self, component: Ids) -> Mask:
        """For each atom, whether 99% of its component's atoms are within the target."""
        late = np.bincount(component, self.error > TARGET_ERROR)
        return (late <= 0.01 * np.bincount(component))[component]


def affordable_sweeps(sampler: Sampler) -> int:
    return int(np.clip(BUDGET / sampler.work, MIN_SWEEPS, _MAX_SWEEPS))


def estimate(sampler: Sampler, component: Ids, sweeps: int | None) -> Estimate:
    """Cool down from random worlds, and then sample in rounds of doubling length.

    The last two rounds count. With `sweeps`, it runs that long whatever the error.
    """
    limit = sweeps or affordable_sweeps(sampler)
    warm_up = max(_FIRST_ROUND, limit // 16 if sweeps else min(limit // 16, 256))
    sampler.run(np.minimum(1, np.linspace(0, 1.5, warm_up)))
    length, earlier = warm_up, sampler.run(np.ones(warm_up))
    while True:
        length *= 2
        later = sampler.run(np.ones(length))
        chains = (earlier + 2 * later) / 3
        error = chains.std(1, ddof=1) / np.sqrt(chains.shape[1])
        drift = np.abs(later.mean(1) - earlier.mean(1)) / 4
        result = Estimate(chains.mean(1, dtype=float).clip(0, 1), np.maximum(error, drift))
        if 4 * length > limit or (not sweeps and result.is_settled(component).all()):
            return result
        earlier = later
