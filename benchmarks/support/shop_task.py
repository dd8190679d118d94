"""A shop's split into training and test interactions, and the figures of a recommender on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score

import refactor_kg as rk
from benchmarks.support.shops import Shop

K = 10
FIGURES = ["AUC", *(f"{name}@{K}" for name in ("Recall", "NDCG", "Hit rate", "Hits"))]
_TRAIN, _VALID, _TEST = 1, 2, 3


@dataclass
class Task:
    users: pd.Index
    items: pd.Index
    graph: rk.KnowledgeGraph | None
    train: sparse.csr_array  # [users, items]
    tested: np.ndarray  # The users with a test item, or a sample of them.
    owned: np.ndarray  # [tested, items]: masks of their training,
    valid: np.ndarray  # validation
    test: np.ndarray  # and test items.
    pairs: tuple[np.ndarray, np.ndarray]  # In `test`: its own, then as many random negatives.
    seed: int
    max_minutes: float | None

    @classmethod
    def of(
        cls, shop: Shop, seed: int, tune: bool, most_users: int, max_minutes: float | None
    ) -> Self:
        frame, random = shop.interactions, np.random.default_rng(seed)
        (user, users), (item, items) = frame["user"].factorize(), frame["item"].factorize()
        draw = random.permutation(len(user)) / len(user)
        part = _TRAIN + np.digitize(draw, [0.6, 0.8])
        if "is_test" in frame:  # Tuning takes a fifth of the published training part.
            part = np.where(frame["is_test"], _TEST, np.where(tune & (draw < 0.2), _VALID, _TRAIN))
        parts = sparse.csr_array((part.astype(np.int8), (user, item)))
        train, asked = (parts == _TRAIN).astype("f4"), _VALID if tune else _TEST
        # As usual, a user with nothing to train on isn't tested.
        tested = np.flatnonzero(train.sum(1) * (parts == asked).sum(1))
        if len(tested) > most_users:
            tested = np.sort(random.choice(tested, most_users, replace=False))
        rows = parts[tested].toarray()
        row, positive = (rows == asked).nonzero()
        negative = positive.copy()
        while (is_owned := rows[row, negative] > 0).any():
            negative[is_owned] = random.integers(len(items), size=is_owned.sum())
        pairs = np.tile(row, 2), np.concatenate([positive, negative])
        masks = rows == _TRAIN, rows == _VALID, rows == asked
        return cls(users, items, shop.graph, train, tested, *masks, pairs, seed, max_minutes)

    def named(self, user: np.ndarray, item: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"user": self.users[user], "item": self.items[item]})

    @property
    def depth(self) -> int:
        """How many recommendations it takes to tell every test item's filtered rank up to K."""
        return K + int(self.test.sum(1).max())

    def top(self, scores: np.ndarray) -> np.ndarray:
        """From `[tested, items]`. Ties are broken at random, by shuffling the items."""
        order = np.random.default_rng(self.seed).permutation(len(self.items))
        masked = np.where(self.owned, np.inf, -scores)[:, order]
        best = masked.argpartition(self.depth)[:, : self.depth]
        return order[np.take_along_axis(best, np.take_along_axis(masked, best, 1).argsort(), 1)]

    def figures(self, pair_scores: np.ndarray, top: np.ndarray) -> list[float]:
        """`FIGURES`. Hits are per test item, with the user's other test items filtered out."""
        labels = np.arange(len(pair_scores)) < len(pair_scores) // 2
        is_hit, counts = np.take_along_axis(self.test, top, 1), self.test.sum(1)
        discount = 1 / np.log2(2 + np.arange(K))
        ndcg = is_hit[:, :K] @ discount / discount.cumsum()[counts.clip(max=K) - 1]
        hits = (is_hit & ((~is_hit).cumsum(1) < K)).sum() / counts.sum()
        ranking = recall(top, self.test), ndcg.mean(), is_hit[:, :K].any(1).mean(), hits
        return [roc_auc_score(labels, pair_scores), *ranking]

    def dense_figures(self, scores: np.ndarray) -> list[float]:
        return self.figures(scores[self.pairs], self.top(scores))


def recall(top: np.ndarray, wanted: np.ndarray) -> float:
    hits, counts = np.take_along_axis(wanted, top[:, :K], 1).sum(1), wanted.sum(1)
    return float((hits[counts > 0] / counts[counts > 0]).mean())
