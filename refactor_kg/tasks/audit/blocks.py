"""Work in independent blocks, which bounds its memory and lets processes share it."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.ops.distributed import Shard
from refactor_kg.training.slow_work import reporting_if_slow

_PAIRS_AT_ONCE = 2**20


def shared[Block](
    title: str, blocks: Sequence[Block], work: Callable[[Block], None], out: Tensor, shard: Shard
) -> Tensor:
    """`work` fills a block's own rows of `out`, which is zero. Every process gets all of them."""
    own = blocks[shard.turns]
    with reporting_if_slow(title) as advance_to, torch.no_grad():
        for done, block in enumerate(own, 1):
            work(block)
            advance_to(done / len(own))
    return shard.summed(out)


def runs(pairs: Array) -> list[Ids]:
    """Consecutive rows that expand to about a million pairs, given each row's number of them."""
    run = pairs.cumsum() // _PAIRS_AT_ONCE
    return np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(run)) + 1)


def looked_up(keys: Ids, values: Array, wanted: Ids, absent: int) -> Array:
    """The values of the wanted keys. `keys` ascend."""
    place = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[place] == wanted, values[place], absent)
