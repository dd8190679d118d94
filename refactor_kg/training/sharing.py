"""One training step, split among processes. All draw the same batch, and each scores a part."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.ops import distributed
from refactor_kg.training.resumable_batches import Course


class Share(NamedTuple):
    """This process's rows of a batch. The step's loss is the sum of what the processes yield."""

    rows: slice
    fraction: float

    def of_mean(self, loss: Tensor) -> Tensor:
        """From the mean loss of `rows`."""
        return loss * self.fraction

    def of_sum(self, loss: Tensor) -> Tensor:
        """From their summed loss."""
        return loss * (self.fraction > 0)


def own_share(size: int, generator: torch.Generator) -> Share:
    """Of a batch of `size` rows. A stream that never asks is computed whole by every process."""
    rank, count = distributed.rank(), distributed.count()
    if count == 1 or not isinstance(generator, Course):
        return Share(slice(0, size), 1.0)
    generator.is_shared = True
    start, stop = size * rank // count, size * (rank + 1) // count
    # With more processes than rows, a spare one repeats a row for nothing: no batch is empty.
    return Share(slice(start, max(stop, start + 1)), (stop - start) / size)


def new_draw(generator: torch.Generator) -> int:
    """A seed for a further random choice."""
    return int(torch.randint(2**62, (), generator=generator))


def own_generator(generator: torch.Generator) -> torch.Generator:
    """For draws that depend on this process's rows, and would put the shared one out of step."""
    return torch.Generator().manual_seed(new_draw(generator))


def pool_gradients(weights: list[Tensor], loss: Tensor) -> Tensor:
    """Sum the gradients over the processes, the dense ones in one message. And the loss too."""
    dense = []
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = distributed.summed(weight.grad)
        else:
            dense.append(weight)
    is_used = loss.new_tensor([weight.grad is not None for weight in dense])
    parts = [is_used, loss.detach()]
    parts += [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in dense]
    message = torch.cat([part.flatten().cpu() for part in parts])
    users, total, *sums = distributed.summed(message).split([part.numel() for part in parts])
    for weight, is_needed, gradient in zip(dense, users.tolist(), sums, strict=True):
        # Optimisers pass over a weight without a gradient, but move one whose gradient is zero.
        weight.grad = gradient.view_as(weight).to(weight) if is_needed else None
    return total
