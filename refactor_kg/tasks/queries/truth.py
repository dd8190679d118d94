"""From a link predictor's scores to truth values."""

import math

from torch import Tensor

ALMOST_TRUE = 0.9999  # Only a known fact has truth 1,
_ALMOST_FALSE = 1e-30  # and none has 0, so that every entity can be ranked.
_TEMPERATURE = 2  # In a product, one overconfident factor would otherwise veto all the others.


def truth_values(scores: Tensor, known: tuple[Tensor, Tensor]) -> Tensor:
    """`[queries, entities]`, given the `known` answers as an index into it. Changes `scores`.

    A missing answer's odds are its share of the query times the number of known answers. QTO takes
    that product as the truth, and its cap then makes the best candidates tie.
    """
    count = known[0].bincount(minlength=len(scores)).clamp_(min=1)
    scores[known] = -math.inf
    odds = scores.div_(_TEMPERATURE).softmax(1).mul_(count[:, None])
    truth = odds.div_(1 + odds).clamp_(_ALMOST_FALSE, ALMOST_TRUE)
    truth[known] = 1
    return truth
