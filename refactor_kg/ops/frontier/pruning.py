"""How a frontier is ranked and limited.

A random walk picks one of an entity's roles, then one fact in which it has that role, then another
member. Its probability, the *mass*, decides what a budget keeps. Mass is an integer, so that its
sums don't depend on the order of the facts.

Scores fall into *buckets*, the top bits of their logarithms. A budget takes each bucket that still
fits, best first. Equal scores thus stay or go together, and ids never break a tie.
"""

from typing import Any, NamedTuple

import numpy as np

from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.messages.hypergraph import MAX_INDEX

START_MASS = 2**52
_BUCKET_BITS = 4  # 16 buckets per doubling of the score.
BUCKETS = 64 << _BUCKET_BITS


class Limits(NamedTuple):
    """`[hops]`: what a query may use in the first hop; then, from the second up to each."""

    pairs: np.ndarray
    facts: np.ndarray

    @classmethod
    def of(cls, hops: int, max_pairs: int | None, max_facts: int | None) -> Limits:
        unlimited = 2 * MAX_INDEX * max(1, hops)
        budgets = [unlimited if n is None else min(n, unlimited) for n in (max_pairs, max_facts)]
        if hops < 0 or min(budgets) < 1:
            raise ValueError("hops can't be negative, and budgets must be positive")
        return cls(*(_by_hop(budget, hops) for budget in budgets))


def _by_hop(budget: int, hops: int) -> np.ndarray:
    first = budget if hops == 1 else budget - budget // 2
    later = ((budget - first) * hop // hops for hop in range(2, hops + 1))
    return np.array([first, *later][:hops], np.int64)


@compiled
def bucket_of(score: float) -> Any:
    """From the score's bits in float32. Scores from 1 to 2**64 spread over all the buckets."""
    bits = np.float32(score).view(np.int32)
    return min(max((bits >> (23 - _BUCKET_BITS)) - (127 << _BUCKET_BITS), 0), BUCKETS - 1)


@compiled
def member_share(share: Any, arity: Any) -> Any:
    """What a new member gets of the mass that goes down a fact, unless that is a pair."""
    return 1 + share // arity


@compiled
def connectedness(degree: Any) -> Any:
    """A factor on the mass: between equally likely entities, the better connected is kept."""
    return np.sqrt(np.sqrt(np.float32(degree)))
