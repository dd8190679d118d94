"""RippleNet's samples of facts, which spread outward from a user's items."""

from typing import NamedTuple

import numpy as np

from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.ops.walks.links import Links

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class RippleSet(NamedTuple):
    """`[users, facts]`. The step `links.num_steps` is a loop, which every entity has."""

    head: Ids
    step: Ids
    tail: Ids


def sample_hops(links: Links, seeds: Ids, draws: Array) -> list[RippleSet]:
    """Each of the `seeds`, `[users, facts]`, starts a walk, and hop h has the walks' h-th facts.

    Args:
        draws: `[hops, users, facts]` in [0, 1), which choose among an entity's links and its loop.
    """
    hops, head = [], seeds
    for draw in draws:
        start = links.ptr[head]
        degree = links.ptr[head + 1] - start
        place = (draw * (degree + 1)).astype(int)
        moves = place < degree
        link, tail, step = (start + place)[moves], head.copy(), np.full_like(head, links.num_steps)
        tail[moves] = links.other[link]
        step[moves] = links.step_of(link)
        hops.append(RippleSet(head, step, tail))
        head = tail
    return hops


def even_hops(links: Links, items: Ids, hops: int, size: int) -> list[RippleSet]:
    """For one user, without randomness: the walks are spread evenly over the items and links."""
    seeds = items[((np.arange(size) + 0.5) / size * len(items)).astype(int)]
    strides = _GOLDEN_RATIO ** (1 / np.arange(1, hops + 1))
    return sample_hops(links, seeds[None], np.outer(strides, np.arange(size) + 0.5)[:, None] % 1)
