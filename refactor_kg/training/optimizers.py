"""Optimisers for a large table, whose step costs only as much as the rows that a batch touched."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import embedding
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam


def read_rows(table: Tensor, ids: Tensor, sparse: bool) -> Tensor:
    """If `sparse`, the table's gradient holds only these rows."""
    ids = ids.to(table.device)
    return embedding(ids, table, sparse=True) if sparse else table.index_select(0, ids)


class _RowOptimizer(torch.optim.Optimizer, ABC):
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        # With `fused`, loading a state moves each step count to its weight's device.
        super().__init__(parameters, {"lr": learning_rate, "fused": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.numel():
                    self._update(weight, weight.grad, group["lr"])

    @abstractmethod
    def _update(self, weight: Tensor, grad: Tensor, rate: float) -> None: ...


class RowAdagrad(_RowOptimizer):
    """AdaGrad with one accumulator per row, so the rate is the length of a row's first step.

    A sparse gradient's repeated rows are never summed first, which would take most of the time:
    each adds its own squared length.
    """

    def _update(self, weight: Tensor, grad: Tensor, rate: float) -> None:
        rows = weight.view(-1, weight.size(-1) if weight.dim() else 1)
        if not (state := self.state[weight]):
            state["squares"] = torch.full((len(rows),), 1e-20, device=weight.device)
        if grad.is_sparse:
            index, values = grad._indices()[0], grad._values()
        else:
            index, values = torch.arange(len(rows), device=weight.device), grad.reshape_as(rows)
        squares = state["squares"].index_add_(0, index, values.norm(dim=1).square().float())
        rows.index_add_(0, index, values * (-rate * squares[index].rsqrt())[:, None])


class _LazyOptimizer(_RowOptimizer):
    """Where a gradient is sparse, only its rows and their moments change. They must be distinct.

    Torch's own sparse updates are slower, and its fused ones take no sparse gradients.
    """

    moments: tuple[str, ...]  # Torch's names for them.

    def _update(self, weight: Tensor, grad: Tensor, rate: float) -> None:
        if not (state := self.state[weight]):
            state.update({name: torch.zeros_like(weight) for name in self.moments})
            state["step"] = torch.zeros((), device=weight.device)
        tables = weight, *(state[name] for name in self.moments)
        if not grad.is_sparse:
            self._descend(grad, state["step"], rate, *tables)
            return
        row = grad._indices()[0]
        parts = [table.index_select(0, row) for table in tables]
        self._descend(grad._values().contiguous(), state["step"], rate, *parts)
        for table, part in zip(tables, parts, strict=True):
            table.index_copy_(0, row, part)

    @abstractmethod
    def _descend(self, grad: Tensor, step: Tensor, rate: float, *tables: Tensor) -> None:
        """Change the weight and its moments in place."""


class LazyAdagrad(_LazyOptimizer):
    moments = ("sum",)

    def _descend(self, grad: Tensor, step: Tensor, rate: float, *tables: Tensor) -> None:
        weight, squares = tables
        adagrad(
            [weight],
            [grad],
            [squares],
            [torch.zeros(())],  # The rate doesn't decay, and reading `step` would stall a GPU.
            fused=weight.is_cpu,
            lr=rate,
            weight_decay=0.0,
            lr_decay=0.0,
            eps=1e-10,
            maximize=False,
        )


class LazyAdam(_LazyOptimizer):
    moments = "exp_avg", "exp_avg_sq"

    def _descend(self, grad: Tensor, step: Tensor, rate: float, *tables: Tensor) -> None:
        weight, mean, squares = tables
        adam(
            [weight],
            [grad],
            [mean],
            [squares],
            [],
            [step],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
