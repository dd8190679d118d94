"""Learned item-to-item weights: EASE (Steck, WWW 2019), with time and memory bounded."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from refactor_kg.facts.arrays import Floats, Ids

_BALANCES = 0.5, 0.0  # The first is the better on most data. The second is plain EASE.
_PENALTY_FACTOR = 2.0
_LEAST_PENALTY = 1e-3  # Of the most popular item's users. Below it, float32 may fail to invert.
_DEEPEST_RANK = 100


class Penalty(NamedTuple):
    """`balance` is an exponent: a user's row weighs `items ** -balance`, so that long histories
    don't dominate, and an item's weights are penalised in proportion to `users ** balance`."""

    strength: float
    balance: float


NO_WEIGHTS = Penalty(math.inf, 0.0)


class ItemRegression:
    """For each item, a ridge regression of who has it on who has each other item of the *core*.

    The core is the `max_items` most popular items, of those with two users or more. The inverse
    of its Gram matrix holds the weights of all regressions, so no larger matrix is built.

    Args:
        owned: `[users, items]`, 1 for each interaction.
    """

    def __init__(self, owned: sparse.csr_array, max_items: int, penalty: Penalty) -> None:
        users = owned.sum(0)
        core = np.argsort(-users, stable=True)[: max_items if penalty != NO_WEIGHTS else 0]
        self.core = core[users[core] > 1]
        self.place = np.full(len(users), -1)
        self.place[self.core] = np.arange(len(self.core))
        length = owned.sum(1).clip(min=1)
        weight = length**-penalty.balance * length.sum() / (length ** (1 - penalty.balance)).sum()
        rows = (sparse.diags_array(weight**0.5) @ owned).astype("f4")
        self.inputs = rows[:, self.core]
        self.outside = rows.multiply(self.place < 0).T.tocsr()  # [items, users]
        self.outside.eliminate_zeros()
        self.precision = _penalised_inverse((self.inputs.T @ self.inputs).toarray(), penalty)
        self.diagonal = self.precision.diagonal().copy()

    def from_items(self, histories: list[Ids]) -> Floats:
        """`[histories, all items]`: the sum of the weights that a history's items have for each."""
        places = [own[own >= 0] for own in map(self.place.take, histories)]
        summed = np.stack([self.precision[own].sum(0) for own in places])
        scores = (self.outside @ (self.inputs @ summed.T)).T
        scores[:, self.core] = -summed / self.diagonal
        for row, own in zip(scores, places, strict=True):
            row[self.core[own]] += 1  # No item has a weight for itself.
        return scores

    def between(self, starts: Ids, end: int) -> Floats:
        """`[starts]`: the weight of each for `end`, which isn't among them."""
        weights, places = np.zeros(len(starts), "f4"), self.place[starts]
        in_core = places >= 0
        if (place := self.place[end]) >= 0:
            weights[in_core] = -self.precision[place, places[in_core]] / self.diagonal[place]
        else:
            shared = (self.outside[[end]] @ self.inputs).tocoo()
            weights[in_core] = self.precision[np.ix_(places[in_core], shared.col)] @ shared.data
        return weights

    def gains(self, owned: sparse.csr_array, wanted: sparse.csr_array) -> Tensor:
        """The discounted gain of each `wanted` item of the core, ranked among the core's items
        that its user neither has nor wants. Both are `[some users, items]`."""
        owned, wanted = owned[:, self.core], wanted[:, self.core]
        scores = torch.from_numpy(-(owned @ self.precision) / self.diagonal)
        user, item = (torch.from_numpy(ids).long() for ids in wanted.nonzero())
        own = scores[user, item]
        scores.numpy()[(owned + wanted).nonzero()] = -math.inf
        best = scores.topk(min(_DEEPEST_RANK, len(self.core))).values
        rank = 1 + (best[user] >= own[:, None]).sum(1)
        return discounted_gain(rank) * (rank <= _DEEPEST_RANK)


def discounted_gain(rank: Tensor) -> Tensor:
    """As in NDCG."""
    return 1 / (1 + rank).log2()


def best_penalty(
    owned: sparse.csr_array, quality: Callable[[Penalty], float], must_stop: Callable[[], bool]
) -> Penalty:
    """For each balance, the strength is doubled or halved for as long as the quality rises."""
    least, strength = _LEAST_PENALTY * owned.sum(0).max(), math.sqrt(1 + owned.nnz)
    tried: dict[Penalty, float] = {}

    def quality_at(strength: float, balance: float) -> float:
        penalty = Penalty(strength, balance)
        if penalty not in tried and strength >= least and not must_stop():
            tried[penalty] = quality(penalty)
        return tried.get(penalty, -math.inf)

    strength = float(np.float32(max(strength, 2 * least)))  # As a model file has it.
    for balance in _BALANCES:
        for factor in (1 / _PENALTY_FACTOR, _PENALTY_FACTOR):
            while quality_at(strength, balance) < quality_at(strength * factor, balance):
                strength *= factor
    return max(tried, key=tried.__getitem__, default=NO_WEIGHTS)


def _penalised_inverse(gram: Floats, penalty: Penalty) -> Floats:
    matrix = torch.from_numpy(gram)
    users = matrix.diagonal()
    share = (1 + users) ** penalty.balance
    users += penalty.strength * share * (users.sum() / (share @ users))
    inverse = torch.linalg.cholesky(matrix).cholesky_inverse()
    return np.ascontiguousarray(inverse.numpy().T)  # LAPACK's columns, as it is symmetric.
