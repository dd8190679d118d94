"""A back end's two kernels as one torch operator, which autograd and `torch.compile` can pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from refactor_kg.ops.compiling.autograd import differentiable_gradients
from refactor_kg.ops.messages import reference
from refactor_kg.ops.messages.hypergraph import Hypergraph

Gradients = tuple[Tensor, Tensor, Tensor, Tensor]

_INPUTS = (
    "Tensor x, Tensor weight, Tensor? gate, Tensor? offset, "
    "Tensor ptr, Tensor slots, Tensor node_ptr, Tensor incidence, Tensor further"
)
_FORWARD = f"({_INPUTS}) -> Tensor"
_BACKWARD = f"(Tensor grad_out, bool wants_gate, {_INPUTS}) -> (Tensor, Tensor, Tensor, Tensor)"


def kernel_operator(
    name: str, forward: Callable[..., Tensor], backward: Callable[..., Gradients]
) -> Callable[..., Tensor]:
    """Register `refactor_kg::<name>` and its backward pass, with the schemas above.

    `backward` returns a gradient without rows for an unwanted gate and for an absent offset.
    """
    name = f"refactor_kg::{name}"
    operator = custom_op(name, forward, mutates_args=(), schema=_FORWARD)
    derivative = custom_op(f"{name}_backward", backward, mutates_args=(), schema=_BACKWARD)
    operator.register_fake(_forward_shape)
    derivative.register_fake(_backward_shapes)
    operator.register_autograd(partial(_gradients, derivative), setup_context=_save_inputs)

    class Eager(torch.autograd.Function):
        """The operator without its dispatch, which costs as much as 30,000 messages."""

        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Tensor:
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
            return _gradients(backward, ctx, grad_out)

    def run(*inputs: Tensor | None) -> Tensor:
        return operator(*inputs) if torch.compiler.is_compiling() else Eager.apply(*inputs)

    return run


def _forward_shape(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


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
