"""Logistic regression on hashed features, with a model for each fold that never sees that fold.

It has its own kernel for speed. On fb237_v2 with 10% noise, all of these give the audit an AUC of
0.86. Fitting takes 0.15 s here, 0.7 s in batches with `LazyAdagrad`, 1.0 s with scikit-learn's
`SGDClassifier` and 13 s with its `LogisticRegression`, where the whole quick audit takes 5 s.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.tasks.audit.corruptions import FOLDS

_RATE, _FIRST_SQUARES = np.float32(0.1), 0.25  # AdaGrad's.
_MOST_BITS = 21


class Features(NamedTuple):
    """Each example's hashed features."""

    ptr: Array  # [examples + 1]
    key: Array
    value: Array


class FoldRegression:
    """A feature's weights for all folds share a cache line, so they cost little more than one."""

    def __init__(self, num_examples: int) -> None:
        size = 2 ** min(_MOST_BITS, (64 * num_examples).bit_length())
        self.table = np.zeros((size, 2 * FOLDS), np.float32)  # The weights, then their squares.
        self.table[:, FOLDS:] = _FIRST_SQUARES

    def learn(self, features: Features, label: Tensor, fold: Tensor) -> None:
        """One AdaGrad step per example, in order."""
        _learn(self.table, features, label.float().numpy(), fold.numpy())

    def __call__(self, features: Features, fold: Tensor) -> Tensor:
        """`[examples, 3]`: the logit by each one's own fold, and its highest and lowest terms."""
        return torch.from_numpy(_apply(self.table, features, fold.numpy()))


@compiled
def _learn(table: Array, features: Features, label: Array, fold: Array) -> None:
    error = np.empty(FOLDS, np.float32)
    for example in range(len(label)):
        error[:] = 0
        for place in range(features.ptr[example], features.ptr[example + 1]):
            row = features.key[place] & (len(table) - 1)
            for model in range(FOLDS):
                error[model] += table[row, model] * features.value[place]
        for model in range(FOLDS):
            error[model] = 1 / (1 + np.exp(-error[model])) - label[example]
        error[fold[example]] = 0
        for place in range(features.ptr[example], features.ptr[example + 1]):
            row = features.key[place] & (len(table) - 1)
            for model in range(FOLDS):
                gradient = error[model] * features.value[place]
                table[row, FOLDS + model] += gradient * gradient
                table[row, model] -= _RATE * gradient / np.sqrt(table[row, FOLDS + model])


@compiled
def _apply(table: Array, features: Features, fold: Array) -> Array:
    out = np.zeros((len(fold), 3), np.float32)
    for example in range(len(fold)):
        for place in range(features.ptr[example], features.ptr[example + 1]):
            term = (
                table[features.key[place] & (len(table) - 1), fold[example]] * features.value[place]
            )
            out[example, 0] += term
            out[example, 1], out[example, 2] = (
                max(out[example, 1], term),
                min(out[example, 2], term),
            )
    return out
