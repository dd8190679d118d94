"""The few facts that keep an answer in first place, found by scoring again without them."""

from collections.abc import Callable, Iterable
from functools import cache

import torch
from torch import Tensor

from refactor_kg.explain import Explanation
from refactor_kg.explain.scored import Reasons
from refactor_kg.facts import Fact

_DECISIVE, _POOL, _POOL_AT_ANSWER, _SHORTLIST = 5, 24, 10, 10
_WITHIN_REACH = 1.5  # A greater lead is seldom overcome, and isn't worth the search.


def decisive_first(
    why: Explanation,
    reasons: Reasons,
    answer: int,
    rivals: Tensor,
    ids: Callable[[list[Fact]], Tensor],
) -> list[Fact]:
    """Its `facts`, led by those whose loss leaves the answer the least lead over the `rivals` mask.

    The facts that count most may support the rivals just as much. Those of the answer seldom do.
    """
    facts, rank = why.facts, why.rank
    if (
        not (reasons.ablations and rank and rank.place == 1 and rivals.any())
        or len(facts) <= _DECISIVE
    ):
        return facts
    name = why.fact.entities[rank.query.entities.index(None)]
    supporting = set(facts)
    own = [f for f in why.influence if name in f.entities and f in supporting][:_POOL_AT_ANSWER]
    pool = list(dict.fromkeys([*facts[: _POOL - _POOL_AT_ANSWER], *own, *facts]))[:_POOL]
    numbers = ids(pool)
    changes = [(factor, ablating(numbers)) for factor, ablating in reasons.ablations]
    place, usual = list(map(pool.index, own)), range(len(pool))

    @cache
    def lead(deleted: frozenset[int]) -> float:
        scores = reasons.scores + torch.stack([w * f(sorted(deleted)) for w, f in changes]).sum(0)
        return float(scores[answer] - scores[rivals].max())

    chosen = frozenset(usual[:_DECISIVE])
    if lead(chosen) > 0:
        mixes = (_first([*usual[:kept], *place, *usual]) for kept in range(_DECISIVE - 1))
        chosen = min(chosen, *mixes, key=lead)
    if 0 < lead(chosen) < _WITHIN_REACH:
        chosen = min(chosen, _greedy(usual, lead), key=lead)
    decisive = {pool[index] for index in chosen}
    return sorted(facts, key=lambda fact: fact not in decisive)


def _first(places: Iterable[int]) -> frozenset[int]:
    return frozenset(list(dict.fromkeys(places))[:_DECISIVE])


def _greedy(places: Iterable[int], lead: Callable[[frozenset[int]], float]) -> frozenset[int]:
    shortlist = sorted(places, key=lambda place: lead(frozenset([place])))[:_SHORTLIST]
    chosen = frozenset[int]()
    for _ in range(_DECISIVE):
        chosen = min((chosen | {place} for place in shortlist if place not in chosen), key=lead)
    return chosen
