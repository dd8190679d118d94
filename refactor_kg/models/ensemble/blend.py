"""An ensemble's settings, and how its parts share the training time."""

from dataclasses import dataclass, field

from refactor_kg.evaluation.split import Split
from refactor_kg.training import Run, Scorer, Trainable
from refactor_kg.training.forecast import training_seconds

_CLOSING_SHARE = 0.2  # Of `max_minutes`: to mix, calibrate and put the withheld facts back.


@dataclass(frozen=True)
class Blend:
    """How an ensemble trains and weighs its parts, by their names.

    Attributes:
        prior: The weights where withheld facts say little.
        clock_shares: The parts that train first, in order, each with its share of `max_minutes`.
            The others follow, and have the rest.
        optional: The last part, if it has only some entities' vectors after a transfer. Questions
            about the others use a second set of weights, fitted without it.
        must_gain: Whether the optional part is given up unless withheld facts show a gain.
        forecast: The parts whose trial steps foretell the training time, each with a factor.
    """

    prior: dict[str, float]
    clock_shares: dict[str, float]
    optional: str | None = None
    must_gain: bool = False
    forecast: dict[str, float] = field(default_factory=dict)

    def run_of(self, name: str, run: Run, seconds: float) -> Run:
        """For one part, when its turn comes. `seconds` is the time that all parts had."""
        if name == self.optional:
            run = run.afresh()
        if not run.clock.is_limited:
            return run
        if name in self.clock_shares:
            return run.within(self.clock_shares[name] * seconds)
        return run.within(run.clock.seconds_left - _CLOSING_SHARE * seconds)

    def forecast_seconds(self, parts: dict[str, Scorer], split: Split, run: Run) -> float:
        """0 if none of the parts in `forecast` has a step to take."""
        return sum(
            self.forecast[name] * training_seconds(part, split, run)
            for name, part in parts.items()
            if name in self.forecast and isinstance(part, Trainable)
        )
