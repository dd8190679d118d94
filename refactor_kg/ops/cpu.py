"""`pass_messages` on the Numba kernels, as a torch operator that `torch.compile` can trace."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from refactor_kg.ops import cpu_kernels, reference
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
    out = _forward(x, weight, gate, offset, *graph[:4])
    return out[:, :channels] if padding else out


def _lane_count(channels: int) -> int:
    """Few distinct counts, because each is compiled on first use."""
    return 1 if channels == 1 else 32


def _common_arguments(
    x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None, *structure: Tensor
) -> list[Any]:
    gate = x.new_empty(0) if gate is None else gate
    offset = x.new_empty(0, x.size(1)) if offset is None else offset
    arrays = [
        tensor.detach().contiguous().numpy() for tensor in (*structure, x, weight, gate, offset)
    ]
    lanes = (arrays[-1].dtype.type(0),) * _lane_count(x.size(1))
    return [lanes, *arrays]


def _parts(node_ptr: Tensor, count: int) -> np.ndarray:
    """Node ranges with about equal numbers of slots."""
    bounds = node_ptr.numpy()
    parts = np.searchsorted(
        bounds, (np.arange(count + 1) * int(bounds[-1]) // count).astype(np.int32)
    )
    parts[-1] = len(bounds) - 1
    return parts


@torch.library.custom_op("refactor_kg::pass_messages", mutates_args=(), device_types="cpu")
def _forward(
    x: Tensor,
    weight: Tensor,
    gate: Tensor | None,
    offset: Tensor | None,
    ptr: Tensor,
    slots: Tensor,
    node_ptr: Tensor,
    incidence: Tensor,
) -> Tensor:
    out = x.new_empty(x.shape)
    common = _common_arguments(x, weight, gate, offset, ptr, slots, node_ptr, incidence)
    cpu_kernels.forward(_parts(node_ptr, available_threads()), *common, out.numpy())
    return out


@torch.library.custom_op("refactor_kg::pass_messages_backward", mutates_args=(), device_types="cpu")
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
        *_common_arguments(x, weight, gate, offset, ptr, slots, node_ptr, incidence),
        *(grad.detach().contiguous().numpy() for grad in grads),
    )
    grad_gate = x.new_zeros(0)
    if wants_gate:
        grad_gate = x.new_zeros(len(ptr) - 1).index_add_(
            0, torch.repeat_interleave(ptr.diff()), grad_slots
        )
    return grad_x, grad_weight.sum(0), grad_gate, grad_offset.sum(0)


@_forward.register_fake
def _forward_shape(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


@_backward.register_fake
def _backward_shapes(
    grad_out: Tensor, wants_gate: bool, x: Tensor, weight: Tensor, gate: Any, offset: Any, *_: Any
) -> tuple[Tensor, ...]:
    gate_shape = gate.shape if wants_gate else (0,)
    offset_shape = (0, x.size(1)) if offset is None else offset.shape
    return tuple(x.new_empty(shape) for shape in (x.shape, weight.shape, gate_shape, offset_shape))


def _save_inputs(ctx: Any, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:4]
    if torch.is_grad_enabled():  # create_graph=True: the kernel has no derivative of its own.
        grads = _differentiable_gradients(grad_out, wanted, *ctx.saved_tensors)
    else:
        grads = _backward(grad_out, wanted[2], *ctx.saved_tensors)
    kept = [grad if want else None for grad, want in zip(grads, wanted, strict=True)]
    return *kept, None, None, None, None


def _differentiable_gradients(
    grad_out: Tensor, wanted: tuple[bool, ...], *saved: Any
) -> list[Tensor | None]:
    # Views, so that a tensor passed as two arguments gets each one's share once.
    inputs = [t.view_as(t) if want else t for t, want in zip(saved[:4], wanted, strict=True)]
    ptr, slots, node_ptr, incidence = saved[4:]
    max_arity = int(ptr.diff().max()) if len(ptr) > 1 else 0
    graph = Hypergraph(ptr, slots, node_ptr, incidence, len(inputs[1]), max_arity)
    out = reference.pass_messages(graph, *inputs)
    sources = [tensor for tensor, want in zip(inputs, wanted, strict=True) if want]
    if not out.requires_grad:
        return [None] * 4
    grads = iter(torch.autograd.grad(out, sources, grad_out, create_graph=True, allow_unused=True))
    return [next(grads) if want else None for want in wanted]


_forward.register_autograd(_gradients, setup_context=_save_inputs)
