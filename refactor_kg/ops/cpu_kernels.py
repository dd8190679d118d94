"""The forward and backward loops of `pass_messages`.

Each thread owns a range of nodes (`parts`), and writes only their rows. `lanes` is a tuple whose
length and type select the SIMD width. An absent `gate` or `offset` is an empty array, so that one
compilation serves every combination.
"""

from typing import Any

from numba import prange
from numpy.typing import NDArray

from refactor_kg.ops.hypergraph import FACT, PARTNER, PARTNER_WEIGHT, POSITION, WEIGHT
from refactor_kg.ops.lanes import lane_sum, load, splat, store
from refactor_kg.ops.threads import compiled, threaded

Array = NDArray[Any]


@compiled
def _factor(x: Array, node: int, offset: Array, position: int, channel: int, like: Any) -> Any:
    state = load(x, node, channel, like)
    return state + load(offset, position, channel, like) if len(offset) else state


@compiled
def _accumulate(matrix: Array, row: int, channel: int, value: Any) -> None:
    store(matrix, row, channel, load(matrix, row, channel, value) + value)


@threaded
def forward(
    parts: Array,
    lanes: tuple[float, ...],
    ptr: Array,
    slots: Array,
    node_ptr: Array,
    incidence: Array,
    x: Array,
    weight: Array,
    gate: Array,
    offset: Array,
    out: Array,
) -> None:
    width, num_facts = len(lanes), len(ptr) - 1
    for part in prange(len(parts) - 1):
        zero = splat(0, lanes)
        for node in range(parts[part], parts[part + 1]):
            for channel in range(0, x.shape[1], width):
                total = zero
                for entry in range(node_ptr[node], node_ptr[node + 1]):
                    fact, position = incidence[entry, FACT], incidence[entry, POSITION]
                    if fact >= num_facts:  # The graph is a prefix of the one that was sorted.
                        break
                    partner = incidence[entry, PARTNER]
                    message = load(weight, incidence[entry, WEIGHT], channel, zero)
                    if len(gate):
                        message *= splat(gate[fact], zero)
                    if partner >= 0:
                        message *= _factor(x, partner, offset, 1 - position, channel, zero)
                    else:
                        for other in range(ptr[fact + 1] - ptr[fact]):
                            if other != position:
                                member = slots[ptr[fact] + other, 0]
                                message *= _factor(x, member, offset, other, channel, zero)
                    total = total + message
                store(out, node, channel, total)


@threaded
def backward(
    parts: Array,
    lanes: tuple[float, ...],
    ptr: Array,
    slots: Array,
    node_ptr: Array,
    incidence: Array,
    x: Array,
    weight: Array,
    gate: Array,
    offset: Array,
    grad_out: Array,
    grad_x: Array,
    grad_weight: Array,  # [parts × weights, channels]: each part sums into its own rows
    grad_gate: Array,  # [slots]; empty when not wanted
    grad_offset: Array,  # [parts × positions, channels]
) -> None:
    width, num_facts = len(lanes), len(ptr) - 1
    for part in prange(len(parts) - 1):
        zero = splat(0, lanes)
        weight_rows, offset_rows = part * len(weight), part * len(offset)
        for node in range(parts[part], parts[part + 1]):
            for channel in range(0, x.shape[1], width):
                total = zero
                upstream = load(grad_out, node, channel, zero)
                for entry in range(node_ptr[node], node_ptr[node + 1]):
                    fact, position = incidence[entry, FACT], incidence[entry, POSITION]
                    if fact >= num_facts:
                        break
                    partner, own_weight = incidence[entry, PARTNER], incidence[entry, WEIGHT]
                    # `others` is the product that this slot received. `sent` is the derivative
                    # of what the other slots received, with respect to this slot's factor.
                    if partner >= 0:
                        others = _factor(x, partner, offset, 1 - position, channel, zero)
                        sent = load(grad_out, partner, channel, zero)
                        sent *= load(weight, incidence[entry, PARTNER_WEIGHT], channel, zero)
                    else:
                        others, sent = splat(1, zero), zero
                        for other in range(ptr[fact + 1] - ptr[fact]):
                            if other != position:  # The product rule: a state may be zero.
                                member = slots[ptr[fact] + other, 0]
                                factor = _factor(x, member, offset, other, channel, zero)
                                pull = load(grad_out, member, channel, zero)
                                pull *= load(weight, slots[ptr[fact] + other, 1], channel, zero)
                                sent = sent * factor + others * pull
                                others *= factor
                    received = upstream * others
                    if len(grad_gate):
                        term = received * load(weight, own_weight, channel, zero)
                        grad_gate[ptr[fact] + position] += lane_sum(term)
                    if len(gate):
                        received *= splat(gate[fact], zero)
                        sent *= splat(gate[fact], zero)
                    _accumulate(grad_weight, weight_rows + own_weight, channel, received)
                    if len(offset):
                        _accumulate(grad_offset, offset_rows + position, channel, sent)
                    total = total + sent
                store(grad_x, node, channel, total)
