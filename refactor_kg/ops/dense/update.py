"""A node update in one pass over memory.

At width 32, torch's six separate operations cost several times the messages themselves.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear, pad

from refactor_kg.ops.compiling.autograd import arrays, differentiable_gradients
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.dense import update_kernels

_EPSILON = 1e-5
_FUSED_WIDTHS = (32, 64)  # Whole rows must fit the registers, and each width is compiled.


def residual_update(
    x: Tensor, messages: Tensor, weight: Tensor, vectors: Tensor, padding: int = 0
) -> Tensor:
    """`x + relu(LayerNorm(Linear(x + messages)))`, followed by `padding` rows of zeros.

    `weight` is Linear's, and `vectors` stacks its bias with LayerNorm's scale and shift.
    """
    width, tensors = x.size(1), (x, messages, weight, vectors)
    fits = (messages.shape, weight.shape, vectors.shape) == (x.shape, (width, width), (3, width))
    suits_kernel = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)
    if fits and suits_kernel and width in _FUSED_WIDTHS and not torch.compiler.is_compiling():
        return _FusedUpdate.apply(*tensors, padding)
    out = _reference(*tensors)
    return pad(out, (0, 0, 0, padding)) if padding else out


def _reference(x: Tensor, messages: Tensor, weight: Tensor, vectors: Tensor) -> Tensor:
    bias, scale, shift = vectors.unbind()
    mixed = linear(x + messages, weight, bias).to(scale.dtype)
    return x + layer_norm(mixed, scale.shape, scale, shift, _EPSILON).relu()


def _lanes(x: Tensor) -> tuple[float, ...]:
    return (x.new_zeros(1).numpy()[0],) * x.size(1)


class _FusedUpdate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, messages: Tensor, weight: Tensor, vectors: Tensor, padding: int
    ) -> Tensor:
        normalised, inverse_std = x.new_empty(x.shape), x.new_empty(len(x))
        out = x.new_empty(len(x) + padding, x.size(1))
        out[len(x) :] = 0
        inputs, outputs = (
            arrays(x, messages, weight.t(), vectors),
            arrays(normalised, inverse_std, out),
        )
        in_parts(
            update_kernels.forward, available_threads(), _lanes(x), *inputs, _EPSILON, *outputs
        )
        ctx.save_for_backward(x, messages, weight, vectors, normalised, inverse_std)
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        x, _, weight, vectors, *_ = saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            grad_out, wanted = grad_out[: len(x)], ctx.needs_input_grad[:4]
            return *differentiable_gradients(_reference, saved[:4], wanted, grad_out), None
        grad_x, grad_messages = x.new_empty(x.shape), x.new_empty(x.shape)
        sums = [x.new_zeros(available_threads(), *tensor.shape) for tensor in (weight, vectors)]
        views = arrays(*saved, grad_out, grad_x, grad_messages, *sums)
        in_parts(update_kernels.backward, len(sums[0]), _lanes(x), *views)
        return grad_x, grad_messages, sums[0].sum(0), sums[1].sum(0), None
