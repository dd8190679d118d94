"""Weights for a sum of scorers, from withheld facts."""

import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import is_clearly_worse, score_blocks
from refactor_kg.evaluation.shortlist import Shortlist, minimise
from refactor_kg.evaluation.split import Split
from refactor_kg.training import Scorer

# The first that does no harm is taken. A part with any weight at all still gives its reasons.
_SHARES_OF_OTHERS = (1, 0.1, 0.01, 0.001, 0)


def fit_mix(
    parts: list[Scorer], split: Split, prior: Tensor, seed: int, sizes: list[int]
) -> tuple[list[Tensor], list[float]]:
    """For each size, weights for that many of the first parts; and the MRR of that mix."""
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
    fitted = [
        _best_weights(margins[:, :, :size], negatives.log_count, prior[:size]) for size in sizes
    ]
    padded = [torch.cat([weights, torch.zeros(len(prior) - len(weights))]) for weights, _ in fitted]
    return padded, [float(quality.mean()) for _, quality in fitted]


def _best_weights(margins: Tensor, log_count: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """By likelihood, but ranking as well as the best part alone. With the reciprocal ranks."""
    start = prior.log().double()

    def loss(log_weights: Tensor) -> Tensor:
        logits = torch.nn.functional.pad(margins @ log_weights.exp() + log_count, (0, 1))
        return (logits.logsumexp(1).sum() + (log_weights - start).square().sum()) / len(margins)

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
    return weights.float(), quality(weights)
