"""The forward and backward Triton kernels of `pass_messages`.

A program holds a tile of `lanes × width` values. Each lane walks `run` consecutive entries of
`Hypergraph.incidence`, so a hub's work is shared like any other. Entries are sorted by node: a lane
sums in registers, and adds to the result atomically only when its node changes.

An entry past the end, or outside a prefix, has arity 0 and node −1, and touches no memory. `gate`,
`offset` and `grad_gate` may be None, and `is_wide` says whether any arity is above 2.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from refactor_kg.ops.messages import hypergraph

# A kernel can read only those globals that are marked as constants.
FACT = constexpr(hypergraph.FACT)
ARITY = constexpr(hypergraph.ARITY)
POSITION = constexpr(hypergraph.POSITION)
WEIGHT = constexpr(hypergraph.WEIGHT)
PARTNER = constexpr(hypergraph.PARTNER)
PARTNER_WEIGHT = constexpr(hypergraph.PARTNER_WEIGHT)
FURTHER = constexpr(hypergraph.FURTHER)
COLUMNS = constexpr(hypergraph.COLUMNS)

# These change with every batch. Triton would compile anew whenever one is 1 or a multiple of 16.
_SIZES = ["num_nodes", "num_facts"]
_COPY_SIZES = ["weight_copies", "num_weights", "offset_copies", "num_offsets"]
_INDEXES = ["gate", "ptr", "slots", "node_ptr", "incidence", "further"]


@triton.jit
def _tile(lanes: constexpr, width: constexpr) -> tuple:
    lane = tl.program_id(0).to(tl.int64) * lanes + tl.arange(0, lanes)[:, None]
    return lane, tl.program_id(1) * width + tl.arange(0, width)[None, :]


@triton.jit
def _entry(
    incidence: tensor, index: tensor, stop: tensor, ptr: tensor, slots: tensor, num_facts: tensor
) -> tuple:
    """Each lane's address in `incidence`, fact, arity, position and node."""
    entry = incidence + index * COLUMNS
    fact = tl.load(entry + FACT, index < stop, other=num_facts)
    is_live = fact < num_facts
    position = tl.load(entry + POSITION, is_live, other=0)
    slot = tl.load(ptr + fact, is_live, other=0).to(tl.int64) + position
    node = tl.load(slots + 2 * slot, is_live, other=-1)
    return entry, fact, tl.load(entry + ARITY, is_live, other=0), position, node


@triton.jit
def _further(further: tensor, entry: tensor, shift: tensor, arity: tensor) -> tuple:
    """The node and the weight id that are `shift` slots on, cyclically, from 2 up."""
    row = tl.load(entry + FURTHER, shift < arity, other=0).to(tl.int64) + shift - 2
    member = tl.load(further + 2 * row, shift < arity, other=-1)
    return member, tl.load(further + 2 * row + 1, shift < arity, other=-1)


@triton.jit
def _rows(table: tensor, row: tensor, channel: tensor, channels: tensor) -> tensor:
    """Zeros for row −1."""
    address = table + row.to(tl.int64) * channels + channel
    return tl.load(address, (row >= 0) & (channel < channels), other=0)


@triton.jit
def _add(table: tensor, row: tensor, channel: tensor, channels: tensor, values: tensor) -> None:
    """Nothing for row −1."""
    address = table + row.to(tl.int64) * channels + channel
    tl.atomic_add(address, values, (row >= 0) & (channel < channels), sem="relaxed")


@triton.jit
def _factor(
    x: tensor,
    member: tensor,
    offset: tensor,
    position: tensor,
    arity: tensor,
    channel: tensor,
    channels: tensor,
) -> tensor:
    """1 for member −1. `position` may have run once past the arity."""
    state = _rows(x, member, channel, channels)
    if offset is not None:
        wrapped = tl.where(position < arity, position, position - arity)
        state += _rows(offset, tl.where(member >= 0, wrapped, -1), channel, channels)
    return tl.where(member >= 0, state, 1)


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=_INDEXES)
def forward(
    x: tensor,
    weight: tensor,
    gate: tensor,
    offset: tensor,
    ptr: tensor,
    slots: tensor,
    node_ptr: tensor,
    incidence: tensor,
    further: tensor,
    num_nodes: tensor,
    num_facts: tensor,
    channels: tensor,
    out: tensor,
    is_wide: constexpr,
    lanes: constexpr,
    run: constexpr,
    width: constexpr,
) -> None:
    lane, channel = _tile(lanes, width)
    stop = tl.load(node_ptr + num_nodes)
    total, owner = tl.zeros((lanes, width), x.dtype.element_ty), tl.full((lanes, 1), -1, tl.int32)
    for step in range(tl.minimum(run, stop - tl.program_id(0) * lanes * run)):
        index = lane * run + step
        entry, fact, arity, position, node = _entry(incidence, index, stop, ptr, slots, num_facts)
        message = _rows(weight, tl.load(entry + WEIGHT, arity > 0, other=-1), channel, channels)
        if gate is not None:
            message *= tl.load(gate + fact, arity > 0, other=0)
        partner = tl.load(entry + PARTNER, arity > 1, other=-1)
        message *= _factor(x, partner, offset, position + 1, arity, channel, channels)
        if is_wide:
            for shift in range(2, tl.max(arity)):
                member, _ = _further(further, entry, shift, arity)
                message *= _factor(x, member, offset, position + shift, arity, channel, channels)
        _add(out, tl.where(node == owner, -1, owner), channel, channels, total)
        total, owner = tl.where(node == owner, total, 0) + message, node
    _add(out, owner, channel, channels, total)


