"""L1 distances between all pairs of rows, for ranking by a translation."""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from refactor_kg.ops.autograd import arrays
from refactor_kg.ops.threads import threaded

_KEYS_IN_CACHE = 32


def l1_distances(query: Tensor, key: Tensor) -> Tensor:
    """`torch.cdist(query, key, p=1)`, several times faster on the CPU where no gradient is due."""
    is_plain = query.is_cpu and query.dtype == key.dtype == torch.float32
    needs_gradient = torch.is_grad_enabled() and (query.requires_grad or key.requires_grad)
    if needs_gradient or not is_plain or query.shape[1:] != key.shape[1:]:
        return torch.cdist(query, key, p=1)
    out = query.new_empty(len(query), len(key))
    _fill(*arrays(query, key, out))
    return out


@threaded
def _fill(query: NDArray[np.float32], key: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    for block in prange(-(-len(key) // _KEYS_IN_CACHE)):
        first = int(np.int64(block)) * _KEYS_IN_CACHE
        for row in range(len(query)):
            for column in range(first, min(first + _KEYS_IN_CACHE, len(key))):
                total = np.float32(0)
                for channel in range(query.shape[1]):
                    total += abs(query[row, channel] - key[column, channel])
                out[row, column] = total
