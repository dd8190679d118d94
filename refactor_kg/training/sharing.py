"""One training step, split among processes. All draw the same batch, and each scores a part."""

from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.ops.distributed import Shard


class Share(NamedTuple):
    """This process's rows of a batch. The step's loss is the sum of what the processes yield."""

    rows: slice
    fraction: float

    @classmethod
    def of(cls, size: int, shard: Shard) -> Share:
        if shard.count == 1:
            return cls(slice(0, size), 1.0)
        start, stop = size * shard.rank // shard.count, size * (shard.rank + 1) // shard.count
        # With more processes than rows, a spare one repeats a row for nothing: no batch is empty.
        return cls(slice(start, max(stop, start + 1)), (stop - start) / size)

    def of_mean(self, loss: Tensor) -> Tensor:
        """From the mean loss of `rows`."""
        return loss * self.fraction

    def of_sum(self, loss: Tensor) -> Tensor:
        """From their summed loss."""
        return loss * (self.fraction > 0)


def pool_gradients(weights: list[Tensor], loss: Tensor, shard: Shard) -> Tensor:
    """Sum the gradients over the processes, the dense ones in one message. And the loss too."""
    dense = []
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = shard.summed(weight.grad)
        else:
            dense.append(weight)
    is_used = loss.new_tensor([weight.grad is not None for weight in dense])
    parts = [is_used, loss.detach()]
    parts += [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in dense]
    message = torch.cat([part.flatten().cpu() for part in parts])
    users, total, *sums = shard.summed(message).split([part.numel() for part in parts])
    for weight, is_needed, gradient in zip(dense, users.tolist(), sums, strict=True):
        # Optimisers pass over a weight without a gradient, but move one whose gradient is zero.
        weight.grad = gradient.view_as(weight).to(weight) if is_needed else None
    return total
