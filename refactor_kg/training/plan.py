"""A budget of training steps, and the learning rate over them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """A training budget, derived from the graph and never from the clock.

    Args:
        steps: The most training steps.
        checks: How many times to validate. They are evenly spread, and the last follows the last
            step.
        steps_per_pass: How many steps it takes to train on every fact once.
        patience: Stop after this many checks without a better model. None never stops early.
        peak: The highest learning rate, as a share of the optimiser's.
        warm_up: The share of the budget over which the learning rate rises at the start.
        cool_down: The share over which it falls at the end.
        must_gain: Whether adapting stops, and is undone, unless its first check is clearly better
            than its start.

    Example:
        >>> plan = rk.models.Plan(steps=100, checks=4, warm_up=0.5)
        >>> plan.rate(0.25), plan.rate(0.75)
        (0.5, 1.0)
    """

    steps: int
    checks: int
    steps_per_pass: int = 1
    patience: int | None = None
    peak: float = 1.0
    warm_up: float = 0.0
    cool_down: float = 0.0
    must_gain: bool = False

    def rate(self, progress: float) -> float:
        """The learning rate at one point of training.

        Args:
            progress: The share of the budget that is spent, from 0 to 1.

        Returns:
            A share of the optimiser's rate. It is never below 2% of `peak`.
        """
        rising = progress / self.warm_up if self.warm_up else 1.0
        falling = (1 - progress) / self.cool_down if self.cool_down else 1.0
        return self.peak * max(0.02, min(1.0, rising, falling))
