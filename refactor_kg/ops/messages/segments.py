"""Sums of sorted messages on torch-scatter, when it is installed."""

from typing import Any

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.utils import segment


def suits_segments(x: Tensor) -> bool:
    """Without torch-scatter, `segment` is slower than `scatter` in half precision."""
    if not torch_geometric.typing.WITH_TORCH_SCATTER or torch.compiler.is_compiling():
        return False
    # A build on a machine without CUDA has no kernels for it.
    has_kernels = x.is_cpu or (x.is_cuda and torch.ops.torch_scatter.cuda_version() != -1)
    return has_kernels and x.is_floating_point()


def sum_segments(messages: Tensor, node: Tensor, num_nodes: int) -> Tensor:
    """What `scatter` gives, for a sorted `node`."""
    return _SegmentSum.apply(messages, node, num_nodes)


class _SegmentSum(torch.autograd.Function):
    """`segment` has a derivative too, but it silently counts as a constant in a second one."""

    generate_vmap_rule = True

    @staticmethod
    def forward(messages: Tensor, node: Tensor, num_nodes: int) -> Tensor:
        ptr = torch.searchsorted(node, torch.arange(num_nodes + 1, device=node.device))
        return segment(messages, ptr)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, int], output: Tensor) -> None:
        _, ctx.node, ctx.num_nodes = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.node), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return sum_segments(tangent, ctx.node, ctx.num_nodes)
