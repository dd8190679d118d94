"""How `affinity` turns an item's seven terms into a logit, and fits the ten numbers for that."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from refactor_kg.evaluation.ranking import is_clearly_worse
from refactor_kg.evaluation.shortlist import Shortlist, minimise
from refactor_kg.models.recommending.item_regression import discounted_gain

# The terms: log(1 + users) and "has no user"; the walks through users and through the graph; the
# cosines at two ranks; and the learned weights.
POPULARITY, WALKS, RESEMBLANCE, REGRESSION = slice(0, 2), slice(2, 4), slice(4, 6), 6
NUM_TERMS = 7
# The first six terms' weights, the walks' gains, and the last term's weight and gain. All but
# popularity's are logarithms, so that a path never counts against its item.
PRIOR = (0.9, 0.0, -0.7, -0.7, -0.3, 0.5, 4.0, 4.0, -0.7, 2.5)
_PATH_WEIGHTS, _GAINS = [2, 3, 4, 5, 8], [6, 7, 9]
_PRIOR_STRENGTH = 2.0
# An example counts by its chance to this power. With 0, the many that are ranked far too low to
# be shown would decide the mix.
_FOCUS = 0.3
_SHARES_OF_OTHERS = 1, 0.3, 0.1, 0.01


def logits_of(terms: Tensor, mix: Tensor) -> Tensor:
    return terms[..., POPULARITY] @ mix[POPULARITY] + path_parts(terms[..., 2:], mix).sum(-1)


def path_parts(sums: Tensor, mix: Tensor) -> Tensor:
    """What each of the last five terms adds to a logit."""
    return mix[_PATH_WEIGHTS].exp() * _damped(sums, mix)


class Examples(NamedTuple):
    """Withheld items, and for each of their users a shortlist of the items that they lack."""

    wanted: Tensor  # [withheld, terms]
    rank_alone: Tensor  # [withheld, terms]: its rank by each term alone
    count: Tensor  # [users]: how many of the withheld are theirs
    negatives: Tensor  # [users, candidates, terms]
    log_count: Tensor  # [users, candidates]: how many items each stands for

    @classmethod
    def of(cls, terms: Tensor, owned: Tensor, wanted: Tensor, random: torch.Generator) -> Examples:
        """From one user's `[items, terms]`."""
        excluded, logits = torch.cat([owned, wanted]), logits_of(terms, torch.tensor(PRIOR))
        listed = Shortlist.of([logits[None]], (torch.zeros_like(excluded), excluded), random)
        balance = (terms - terms[wanted, None]).sign_().index_fill_(1, excluded, 0).sum(1)
        rank = 1 + (balance + len(terms) - len(excluded)) / 2
        count = torch.tensor([len(wanted)])
        return cls(terms[wanted], rank, count, terms[listed.entity], listed.log_count)

    @classmethod
    def cat(cls, examples: list[Examples]) -> Examples:
        return cls._make(map(torch.cat, zip(*examples, strict=True)))

    def log_chances(self, mix: Tensor) -> Tensor:
        others = (logits_of(self.negatives, mix) + self.log_count).clamp(min=-1e4).logsumexp(1)
        return logsigmoid(logits_of(self.wanted, mix) - others.repeat_interleave(self.count))

    def ranks(self, mix: Tensor) -> Tensor:
        user = torch.repeat_interleave(self.count)
        margin = logits_of(self.negatives, mix)[user] - logits_of(self.wanted, mix)[:, None]
        return 1 + ((margin.sign() + 1) / 2 * self.log_count.exp()[user]).sum(1)


def fit_mix(examples: Examples) -> Tensor:
    """It ranks the withheld items high, and no worse than the best term alone."""
    prior, size = torch.tensor(PRIOR), len(examples.wanted)

    def loss(mix: Tensor) -> Tensor:
        surprise = -(_FOCUS * examples.log_chances(mix)).logsumexp(0) / _FOCUS
        return surprise + _PRIOR_STRENGTH * (mix - prior).square().sum() / size

    mix = _no_worse_than_a_term(minimise(loss, prior), examples)

    def scale_loss(log_scale: Tensor) -> Tensor:
        surprise = -examples.log_chances(_scaled(mix, log_scale.exp())).sum()
        return (surprise + _PRIOR_STRENGTH * log_scale.square()) / size

    # The focus sharpens the logits. Their likeliest scale makes them chances again.
    return _scaled(mix, minimise(scale_loss, torch.zeros(())).exp())


def _no_worse_than_a_term(fitted: Tensor, examples: Examples) -> Tensor:
    alone = discounted_gain(examples.rank_alone)
    best = int(alone.sum(0).argmax())
    weights = _weights(fitted)
    only_best = torch.eye(NUM_TERMS)[best] * weights.abs().sum()
    for share in _SHARES_OF_OTHERS:
        mix = _with_weights(fitted, only_best.lerp(weights, share))
        # One imagined win, or a lone example would have no standard error. Two errors, because
        # the term is the best of several.
        gains = pad(discounted_gain(examples.ranks(mix)), (0, 1), value=1)
        if not is_clearly_worse(gains, pad(alone[:, best], (0, 1)), errors=2):
            break
    return mix


def _damped(sums: Tensor, mix: Tensor) -> Tensor:
    walks, learned = mix[_GAINS].exp().split([2, 1])
    parts = (walks * sums[..., :2]).log1p(), sums[..., 2:4], (learned * sums[..., 4:]).asinh()
    return torch.cat(parts, -1)


def _weights(mix: Tensor) -> Tensor:
    return torch.cat([mix[POPULARITY], mix[_PATH_WEIGHTS].exp()])


def _with_weights(mix: Tensor, weights: Tensor) -> Tensor:
    mix = mix.clone()
    mix[POPULARITY], mix[_PATH_WEIGHTS] = weights[POPULARITY], weights[2:].log()
    return mix


def _scaled(mix: Tensor, scale: Tensor) -> Tensor:
    return _with_weights(mix, scale * _weights(mix))
