"""The circumstances of one training, which every part of a model is handed."""

from dataclasses import dataclass, field, replace

import torch

from refactor_kg.ops.distributed import Shard
from refactor_kg.training.clock import Clock
from refactor_kg.training.interrupts import stop_requested
from refactor_kg.training.journal import Journal


@dataclass(frozen=True)
class Run:
    """By default: no time limit, no checkpoint, and the processes of `together`, if any."""

    seed: int = 0
    clock: Clock = field(default_factory=Clock)
    journal: Journal = field(default_factory=Journal)
    shard: Shard = field(default_factory=Shard.current)
    adapting: bool = False  # Whether it starts from trained weights, which it may then keep.

    def generator(self) -> torch.Generator:
        """A new one each time, so that no stage's draws depend on those of the stages before."""
        return torch.Generator().manual_seed(self.seed)

    def within(self, seconds: float) -> Run:
        """The same run, for a stage that has this much time."""
        return replace(self, clock=Clock.of_seconds(seconds))

    def share(self, fraction: float) -> Run:
        """The same run, for a stage that has this share of the time that is left."""
        return replace(self, clock=self.clock.share(fraction))

    def afresh(self) -> Run:
        """The same run, for a part that starts from no trained weights."""
        return replace(self, adapting=False)

    def is_late(self) -> bool:
        """Every process must ask, and all get the same answer. So it is with `is_interrupted`."""
        return bool(self.shard.highest(self.clock.is_over))

    def is_interrupted(self) -> bool:
        return stop_requested(self.shard)
