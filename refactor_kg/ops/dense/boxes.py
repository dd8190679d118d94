"""Distances from points to boxes."""

from typing import Any

import torch
from torch import Tensor

from refactor_kg.ops.compiling.autograd import arrays
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.dense import box_kernels

_BLOCK_NUMBERS = 2**24


def paired_box_distance(center: Tensor, offset: Tensor, x: Tensor, inside: float = 0.02) -> Tensor:
    """The L1 distance from `x` to the box, plus `inside` times that from there to its centre.

    The arguments are `[..., channels]`, and broadcast.
    """
    gap = (x - center).abs()
    return inside * gap.sum(-1) + (1 - inside) * (gap - offset).relu().sum(-1)


def box_distances(center: Tensor, offset: Tensor, x: Tensor, inside: float = 0.02) -> Tensor:
    """Query2Box's distance from every box to every point.

    It is the L1 distance from the point to the box, plus `inside` times that from there to the
    centre. On the CPU no `[boxes, points, channels]` tensor is made, and there are only first
    derivatives.

    Args:
        center: `[boxes, channels]`. The boxes' middles.
        offset: `[boxes, channels]`. Their half widths.
        x: `[points, channels]`. The points.
        inside: The weight of the distance within a box.

    Returns:
        `[boxes, points]`.

    Example:
        >>> center, offset, x = torch.zeros(1, 1), torch.ones(1, 1), torch.tensor([[1.0], [3.0]])
        >>> rk.nn.box_distances(center, offset, x, inside=0.5)
        tensor([[0.5000, 2.5000]])
    """
    if x.dim() != 2 or center.shape != offset.shape or center.shape[1:] != x.shape[1:]:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (center, offset, x))
        raise ValueError(f"expected [boxes, channels] twice and [points, channels], got {shapes}")
    is_plain = x.dtype in (torch.float32, torch.float64) and x.dtype == center.dtype == offset.dtype
    if is_plain and x.is_cpu and not torch.compiler.is_compiling():
        return _FusedBoxDistances.apply(
            center.contiguous(), offset.contiguous(), x.contiguous(), inside
        )
    blocks = x.split(max(1, _BLOCK_NUMBERS // max(1, center.numel())))
    boxes = center[:, None], offset[:, None]
    return torch.cat([paired_box_distance(*boxes, block, inside) for block in blocks], 1)


class _FusedBoxDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, center: Tensor, offset: Tensor, x: Tensor, inside: float) -> Tensor:
        ctx.save_for_backward(center, offset, x)
        ctx.inside = x.detach().numpy().dtype.type(inside)
        out = x.new_empty(len(center), len(x))
        views = *arrays(center, offset, x), ctx.inside, out.numpy()
        in_parts(box_kernels.forward, available_threads(), *views)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        center, offset, x = ctx.saved_tensors
        center_grad, offset_grad = torch.zeros_like(center), torch.zeros_like(offset)
        x_grads = x.new_zeros(available_threads(), *x.shape)
        gradients = arrays(grad, center_grad, offset_grad, x_grads)
        views = *arrays(center, offset, x), ctx.inside, *gradients
        in_parts(box_kernels.backward, len(x_grads), *views)
        return center_grad, offset_grad, x_grads.sum(0), None
