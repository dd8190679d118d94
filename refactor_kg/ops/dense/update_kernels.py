"""The loops of `residual_update`. A row is one `Lanes` value, and a tile of rows stays in cache."""

from typing import Any

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.lanes import accumulate, lane_sum, load, splat, store, where_positive
from refactor_kg.ops.compiling.threads import compiled, share

BIAS, SCALE, SHIFT = range(3)  # The rows of `vectors`: Linear's bias, and LayerNorm's two.
_TILE = 64


@compiled
def _add_product(out: Array, left: Array, right: Array, zero: Any) -> None:
    """`out += left @ right`, two rows at a time, which keeps both multipliers busy."""
    for first in range(0, len(left), 2):
        second = min(first + 1, len(left) - 1)
        upper, lower = load(out, first, 0, zero), load(out, second, 0, zero)
        for inner in range(len(right)):
            row = load(right, inner, 0, zero)
            upper += splat(left[first, inner], zero) * row
            lower += splat(left[second, inner], zero) * row
        store(out, first, 0, upper)
        store(out, second, 0, lower)


@compiled
def forward(
    lanes: tuple[float, ...],
    x: Array,
    messages: Array,
    weight_t: Array,
    vectors: Array,
    epsilon: float,
    normalised: Array,  # Output, like the next two.
    inverse_std: Array,
    out: Array,
    part: int,
    parts: int,
) -> None:
    per_channel = x.dtype.type(1 / len(lanes))
    zero, inputs = splat(0, lanes), np.empty((_TILE, len(lanes)), x.dtype)
    first, end = share(len(x), part, parts)
    for start in range(first, end, _TILE):
        stop = min(start + _TILE, end)
        for row in range(start, stop):
            store(inputs, row - start, 0, load(x, row, 0, zero) + load(messages, row, 0, zero))
            store(normalised, row, 0, load(vectors, BIAS, 0, zero))
        _add_product(normalised[start:stop], inputs[: stop - start], weight_t, zero)
        for row in range(start, stop):
            value = load(normalised, row, 0, zero)
            value -= splat(lane_sum(value) * per_channel, zero)
            store(normalised, row, 0, value)
            inverse_std[row] = lane_sum(value * value) * per_channel + epsilon
        for row in range(start, stop):  # Apart, so that no row waits for a root.
            inverse_std[row] = x.dtype.type(1) / np.sqrt(inverse_std[row])
        for row in range(start, stop):
            value = load(normalised, row, 0, zero) * splat(inverse_std[row], zero)
            store(normalised, row, 0, value)
            value = value * load(vectors, SCALE, 0, zero) + load(vectors, SHIFT, 0, zero)
            store(out, row, 0, load(x, row, 0, zero) + where_positive(value, value))


@compiled
def backward(
    lanes: tuple[float, ...],
    x: Array,
    messages: Array,
    weight: Array,
    vectors: Array,
    normalised: Array,
    inverse_std: Array,
    grad_out: Array,
    grad_x: Array,  # Output, like the rest.
    grad_messages: Array,
    grad_weight: Array,  # [parts, channels, channels], zeroed
    grad_vectors: Array,  # [parts, 3, channels], zeroed
    part: int,
    parts: int,
) -> None:
    per_channel = x.dtype.type(1 / len(lanes))
    zero, sums = splat(0, lanes), grad_vectors[part]
    inputs = np.empty((_TILE, len(lanes)), x.dtype)
    grad_linear = np.empty((_TILE, len(lanes)), x.dtype)
    first, end = share(len(x), part, parts)
    for start in range(first, end, _TILE):
        stop = min(start + _TILE, end)
        for row in range(start, stop):
            value, scale = load(normalised, row, 0, zero), load(vectors, SCALE, 0, zero)
            activation = value * scale + load(vectors, SHIFT, 0, zero)
            grad = where_positive(activation, load(grad_out, row, 0, zero))
            accumulate(sums, SHIFT, 0, grad)
            accumulate(sums, SCALE, 0, grad * value)
            grad *= scale
            along = value * splat(lane_sum(grad * value) * per_channel, zero)
            grad -= along + splat(lane_sum(grad) * per_channel, zero)
            grad *= splat(inverse_std[row], zero)
            accumulate(sums, BIAS, 0, grad)
            store(grad_linear, row - start, 0, grad)
            store(inputs, row - start, 0, load(x, row, 0, zero) + load(messages, row, 0, zero))
            store(grad_messages, row, 0, zero)
        size = stop - start
        _add_product(grad_messages[start:stop], grad_linear[:size], weight, zero)
        _add_product(grad_weight[part], grad_linear[:size].T, inputs[:size], zero)
        for row in range(start, stop):
            store(grad_x, row, 0, load(grad_out, row, 0, zero) + load(grad_messages, row, 0, zero))
