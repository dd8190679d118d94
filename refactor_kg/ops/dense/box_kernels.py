"""The loops of `box_distances`."""

from typing import Any

import numpy as np
from numba import prange

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import threaded

_TILE = 64  # Points that stay in cache while every box passes by.


@threaded
def forward(center: Array, offset: Array, x: Array, inside: Any, out: Array) -> None:
    for tile in prange((len(x) + _TILE - 1) // _TILE):
        first: Any = np.int64(tile) * _TILE
        for box in range(len(center)):
            for point in range(first, min(first + _TILE, len(x))):
                total = inside - inside
                for channel in range(x.shape[1]):
                    gap = abs(x[point, channel] - center[box, channel])
                    within = gap if gap < offset[box, channel] else offset[box, channel]
                    total += gap - within + inside * within
                out[box, point] = total


@threaded
def backward(
    center: Array,
    offset: Array,
    x: Array,
    inside: Any,
    grad: Array,
    center_grad: Array,
    offset_grad: Array,
    x_grads: Array,
) -> None:
    """`x_grads` is `[parts, points, channels]`: each thread has a share of the boxes."""
    parts, zero = len(x_grads), inside - inside
    for part in prange(parts):
        for box in range(np.int64(part), len(center), parts):
            for point in range(len(x)):
                outer = grad[box, point]
                if outer == 0:
                    continue
                inner = inside * outer
                for channel in range(x.shape[1]):
                    gap = x[point, channel] - center[box, channel]
                    slope = outer if abs(gap) > offset[box, channel] else inner
                    pull = (slope if gap > 0 else zero) - (slope if gap < 0 else zero)
                    x_grads[part, point, channel] += pull
                    center_grad[box, channel] -= pull
                    offset_grad[box, channel] += inner - slope
