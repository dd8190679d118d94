"""`pass_messages` on the Numba kernels, as a torch operator that `torch.compile` can trace."""

from bisect import bisect_left
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from refactor_kg.ops.compiling.autograd import arrays
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.messages import cpu_kernels
from refactor_kg.ops.messages.hypergraph import Hypergraph
from refactor_kg.ops.messages.registration import kernel_operator


def pass_messages(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> Tensor:
    channels = x.size(1)
    if padding := -channels % _lane_count(channels):
        x, weight = pad(x, (0, padding)), pad(weight, (0, padding))
        offset = None if offset is None else pad(offset, (0, padding))
    out = _operator(x, weight, gate, offset, *graph[:5])
    return out[:, :channels] if padding else out


def _lane_count(channels: int) -> int:
    """Few distinct counts, because each is compiled on first use."""
    return 1 if channels == 1 else 32


def kernel_arguments(
    x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None, *structure: Tensor
) -> list[Any]:
    gate = x.new_empty(0) if gate is None else gate
    offset = x.new_empty(0, x.size(1)) if offset is None else offset
    views = arrays(*structure, x, weight, gate, offset)
    return [(views[-1].dtype.type(0),) * _lane_count(x.size(1)), *views]


def _bounds(node_ptr: Tensor, count: int) -> np.ndarray:
    """Node ranges of about equal work, in which a node counts as two slots."""
    bounds, nodes = node_ptr.numpy(), range(len(node_ptr))

    def work(node: int) -> int:
        return int(bounds[node]) + 2 * node

    shares = (part * work(nodes[-1]) // count for part in range(count + 1))
    return np.array([bisect_left(nodes, share, key=work) for share in shares])


def _forward(
    x: Tensor,
    weight: Tensor,
    gate: Tensor | None,
    offset: Tensor | None,
    ptr: Tensor,
    slots: Tensor,
    node_ptr: Tensor,
    incidence: Tensor,
    further: Tensor,
) -> Tensor:
    out = x.new_empty(x.shape)
    common = kernel_arguments(x, weight, gate, offset, ptr, node_ptr, incidence, further)
    parts = available_threads()
    in_parts(cpu_kernels.forward, parts, _bounds(node_ptr, parts), *common, out.numpy())
    return out


def _backward(
    grad_out: Tensor,
    wants_gate: bool,
    x: Tensor,
    weight: Tensor,
    gate: Tensor | None,
    offset: Tensor | None,
    ptr: Tensor,
    slots: Tensor,
    node_ptr: Tensor,
    incidence: Tensor,
    further: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    num_slots, channels = len(slots), x.size(1)
    # Each part has its own copy of the weights' gradient, which must not outgrow the work.
    count = max(1, min(available_threads(), 2 * num_slots // max(1, len(weight))))
    grad_x = x.new_empty(x.shape)
    grad_weight = x.new_zeros(count, len(weight), channels)
    grad_slots = x.new_zeros(num_slots if wants_gate else 0)
    grad_offset = x.new_zeros(count, 0 if offset is None else len(offset), channels)
    grads = grad_out, grad_x, grad_weight.flatten(0, 1), grad_slots, grad_offset.flatten(0, 1)
    in_parts(
        cpu_kernels.backward,
        count,
        _bounds(node_ptr, count),
        *kernel_arguments(x, weight, gate, offset, ptr, node_ptr, incidence, further),
        *arrays(*grads),
    )
    grad_gate = x.new_zeros(0)
    if wants_gate:
        grad_gate = x.new_zeros(len(ptr) - 1).index_add_(
            0, torch.repeat_interleave(ptr.diff()), grad_slots
        )
    return grad_x, grad_weight.sum(0), grad_gate, grad_offset.sum(0)


_operator = kernel_operator("pass_messages", _forward, _backward)
