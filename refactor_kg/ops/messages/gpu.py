"""`pass_messages` on the Triton kernels, as a torch operator that `torch.compile` can trace."""

from typing import Any

import torch
from torch import Tensor

from refactor_kg.errors import MissingExtraError
from refactor_kg.ops.messages.hypergraph import Hypergraph
from refactor_kg.ops.messages.registration import Gradients, kernel_operator

# From the hardware's sizes, not from timings.
RUN = 16  # Entries that a lane walks.
_TILE = 512  # Lanes × channels: one 16-byte load for each thread of four warps.
_MAX_WIDTH = 128
SLOTS_PER_ROW, _MAX_COPIES = 64, 1024


def pass_messages(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> Tensor:
    return _operator(x, weight, gate, offset, *graph[:5])


def _forward(x: Tensor, *others: Any) -> Tensor:
    _check_usable(x, *others)
    out = x.new_zeros(x.shape)
    _launch("forward", [out], x, *others)
    return out


def _backward(grad_out: Tensor, wants_gate: bool, *inputs: Any) -> Gradients:
    x, weight, gate, offset, _, slots, *_ = inputs
    grad_x, grad_gate = x.new_zeros(x.shape), x.new_zeros(len(gate) if wants_gate else 0)
    grad_weight = _copies(weight, len(slots))
    grad_offset = _copies(x[:0] if offset is None else offset, len(slots))
    own = [grad_out.contiguous(), grad_x, grad_gate if wants_gate else None]
    own += [grad_weight, *grad_weight.shape[:2], grad_offset, *grad_offset.shape[:2]]
    _launch("backward", own, *inputs)
    return grad_x, grad_weight.sum(0), grad_gate, grad_offset.sum(0)


def _copies(table: Tensor, num_slots: int) -> Tensor:
    """Zeros `[copies, rows, channels]`, so that atomic additions to a few rows don't queue."""
    count = num_slots // (SLOTS_PER_ROW * max(1, len(table)))
    return table.new_zeros(min(max(1, count), _MAX_COPIES), *table.shape)


def _launch(name: str, own_arguments: list[Any], *inputs: Any) -> None:
    from refactor_kg.ops.messages import gpu_kernels  # Most installations have no Triton.

    inputs = tuple(None if tensor is None else tensor.contiguous() for tensor in inputs)
    x, _, _, _, ptr, slots, _, incidence, further = inputs
    if not len(slots) or not x.numel():
        return
    num_nodes, channels = x.shape
    width = min(1 << (channels - 1).bit_length(), _MAX_WIDTH)
    lanes = _TILE // width
    grid = -(-len(incidence) // (lanes * RUN)), -(-channels // width)
    sizes = num_nodes, len(ptr) - 1, channels
    with torch.cuda.device_of(x):
        getattr(gpu_kernels, name)[grid](
            *inputs, *sizes, *own_arguments, len(further) > 0, lanes, RUN, width
        )


def _check_usable(x: Tensor, *others: Tensor | None) -> None:
    try:
        from refactor_kg.ops.messages.gpu_kernels import IS_INTERPRETED
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            "The triton back end needs Triton, which comes with PyTorch's CUDA builds for Linux."
        ) from error
    devices = {str(tensor.device) for tensor in (x, *others) if tensor is not None}
    if len(devices) > 1 or not (x.is_cuda or IS_INTERPRETED):
        raise ValueError(
            f"the triton back end needs the graph and the tensors on one CUDA device, got "
            f"{sorted(devices)}; to run it on the CPU, start Python with TRITON_INTERPRET=1"
        )
    if x.is_cuda and torch.are_deterministic_algorithms_enabled():
        raise ValueError('the triton back end sums in no fixed order; use backend="reference"')


_operator = kernel_operator("pass_messages_triton", _forward, _backward)
