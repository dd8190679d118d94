"""How `affinity` turns an item's six terms into a logit, and fits the eight numbers for that."""

import torch
from torch import Tensor

from refactor_kg.evaluation.shortlist import minimise

# The terms: log(1 + users) and "has no user"; the walks through users and through the graph; and
# the cosines at two ranks.
POPULARITY, WALKS, RESEMBLANCE = slice(0, 2), slice(2, 4), slice(4, 6)
# The terms' weights, then the walks' gains. All but popularity's are logarithms, so that a path
# never counts against its item.
PRIOR = (0.9, 0.0, -0.7, -0.7, -0.3, 0.5, 4.0, 4.0)
_PRIOR_STRENGTH = 2.0


def logits_of(terms: Tensor, mix: Tensor) -> Tensor:
    return terms[..., POPULARITY] @ mix[POPULARITY] + path_parts(terms[..., 2:], mix).sum(-1)


def path_parts(sums: Tensor, mix: Tensor) -> Tensor:
    """What each of the last four terms adds to a logit."""
    weight, gain = mix[2:].exp().split([4, 2])
    return weight * torch.cat([(gain * sums[..., :2]).log1p(), sums[..., 2:]], -1)


def likeliest_mix(terms: Tensor, log_count: Tensor) -> tuple[Tensor, float]:
    """For `[examples, items, 6]` with the true item first, where each negative stands for a count
    of others. With the true items' MRR."""
    prior = torch.tensor(PRIOR)

    def loss(mix: Tensor) -> Tensor:
        surprise = -(logits_of(terms, mix) + log_count).log_softmax(1)[:, 0].sum()
        return (surprise + _PRIOR_STRENGTH * (mix - prior).square().sum()) / len(terms)

    logits = logits_of(terms, mix := minimise(loss, prior))
    ahead = ((logits[:, 1:] - logits[:, :1]).sign() + 1) / 2
    return mix, float((1 + (ahead * log_count[:, 1:].exp()).sum(1)).reciprocal().mean())
