"""The terms of a score, and the facts behind them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from refactor_kg.facts import Fact

if TYPE_CHECKING:
    from refactor_kg.logic import Formula

USUAL_ANSWER = "how common such an answer is"  # What the terms that are priors say.


@dataclass(frozen=True)
class Grounding:
    """Facts that act together: an instance of a rule, or a path. The explained fact isn't one.

    Attributes:
        facts: The facts.
        contribution: What they add to the score. By default, an equal share of their rule's or
            part's.
        formula: The rule with its constants filled in, where `facts` don't tell it all.
    """

    facts: tuple[Fact, ...]
    contribution: float | None = None
    formula: Formula | None = None


@dataclass(frozen=True)
class RuleContribution:
    """What one rule adds to a fact's score.

    Attributes:
        rule: The formula.
        weight: Its weight, which is infinite for a hard rule.
        contribution: What it adds. For a hard rule, the violations that the fact avoids.
        groundings: Its instances, the largest contribution first.
        hits: How many of the facts that it proposed were known.
        cases: How many facts it proposed.
        is_prior: Whether it says only that the answer is a common one.
    """

    rule: Formula
    weight: float
    contribution: float
    groundings: Sequence[Grounding] = ()
    hits: int | None = None
    cases: int | None = None
    is_prior: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "groundings", _shared(self.groundings, self.contribution))

    @property
    def name(self) -> str:
        """The rule as text."""
        return str(self.rule)

    @property
    def is_hard(self) -> bool:
        """Whether the rule must always hold."""
        return math.isinf(self.weight)


@dataclass(frozen=True)
class Part:
    """A further term of the score: a prior, or a network's output with the paths that led to it.

    Attributes:
        name: What the term is.
        contribution: What it adds to the score.
        groundings: The facts behind it, the largest contribution first.
        is_prior: Whether it says only that the answer is a common one.
    """

    name: str
    contribution: float
    groundings: Sequence[Grounding] = ()
    is_prior: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "groundings", _shared(self.groundings, self.contribution))


def by_damage(groundings: Sequence[Grounding]) -> list[Fact]:
    """Their facts, each next one the fact whose loss takes the most of what is left.

    One missing fact breaks a whole grounding, so a second fact of it adds nothing. Such facts come
    last, by all that they are part of.
    """
    uses: dict[Fact, list[int]] = defaultdict(list)
    for index, grounding in enumerate(groundings):
        for fact in dict.fromkeys(grounding.facts):
            uses[fact].append(index)
    left = [float(grounding.contribution or 0) for grounding in groundings]
    totals = {fact: sum(left[index] for index in indices) for fact, indices in uses.items()}
    heap = [(-total, -total, place, fact) for place, (fact, total) in enumerate(totals.items())]
    heapq.heapify(heap)
    ordered = []
    while heap:
        stale, *rest, fact = heapq.heappop(heap)
        if (damage := sum(left[index] for index in uses[fact])) < -stale:
            heapq.heappush(heap, (-damage, rest[0], int(rest[1]), fact))
            continue
        ordered.append(fact)
        for index in uses[fact]:
            left[index] = 0.0
    return ordered


def _shared(groundings: Sequence[Grounding], total: float) -> tuple[Grounding, ...]:
    """Each with a contribution, the largest first."""
    filled = (
        replace(g, contribution=total / len(groundings)) if g.contribution is None else g
        for g in groundings
    )
    return tuple(sorted(filled, key=lambda grounding: -abs(grounding.contribution or 0)))
