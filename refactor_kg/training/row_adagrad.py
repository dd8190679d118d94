"""An optimiser whose step costs only as much as the rows that a batch touched."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class RowAdagrad(torch.optim.Optimizer):
    """AdaGrad with one accumulator per row, so `lr` is the length of a row's first step.

    A sparse gradient's repeated rows are never summed first, which would take most of the time:
    each adds its own squared length.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.numel():
                    self._update(weight, weight.grad, group["lr"])

    def _update(self, weight: Tensor, gradient: Tensor, rate: float) -> None:
        rows = weight.view(-1, weight.size(-1) if weight.dim() else 1)
        if not (state := self.state[weight]):
            state["squares"] = torch.full((len(rows),), 1e-20, device=weight.device)
        if gradient.is_sparse:
            index, values = gradient._indices()[0], gradient._values()
        else:
            index, values = torch.arange(len(rows), device=weight.device), gradient.reshape_as(rows)
        squares = state["squares"].index_add_(0, index, values.norm(dim=1).square().float())
        rows.index_add_(0, index, values * (-rate * squares[index].rsqrt())[:, None])
