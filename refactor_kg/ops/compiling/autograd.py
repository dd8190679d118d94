"""What it takes to put a Numba kernel under autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Views for a kernel; copies of the tensors that aren't contiguous."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def differentiable_gradients(
    reference: Callable[..., Tensor],
    inputs: Sequence[Any],
    wanted: Sequence[bool],
    grad_out: Tensor,
) -> list[Tensor | None]:
    """The backward pass for `create_graph=True`, since a kernel's own has no derivative."""
    # Views, so that a tensor passed as two arguments gets each one's share once.
    inputs = [t.view_as(t) if want else t for t, want in zip(inputs, wanted, strict=True)]
    out = reference(*inputs)
    if not out.requires_grad:
        return [None] * len(inputs)
    sources = [tensor for tensor, want in zip(inputs, wanted, strict=True) if want]
    grads = iter(torch.autograd.grad(out, sources, grad_out, create_graph=True, allow_unused=True))
    return [next(grads) if want else None for want in wanted]
