"""The time that a job has left."""

import math
import time
from dataclasses import dataclass

from refactor_kg.errors import InputError


@dataclass(frozen=True)
class Clock:
    """By default, it never runs out."""

    deadline: float = math.inf  # As `time.monotonic` counts.

    @classmethod
    def of_minutes(cls, max_minutes: float | None) -> Clock:
        """From a user's option."""
        if max_minutes is None:
            return cls()
        if not (isinstance(max_minutes, int | float) and max_minutes > 0):
            raise InputError(f"max_minutes must be a positive number, not {max_minutes!r}.")
        return cls.of_seconds(60 * max_minutes)

    @classmethod
    def of_seconds(cls, seconds: float) -> Clock:
        return cls(time.monotonic() + seconds)

    @property
    def is_limited(self) -> bool:
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        """Negative once it has run out."""
        return self.deadline - time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.seconds_left < 0

    def share(self, fraction: float) -> Clock:
        """A clock for this share of the time that is left."""
        return Clock.of_seconds(fraction * self.seconds_left)
