"""L1 distances between all pairs of rows, for ranking by a translation."""

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.autograd import arrays
from refactor_kg.ops.compiling.threads import available_threads, compiled, in_parts, share

_KEYS_IN_CACHE = 32


def l1_distances(query: Tensor, key: Tensor, normal: Tensor | None = None) -> Tensor:
    """`torch.cdist(query, key, p=1)`, several times faster on the CPU where no gradient is due.

    With a unit `normal` for each query, the keys are first projected onto its hyperplane.
    """
    given = [query, key] if normal is None else [query, key, normal]
    is_plain = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in given)
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given)
    fits = query.shape[1:] == key.shape[1:] and (normal is None or normal.shape == query.shape)
    if needs_gradient or not is_plain or not fits or torch.is_autocast_enabled("cpu"):
        return _reference(query, key, normal)
    out = query.new_empty(len(query), len(key)) if normal is None else normal @ key.t()
    views = arrays(query, key, query[:0] if normal is None else normal, out)
    in_parts(_fill, available_threads(), *views)
    return out


def _reference(query: Tensor, key: Tensor, normal: Tensor | None) -> Tensor:
    if normal is None or not len(query):
        return torch.cdist(query, key, p=1)
    rows = zip(query, normal, normal @ key.t(), strict=True)
    return torch.stack([(q - key + along[:, None] * n).abs().sum(1) for q, n, along in rows])


@compiled
def _fill(query: Array, key: Array, normal: Array, out: Array, part: int, parts: int) -> None:
    """If there are normals, `out` starts as their products with the keys."""
    start, end = share(len(key), part, parts)
    for first in range(start, end, _KEYS_IN_CACHE):
        for row in range(len(query)):
            for column in range(first, min(first + _KEYS_IN_CACHE, end)):
                total = np.float32(0)
                if len(normal):
                    along = out[row, column]
                    for channel in range(query.shape[1]):
                        gap = query[row, channel] - key[column, channel]
                        total += abs(gap + along * normal[row, channel])
                else:
                    for channel in range(query.shape[1]):
                        total += abs(query[row, channel] - key[column, channel])
                out[row, column] = total
