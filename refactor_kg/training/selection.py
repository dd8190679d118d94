"""Which weights to keep, and when to stop early, from the ranks at each validation."""

from dataclasses import dataclass

from torch import Tensor

from refactor_kg.evaluation.ranking import is_clearly_worse
from refactor_kg.training.plan import Plan


@dataclass
class Selection:
    """The checks so far. A check's `quality` is the reciprocal rank of each validation query."""

    weights: dict[str, Tensor] | None = None  # The latest that were worth keeping.
    top: Tensor | None = None  # The quality with the highest mean.
    checks: int = 0
    checks_since_top: int = 0
    has_failed_to_gain: bool = False

    def add(self, quality: Tensor, plan: Plan) -> None:
        if plan.must_gain and self.checks == 1 and self.top is not None:
            self.has_failed_to_gain = not is_clearly_worse(self.top, quality, errors=1)
        self.checks += 1
        self.checks_since_top += 1
        if self.top is None or quality.sum() >= self.top.sum():
            self.top, self.checks_since_top = quality, 0

    def is_worth_keeping(self, quality: Tensor, plan: Plan) -> bool:
        """Where validation can't tell, the model that has trained longer is usually the better,
        the more so if its learning rate cools down."""
        errors = 2 if plan.cool_down and not plan.must_gain else 1
        is_worse = self.top is not None and is_clearly_worse(quality, self.top, errors)
        return not (self.has_failed_to_gain or is_worse)

    def should_stop(self, plan: Plan) -> bool:
        return self.has_failed_to_gain or self.checks_since_top == plan.patience
