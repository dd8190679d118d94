"""How `affinity` turns an item's seven terms into a logit, and fits the ten numbers for that."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from refactor_kg.evaluation.ranking import is_clearly_worse
from refactor_kg.evaluation.shortlist import Shortlist, minimise
from refactor_kg.facts.arrays import Ids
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
    """From `[..., terms]`. It is fastest if each term is contiguous."""
    popularity = terms[..., 0] * mix[0] + terms[..., 1] * mix[1]
    return sum(path_parts(terms[..., 2:], mix), popularity)


def path_parts(sums: Tensor, mix: Tensor) -> list[Tensor]:
    """What each of the last five terms adds to a logit."""
    (users, graph, broad, fine, learned), gain = sums.unbind(-1), mix[_GAINS].exp()
    walks = (gain[0] * users).log1p(), (gain[1] * graph).log1p()
    damped = *walks, broad, fine, _asinh(gain[2] * learned)
    return [weight * term for weight, term in zip(mix[_PATH_WEIGHTS].exp(), damped, strict=True)]


class WithheldItems(NamedTuple):
    """Withheld items, and for each of their users a shortlist of the items that they lack."""

    wanted: Tensor  # [withheld, terms]
    rank_alone: Tensor  # [withheld, terms]: its rank by each term alone
    per_user: Tensor  # [users]: how many of the withheld are theirs
    negatives: Tensor  # [users, candidates, terms]
    log_count: Tensor  # [users, candidates]: how many items each stands for

    @classmethod
    def of(
        cls, terms: Tensor, owned: list[Ids], wanted: list[list[int]], random: torch.Generator
    ) -> WithheldItems:
        """From `[users, items, terms]`, and each user's own and withheld items."""
        excluded = [torch.from_numpy(np.append(*own)) for own in zip(owned, wanted, strict=True)]
        user = torch.repeat_interleave(torch.tensor(list(map(len, excluded))))
        logits = logits_of(terms, torch.tensor(PRIOR))
        listed = Shortlist.of([logits], (user, torch.cat(excluded)), random)
        return cls(
            torch.cat([own[items] for own, items in zip(terms, wanted, strict=True)]),
            torch.cat(list(map(_ranks_by_each_term, terms, wanted, excluded, strict=True))),
            torch.tensor(list(map(len, wanted))),
            terms[torch.arange(len(terms))[:, None], listed.entity],
            listed.log_count,
        )

    @classmethod
    def cat(cls, examples: list[WithheldItems]) -> WithheldItems:
        joined = cls._make(map(torch.cat, zip(*examples, strict=True)))
        by_term = joined.negatives.movedim(-1, 0).contiguous()
        return joined._replace(negatives=by_term.movedim(0, -1))

    def log_chances(self, mix: Tensor) -> Tensor:
        others = (logits_of(self.negatives, mix) + self.log_count).clamp(min=-1e4).logsumexp(1)
        return logsigmoid(logits_of(self.wanted, mix) - others.repeat_interleave(self.per_user))

    def ranks(self, mix: Tensor) -> Tensor:
        user = torch.repeat_interleave(self.per_user)
        margin = logits_of(self.negatives, mix)[user] - logits_of(self.wanted, mix)[:, None]
        return 1 + ((margin.sign() + 1) / 2 * self.log_count.exp()[user]).sum(1)


def fit_mix(examples: WithheldItems) -> Tensor:
    """It ranks the withheld items high, and no worse than the best term alone."""
    prior, size = torch.tensor(PRIOR), len(examples.wanted)

    def loss(mix: Tensor) -> Tensor:
        surprise = -(_FOCUS * examples.log_chances(mix)).logsumexp(0) / _FOCUS
        return surprise + _PRIOR_STRENGTH * (mix - prior).square().sum() / size

    return _calibrated(_no_worse_than_a_term(minimise(loss, prior), examples), examples)


def _ranks_by_each_term(terms: Tensor, wanted: list[int], excluded: Tensor) -> Tensor:
    """`[wanted, terms]`, from one user's `[items, terms]`. A tie counts as half a place."""
    balance = (terms.T - terms[wanted, :, None]).sign_().index_fill_(2, excluded, 0).sum(2)
    return 1 + (balance + len(terms) - len(excluded)) / 2


def _calibrated(mix: Tensor, examples: WithheldItems) -> Tensor:
    """The focus sharpens the logits, and neglects the items without users, which rarely come
    first. The likeliest scale, and weight of "has no user", make the logits chances again."""

    def changed(by: Tensor) -> Tensor:
        return _with_weights(mix, by[0].exp() * _weights(mix) + by[1] * torch.eye(NUM_TERMS)[1])

    def loss(by: Tensor) -> Tensor:
        surprise = -examples.log_chances(changed(by)).sum()
        return (surprise + _PRIOR_STRENGTH * by.square().sum()) / len(examples.wanted)

    return changed(minimise(loss, torch.zeros(2)))


def _no_worse_than_a_term(fitted: Tensor, examples: WithheldItems) -> Tensor:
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


def _asinh(x: Tensor) -> Tensor:
    """A logarithm for both signs. Torch's own isn't vectorised."""
    return (x.abs() + (x * x + 1).sqrt()).log() * x.detach().sign()


def _weights(mix: Tensor) -> Tensor:
    return torch.cat([mix[POPULARITY], mix[_PATH_WEIGHTS].exp()])


def _with_weights(mix: Tensor, weights: Tensor) -> Tensor:
    mix = mix.clone()
    mix[POPULARITY], mix[_PATH_WEIGHTS] = weights[POPULARITY], weights[2:].log()
    return mix
