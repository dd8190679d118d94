"""The loops of `box_distances`."""

from typing import Any

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled, share

_TILE = 64  # Points that stay in cache while every box passes by.


@compiled
def forward(
    center: Array, offset: Array, x: Array, inside: Any, out: Array, part: int, parts: int
) -> None:
    start, end = share(len(x), part, parts)
    for first in range(start, end, _TILE):
        for box in range(len(center)):
            for point in range(first, min(first + _TILE, end)):
                total = inside - inside
                for channel in range(x.shape[1]):
                    gap = abs(x[point, channel] - center[box, channel])
                    within = gap if gap < offset[box, channel] else offset[box, channel]
                    total += gap - within + inside * within
                out[box, point] = total


@compiled
def backward(
    center: Array,
    offset: Array,
    x: Array,
    inside: Any,
    grad: Array,
    center_grad: Array,
    offset_grad: Array,
    x_grads: Array,
    part: int,
    parts: int,
) -> None:
    """`x_grads` is `[parts, points, channels]`: each part has a share of the boxes."""
    zero = inside - inside
    for box in range(part, len(center), parts):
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
