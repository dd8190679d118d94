"""What both ways of expanding a frontier share: how it is ranked and limited, and their result.

A random walk picks one of an entity's roles, then one fact in which it has that role, then another
member. Its probability, the *mass*, decides what a budget keeps. Mass is an integer, so that its
sums don't depend on the order of the facts.

Scores fall into *buckets*, the top bits of their logarithms. A budget takes each bucket that still
fits, best first. Equal scores thus stay or go together, and ids never break a tie.
"""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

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


class Expansion(NamedTuple):
    """The fields of a `Frontier`, with its graph still a list of slots."""

    member: Tensor
    ptr: Tensor
    weight_id: Tensor
    query: Tensor
    entity: Tensor
    fact: Tensor
    seeds: Tensor
    weight_condition: Tensor
    weight_role: Tensor
    num_pairs: list[int]
    num_facts: list[int]


def _by_hop(budget: int, hops: int) -> np.ndarray:
    first = budget if hops == 1 else budget - budget // 2
    later = ((budget - first) * hop // hops for hop in range(2, hops + 1))
    return np.array([first, *later][:hops], np.int64)


def bucket_of_bits(bits: Any) -> Any:
    """From a float32 score's bits. Scores from 1 to 2**64 have a bucket below `BUCKETS`."""
    return (bits >> (23 - _BUCKET_BITS)) - (127 << _BUCKET_BITS)


def member_share(share: Any, arity: Any) -> Any:
    """What a new member gets of the mass that goes down a fact, unless that is a pair."""
    return 1 + share // arity


def connectedness(degree: Any) -> Any:
    """A factor on the mass: between equally likely entities, the better connected is kept."""
    return np.sqrt(np.sqrt(np.float32(degree)))


def check_size(num_slots: int) -> None:
    if num_slots > MAX_INDEX:
        raise ValueError("the frontier is too large: set a budget, or expand fewer queries at once")