@triton.jit(do_not_specialize=_SIZES + _COPY_SIZES, do_not_specialize_on_alignment=_INDEXES)
def backward(
    x: tensor,
    weight: tensor,
    gate: tensor,
    offset: tensor,
    ptr: tensor,
    slots: tensor,
    node_ptr: tensor,
    incidence: tensor,
    further: tensor,
    num_nodes: tensor,
    num_facts: tensor,
    channels: tensor,
    grad_out: tensor,
    grad_x: tensor,
    grad_gate: tensor,
    grad_weight: tensor,  # [weight_copies, num_weights, channels]: lanes take turns at the copies
    weight_copies: tensor,
    num_weights: tensor,
    grad_offset: tensor,  # [offset_copies, num_offsets, channels]
    offset_copies: tensor,
    num_offsets: tensor,
    is_wide: constexpr,
    lanes: constexpr,
    run: constexpr,
    width: constexpr,
) -> None:
    lane, channel = _tile(lanes, width)
    stop = tl.load(node_ptr + num_nodes)
    weight_rows = lane % weight_copies * num_weights
    offset_rows = lane % offset_copies * num_offsets
    total, owner = tl.zeros((lanes, width), x.dtype.element_ty), tl.full((lanes, 1), -1, tl.int32)
    for step in range(tl.minimum(run, stop - tl.program_id(0) * lanes * run)):
        index = lane * run + step
        entry, fact, arity, position, node = _entry(incidence, index, stop, ptr, slots, num_facts)
        # `others` is the product that this slot received. `sent` is the derivative of what the
        # other slots received, with respect to this slot's factor.
        partner = tl.load(entry + PARTNER, arity > 1, other=-1)
        others = _factor(x, partner, offset, position + 1, arity, channel, channels)
        sent = _rows(
            weight, tl.load(entry + PARTNER_WEIGHT, arity > 1, other=-1), channel, channels
        )
        sent *= _rows(grad_out, partner, channel, channels)
        if is_wide:
            for shift in range(2, tl.max(arity)):  # By the product rule, since a state may be zero.
                member, weight_id = _further(further, entry, shift, arity)
                factor = _factor(x, member, offset, position + shift, arity, channel, channels)
                pull = _rows(grad_out, member, channel, channels)
                pull *= _rows(weight, weight_id, channel, channels)
                sent = tl.where(member >= 0, sent * factor + others * pull, sent)
                others *= factor
        received = _rows(grad_out, node, channel, channels) * others
        own_weight = tl.load(entry + WEIGHT, arity > 0, other=-1)
        if grad_gate is not None:
            term = tl.sum(received * _rows(weight, own_weight, channel, channels), 1, True)
            tl.atomic_add(grad_gate + fact, term, arity > 0, sem="relaxed")
        if gate is not None:
            scale = tl.load(gate + fact, arity > 0, other=0)
            received, sent = received * scale, sent * scale
        weight_row = tl.where(arity > 0, weight_rows + own_weight, -1)
        _add(grad_weight, weight_row, channel, channels, received)
        if offset is not None:
            offset_row = tl.where(arity > 1, offset_rows + position, -1)
            _add(grad_offset, offset_row, channel, channels, sent)
        _add(grad_x, tl.where(node == owner, -1, owner), channel, channels, total)
        total, owner = tl.where(node == owner, total, 0) + sent, node
    _add(grad_x, owner, channel, channels, total)


IS_INTERPRETED = not isinstance(forward, triton.JITFunction)
