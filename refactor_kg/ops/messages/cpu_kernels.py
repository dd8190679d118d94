"""The forward and backward loops of `pass_messages`.

Each part owns a range of nodes (`bounds`), and writes only their rows. `lanes` is a tuple whose
length and type select the SIMD width. An absent `gate` or `offset` is an empty array, so that one
compilation serves every combination.
"""

from typing import Any

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.lanes import accumulate, lane_sum, load, prefetch, splat, store
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.messages.hypergraph import (
    ARITY,
    FACT,
    FURTHER,
    PARTNER,
    PARTNER_WEIGHT,
    POSITION,
    WEIGHT,
)

_LOOK_AHEAD = 12  # Rows: mispredicted loop ends keep the CPU from looking this far by itself.


@compiled
def _ahead(table: Array, row: int, column: int) -> int:
    return table[min(row + _LOOK_AHEAD, len(table) - 1), column]


@compiled
def _shifted(position: int, shift: int, arity: int) -> int:
    return position + shift - (arity if position + shift >= arity else 0)


@compiled
def _factor(x: Array, node: int, offset: Array, position: int, channel: int, like: Any) -> Any:
    state = load(x, node, channel, like)
    return state + load(offset, position, channel, like) if len(offset) else state


@compiled
def forward(
    bounds: Array,
    lanes: tuple[float, ...],
    ptr: Array,
    node_ptr: Array,
    incidence: Array,
    further: Array,
    x: Array,
    weight: Array,
    gate: Array,
    offset: Array,
    out: Array,
    part: int,
    parts: int,
) -> None:
    width, num_facts = len(lanes), len(ptr) - 1
    zero = splat(0, lanes)
    for node in range(bounds[part], bounds[part + 1]):
        for channel in range(0, x.shape[1], width):
            total = zero
            for entry in range(node_ptr[node], node_ptr[node + 1]):
                fact, position = incidence[entry, FACT], incidence[entry, POSITION]
                if fact >= num_facts:  # The graph is a prefix of the one that was sorted.
                    break
                arity = incidence[entry, ARITY]
                prefetch(x, _ahead(incidence, entry, PARTNER), channel, zero)
                message = load(weight, incidence[entry, WEIGHT], channel, zero)
                if len(gate):
                    message *= splat(gate[fact], zero)
                if arity > 1:
                    other = _shifted(position, 1, arity)
                    message *= _factor(x, incidence[entry, PARTNER], offset, other, channel, zero)
                for shift in range(2, arity):
                    other = _shifted(position, shift, arity)
                    row = incidence[entry, FURTHER] + shift - 2
                    prefetch(x, _ahead(further, row, 0), channel, zero)
                    message *= _factor(x, further[row, 0], offset, other, channel, zero)
                total = total + message
            store(out, node, channel, total)


@compiled
def backward(
    bounds: Array,
    lanes: tuple[float, ...],
    ptr: Array,
    node_ptr: Array,
    incidence: Array,
    further: Array,
    x: Array,
    weight: Array,
    gate: Array,
    offset: Array,
    grad_out: Array,
    grad_x: Array,
    grad_weight: Array,  # [parts × weights, channels]: each part sums into its own rows
    grad_gate: Array,  # [slots]; empty when not wanted
    grad_offset: Array,  # [parts × positions, channels]
    part: int,
    parts: int,
) -> None:
    width, num_facts = len(lanes), len(ptr) - 1
    zero = splat(0, lanes)
    weight_rows, offset_rows = part * len(weight), part * len(offset)
    for node in range(bounds[part], bounds[part + 1]):
        for channel in range(0, x.shape[1], width):
            total = zero
            upstream = load(grad_out, node, channel, zero)
            for entry in range(node_ptr[node], node_ptr[node + 1]):
                fact, position = incidence[entry, FACT], incidence[entry, POSITION]
                if fact >= num_facts:
                    break
                arity, own_weight = incidence[entry, ARITY], incidence[entry, WEIGHT]
                ahead = _ahead(incidence, entry, PARTNER)
                prefetch(x, ahead, channel, zero)
                prefetch(grad_out, ahead, channel, zero)
                # `others` is the product that this slot received. `sent` is the derivative
                # of what the other slots received, with respect to this slot's factor.
                others, sent = splat(1, zero), zero
                if arity > 1:
                    member, other = incidence[entry, PARTNER], _shifted(position, 1, arity)
                    others = _factor(x, member, offset, other, channel, zero)
                    sent = load(grad_out, member, channel, zero)
                    sent *= load(weight, incidence[entry, PARTNER_WEIGHT], channel, zero)
                for shift in range(2, arity):  # By the product rule, since a state may be zero.
                    other = _shifted(position, shift, arity)
                    row = incidence[entry, FURTHER] + shift - 2
                    member, ahead = further[row, 0], _ahead(further, row, 0)
                    prefetch(x, ahead, channel, zero)
                    prefetch(grad_out, ahead, channel, zero)
                    factor = _factor(x, member, offset, other, channel, zero)
                    pull = load(grad_out, member, channel, zero)
                    pull *= load(weight, further[row, 1], channel, zero)
                    sent = sent * factor + others * pull
                    others *= factor
                received = upstream * others
                if len(grad_gate):
                    term = received * load(weight, own_weight, channel, zero)
                    grad_gate[ptr[fact] + position] += lane_sum(term)
                if len(gate):
                    received *= splat(gate[fact], zero)
                    sent *= splat(gate[fact], zero)
                accumulate(grad_weight, weight_rows + own_weight, channel, received)
                if len(offset):
                    accumulate(grad_offset, offset_rows + position, channel, sent)
                total = total + sent
            store(grad_x, node, channel, total)
