"""Adding rules' terms to scores, with gradients for their weights."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled


def damped(count: Tensor) -> Tensor:
    """A rule's feature: its first grounding counts 1, and further ones ever less."""
    return count.float().log().add_(1)


class Terms(NamedTuple):
    """Each weight applies to one row of scores, and to a range of `entity` and `feature`."""

    row: Array  # [weights]
    start: Array  # [weights]
    stop: Array  # [weights]
    entity: Array
    feature: Array

    def add_to(self, scores: Tensor, weight: Tensor) -> Tensor:
        """Add `weight × feature` to `[rows, entities]` scores on the CPU, in place."""
        # Unsigned indices spare Numba its test for negative ones.
        ranges = (column.astype(np.uint64) for column in self[:3])
        entity = self.entity.astype(np.int32, copy=False).view(np.uint32)
        terms = Terms._make([*ranges, entity, self.feature])
        added: Tensor = _AddTerms.apply(scores, weight, terms)
        return added


class _AddTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, weight: Tensor, terms: Terms) -> Tensor:
        ctx.terms = terms
        ctx.mark_dirty(scores)
        _scatter(terms, weight.detach().contiguous().numpy(), scores.detach().numpy())
        return scores

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        sums = gradient.new_empty(len(ctx.terms.row))
        _gather(ctx.terms, gradient.contiguous().numpy(), sums.numpy())
        return gradient, sums, None


@compiled
def _scatter(terms: Terms, weight: Array, scores: Array) -> None:
    rows, start, stop, entity, feature = terms
    for index in range(len(rows)):
        row, factor = rows[index], weight[index]
        for term in range(start[index], stop[index]):
            scores[row, entity[term]] += factor * feature[term]


@compiled
def _gather(terms: Terms, gradient: Array, sums: Array) -> None:
    rows, start, stop, entity, feature = terms
    for index in range(len(rows)):
        row, total = rows[index], np.float32(0)
        for term in range(start[index], stop[index]):
            total += gradient[row, entity[term]] * feature[term]
        sums[index] = total
