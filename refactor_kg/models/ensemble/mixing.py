"""Weights for a sum of scorers, from withheld facts."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from refactor_kg.evaluation.ranking import is_clearly_worse, score_blocks
from refactor_kg.evaluation.shortlist import Shortlist, minimise
from refactor_kg.evaluation.split import Split
from refactor_kg.training import Scorer

# The first that does no harm is taken. A part with any weight at all still gives its reasons.
_SHARES_OF_OTHERS = (1, 0.1, 0.01, 0.001, 0)


class Mix(NamedTuple):
    weights: Tensor  # [parts]
    mrr: float
    log_likelihood: Tensor  # [queries]: of each answer. It shows a gain sooner than ranks do.


def fit_mix(
    parts: list[Scorer], split: Split, prior: Tensor, seed: int, sizes: list[int]
) -> list[Mix]:
    """For each size, a mix of that many of the first parts. The others get weight 0."""
    generator = torch.Generator().manual_seed(seed)
    queries, known = split.validation(generator)
    lists, answers = [], []
    for block, first in score_blocks(parts[0], queries):
        others = (torch.cat([rows for _, rows in score_blocks(part, block)]) for part in parts[1:])
        scores = [first, *others]
        lists.append(Shortlist.of(scores, known.answers(block), generator))
        answers.append(torch.cat([part.gather(1, block.answer[:, None]) for part in scores], 1))
    negatives = Shortlist.cat(lists)
    margins = (negatives.scores - torch.cat(answers).cpu()[:, None]).double()
    mixes = (_best_mix(margins[:, :, :size], negatives.log_count, prior[:size]) for size in sizes)
    return [
        mix._replace(weights=pad(mix.weights, (0, len(prior) - len(mix.weights)))) for mix in mixes
    ]


def _best_mix(margins: Tensor, log_count: Tensor, prior: Tensor) -> Mix:
    """By likelihood, but ranking as well as the best part alone."""
    start = prior.log().double()

    def log_likelihood(weights: Tensor) -> Tensor:
        return -pad(margins @ weights + log_count, (0, 1)).logsumexp(1)

    def loss(log_weights: Tensor) -> Tensor:
        penalty = (log_weights - start).square().sum()
        return (penalty - log_likelihood(log_weights.exp()).sum()) / len(margins)

    def quality(weights: Tensor) -> Tensor:
        ahead = ((margins @ weights.double()).sign() + 1) / 2
        return 1 / (1 + (ahead * log_count.exp()).sum(1))

    fitted = minimise(loss, start).exp()
    alone = max(torch.eye(len(prior)), key=lambda weights: float(quality(weights).sum()))
    for others in _SHARES_OF_OTHERS:
        weights = fitted * (alone + others * (1 - alone))
        # Two standard errors, because `alone` is the best of several.
        if not is_clearly_worse(quality(weights), quality(alone), errors=2):
            break
    return Mix(weights.float(), float(quality(weights).mean()), log_likelihood(weights))
