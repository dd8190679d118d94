"""What goes into training, and what comes out."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable, Queries

_VALIDATION_QUERIES = 2000
_ENTITIES_OF_A_FULL_SAMPLE, _LEAST_SHARE = 100_000, 0.1
_ENTITIES_PER_SECOND = 250  # Of a time limit.


def affordable_queries(usual: int, num_entities: int, seconds: float = math.inf) -> int:
    """Each query scores every entity, so a sample of them shrinks if there are very many, or many
    for the time limit."""
    share = min(_ENTITIES_OF_A_FULL_SAMPLE, _ENTITIES_PER_SECOND * seconds) / num_entities
    return round(usual * min(1, max(_LEAST_SHARE, share)))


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

    def rate(self, progress: float) -> float:
        rising = progress / self.warm_up if self.warm_up else 1.0
        falling = (1 - progress) / self.cool_down if self.cool_down else 1.0
        return self.peak * max(0.02, min(1.0, rising, falling))


@dataclass(frozen=True)
class Split:
    train: FactTable
    valid: FactTable
    final: FactTable  # What the trained model reasons over: `train`, plus `valid` if withheld.
    asked: Tensor | None = None  # A mask over `train`: the facts to pose as questions, if not all.
    seconds: float = field(default=math.inf, kw_only=True)  # The time for all of training.

    @classmethod
    def of_all(cls, facts: FactTable) -> Split:
        return cls(facts, facts[torch.arange(0)], facts)

    def validation(self, generator: torch.Generator) -> tuple[Queries, AnswerIndex]:
        """A sample of the validation queries, and the facts to filter their rankings by."""
        count = affordable_queries(
            _VALIDATION_QUERIES, int(self.final.member.max()) + 1, self.seconds
        )
        slots = torch.randperm(len(self.valid.member), generator=generator)[:count]
        return self.valid.queries(slots), AnswerIndex(FactTable.cat([self.train, self.valid]))


@dataclass
class History:
    """What happened in training. `checks` has a (step, loss, validation MRR) per validation."""

    checks: list[tuple[int, float | None, float]] = field(default_factory=list)
    selected_step: int = 0
    stopped_by: str = "steps"  # or "patience", "max_minutes", "interrupt", "divergence"
    validation_mrr: float | None = None  # Of the selected model.

    def cut_short_like(self, parts: Iterable[History]) -> History:
        """This one, saying so if Ctrl-C or the clock stopped any part of the same model."""
        reasons = {part.stopped_by for part in parts}
        cut = (why for why in ("interrupt", "max_minutes") if why in reasons)
        self.stopped_by = next(cut, self.stopped_by)
        return self


def deadline_after(max_minutes: float | None) -> float:
    if max_minutes is not None and not (isinstance(max_minutes, int | float) and max_minutes > 0):
        raise InputError(f"max_minutes must be a positive number, not {max_minutes!r}.")
    return math.inf if max_minutes is None else time.monotonic() + 60 * max_minutes
