"""The terms of a score, and the facts behind them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from refactor_kg.data import Fact

if TYPE_CHECKING:
    from refactor_kg.logic import Formula


@dataclass(frozen=True)
class Grounding:
    """Facts that act together: an instance of a rule, or a path. The explained fact isn't one."""

    facts: tuple[Fact, ...]
    contribution: float | None = None  # By default, an equal share of its rule's or part's.
    formula: Formula | None = None  # The rule with its constants, if `facts` don't tell it all.


@dataclass(frozen=True)
class RuleContribution:
    """A hard rule has an infinite weight, and contributes the violations that the fact avoids."""

    rule: Formula
    weight: float
    contribution: float
    groundings: Sequence[Grounding] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "groundings", _shared(self.groundings, self.contribution))

    @property
    def name(self) -> str:
        return str(self.rule)

    @property
    def is_hard(self) -> bool:
        return math.isinf(self.weight)


@dataclass(frozen=True)
class Part:
    """A further term of the score: a prior, or a network's output with the paths that led to it."""

    name: str
    contribution: float
    groundings: Sequence[Grounding] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "groundings", _shared(self.groundings, self.contribution))


def _shared(groundings: Sequence[Grounding], total: float) -> tuple[Grounding, ...]:
    """Each with a contribution, the largest first."""
    filled = (
        replace(g, contribution=total / len(groundings)) if g.contribution is None else g
        for g in groundings
    )
    return tuple(sorted(filled, key=lambda grounding: -abs(grounding.contribution or 0)))
