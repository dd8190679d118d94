"""Running several chains until they agree."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from refactor_kg.facts.arrays import Floats, Ids, Mask

TARGET_ERROR = 0.01
TOLERATED_ERROR = 0.02

_FIRST_ROUND = 32
MIN_SWEEPS, _MAX_SWEEPS = 128, 32_768
BUDGET = 2e9  # In visits to an edge's literal, which take a few nanoseconds.
_SWEEPS_AT_ONCE = 8  # Or as many as the whole budget pays for.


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


class Chains:
    """Runs a sampler in pieces, to tell after each what share of the `planned` sweeps is done."""

    def __init__(self, sampler: Sampler, planned: int, advance_to: Callable[[float], None]) -> None:
        self._sampler, self._planned, self._advance_to, self._done = sampler, planned, advance_to, 0

    def run(self, coldness: Floats) -> Floats:
        size = max(_SWEEPS_AT_ONCE, int(BUDGET / self._sampler.work))
        means: Floats | float = 0.0
        for piece in np.split(coldness, range(size, len(coldness), size)):
            means += self._sampler.run(piece) * (len(piece) / len(coldness))
            self._done += len(piece)
            self._advance_to(min(1.0, self._done / self._planned))
        return np.asarray(means)


def affordable_sweeps(sampler: Sampler) -> int:
    return int(np.clip(BUDGET / sampler.work, MIN_SWEEPS, _MAX_SWEEPS))


def estimate(
    sampler: Sampler, component: Ids, sweeps: int | None, advance_to: Callable[[float], None]
) -> Estimate:
    """Cool down from random worlds, and then sample in rounds of doubling length.

    The last two rounds count. With `sweeps`, it runs that long whatever the error.
    """
    limit = sweeps or affordable_sweeps(sampler)
    warm_up = max(_FIRST_ROUND, limit // 16 if sweeps else min(limit // 16, 256))
    last_round = warm_up << max(1, (limit // warm_up).bit_length() - 2)
    chains = Chains(sampler, 2 * last_round, advance_to)
    chains.run(np.minimum(1, np.linspace(0, 1.5, warm_up)))
    length, earlier = warm_up, chains.run(np.ones(warm_up))
    while True:
        length *= 2
        later = chains.run(np.ones(length))
        drift = np.abs(later.mean(1) - earlier.mean(1)) / 4
        means = np.divide(earlier + 2 * later, 3, out=earlier)
        error = means.std(1, ddof=1) / np.sqrt(means.shape[1])
        result = Estimate(means.mean(1, dtype=float).clip(0, 1), np.maximum(error, drift))
        if length == last_round or (not sweeps and result.is_settled(component).all()):
            return result
        earlier = later
