"""What comes out of training."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class History:
    """What happened in training. A model keeps it as `history`.

    Attributes:
        checks: A (step, loss, validation MRR) for each validation.
        selected_step: The step whose weights were kept.
        stopped_by: "steps", "patience", "max_minutes", "interrupt" or "divergence".
        validation_mrr: That of the weights that were kept.
    """

    checks: list[tuple[int, float | None, float]] = field(default_factory=list)
    selected_step: int = 0
    stopped_by: str = "steps"
    validation_mrr: float | None = None

    def cut_short_like(self, parts: Iterable[History]) -> None:
        """Say so if Ctrl-C or the clock stopped any part of the same model."""
        reasons = {part.stopped_by for part in parts}
        cut = (why for why in ("interrupt", "max_minutes") if why in reasons)
        self.stopped_by = next(cut, self.stopped_by)


class Training(NamedTuple):
    """The result of `Scorer.fit`, which leaves the withheld facts unseen.

    They can then mix and calibrate the scorer. Call `put_back` afterwards, to give it all facts.
    """

    history: History
    put_back: Callable[[], None]
