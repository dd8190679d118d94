"""`pass_messages` on the Numba kernels, as a torch operator that `torch.compile` can trace."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from refactor_kg.ops import cpu_kernels, reference
from refactor_kg.ops.autograd import arrays, differentiable_gradients
from refactor_kg.ops.hypergraph import Hypergraph
from refactor_kg.ops.threads import available_threads

DTYPES = (torch.float32, torch.float64)


def pass_messages(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> Tensor:
    channels = x.size(1)
    if padding := -channels % _lane_count(channels):
        x, weight = pad(x, (0, padding)), pad(weight, (0, padding))
        offset = None if offset is None else pad(offset, (0, padding))
    run = _forward_operator if torch.compiler.is_compiling() else _Eager.apply
    out = run(x, weight, gate, offset, *graph[:5])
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


def _parts(node_ptr: Tensor, count: int) -> np.ndarray:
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
    cpu_kernels.forward(_parts(node_ptr, available_threads()), *common, out.numpy())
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
    cpu_kernels.backward(
        _parts(node_ptr, count),
        *kernel_arguments(x, weight, gate, offset, ptr, node_ptr, incidence, further),
        *arrays(*grads),
    )
    grad_gate = x.new_zeros(0)
    if wants_gate:
        grad_gate = x.new_zeros(len(ptr) - 1).index_add_(
            0, torch.repeat_interleave(ptr.diff()), grad_slots
        )
    return grad_x, grad_weight.sum(0), grad_gate, grad_offset.sum(0)


_forward_operator = torch.library.custom_op("refactor_kg::pass_messages", _forward, mutates_args=())
_backward_operator = torch.library.custom_op(
    "refactor_kg::pass_messages_backward", _backward, mutates_args=()
)


@_forward_operator.register_fake
def _forward_shape(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


@_backward_operator.register_fake
def _backward_shapes(
    grad_out: Tensor, wants_gate: bool, x: Tensor, weight: Tensor, gate: Any, offset: Any, *_: Any
) -> tuple[Tensor, ...]:
    gate_shape = gate.shape if wants_gate else (0,)
    offset_shape = (0, x.size(1)) if offset is None else offset.shape
    return tuple(x.new_empty(shape) for shape in (x.shape, weight.shape, gate_shape, offset_shape))


def _save_inputs(ctx: Any, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(
    backward: Callable[..., Any], ctx: Any, grad_out: Tensor
) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:4]
    if torch.is_grad_enabled():
        inputs, structure = ctx.saved_tensors[:4], ctx.saved_tensors[4:]
        function = _reference_on(len(inputs[1]), *structure)
        grads = differentiable_gradients(function, inputs, wanted, grad_out)
    else:
        grads = backward(grad_out, wanted[2], *ctx.saved_tensors)
    kept = [grad if want else None for grad, want in zip(grads, wanted, strict=True)]
    return *kept, *[None] * 5


def _reference_on(num_weights: int, *structure: Any) -> Callable[..., Tensor]:
    ptr = structure[0]
    max_arity = int(ptr.diff().max()) if len(ptr) > 1 else 0
    return partial(reference.pass_messages, Hypergraph._make([*structure, num_weights, max_arity]))


_forward_operator.register_autograd(
    partial(_gradients, _backward_operator), setup_context=_save_inputs
)


class _Eager(torch.autograd.Function):
    """The operator without its dispatch, which costs as much as 30,000 messages."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        ctx.save_for_backward(*inputs)
        return _forward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        return _gradients(_backward, ctx, grad_out)
