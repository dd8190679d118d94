"""A budget of training steps, and the learning rate over them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """A training budget, derived from the graph and never from the clock."""

    steps: int
    checks: int  # How many times to validate, evenly spread; the last is after the last step.
    steps_per_pass: int = 1  # How many steps it takes to train on every fact once.
    patience: int | None = None  # Stop after this many checks without a better model.
    peak: float = 1.0  # The highest learning rate, as a share of the optimiser's.
    warm_up: float = 0.0  # The share of the budget over which the learning rate rises from 0,
    cool_down: float = 0.0  # and the share, at the end, over which it falls to 0.
    # Adapting stops, and is undone, unless its first check is clearly better than its start.
    must_gain: bool = False

    def rate(self, progress: float) -> float:
        rising = progress / self.warm_up if self.warm_up else 1.0
        falling = (1 - progress) / self.cool_down if self.cool_down else 1.0
        return self.peak * max(0.02, min(1.0, rising, falling))
