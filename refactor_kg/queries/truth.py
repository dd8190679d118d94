"""From a link predictor's scores to truth values."""

import math

from torch import Tensor

ALMOST_TRUE = 0.9999  # Only a known fact has truth 1,
_ALMOST_FALSE = 1e-30  # and none has 0, so that every entity can be ranked.


def truth_values(scores: Tensor, known: tuple[Tensor, Tensor]) -> Tensor:
    """`[queries, entities]`, given the `known` answers as an index into it. Changes `scores`."""
    scores[known] = -math.inf
    truth = scores.softmax(1).clamp_(_ALMOST_FALSE, ALMOST_TRUE)
    truth[known] = 1
    return truth
