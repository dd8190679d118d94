"""Fitting a calibration to one model and graph, on facts that the model hasn't seen."""

from dataclasses import replace

import torch
from torch import Generator, Tensor
from torch.nn.functional import logsigmoid

from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.shortlist import Shortlist, minimise
from refactor_kg.evaluation.split import Split, affordable_queries
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.probability.calibration import MISSING_PER_FACT, Calibration, Weights, log_odds
from refactor_kg.probability.examples import Examples, corrupted
from refactor_kg.probability.probabilities import Probabilities

_EXAMPLES, _FEWEST_EXAMPLES, _SCALE_QUERIES, _THRESHOLD_FACTS = 800, 100, 300, 300
# Standard deviations: how far withheld facts are expected to move each of these.
_STRAY = {"slot": 0.015, "out": 0.03, "out_bias": 0.35, "relation": torch.tensor([0.15, 0.05])}
_SLOPE_STRAY, _SCALE_STRAY, _THRESHOLD_STRAY = 0.08, 0.2, 2.0
_MOST_MISSING_PER_FACT = 0.25
USUAL_THRESHOLD = -5.5


def corrected(probabilities: Probabilities, split: Split, seed: int) -> Calibration:
    """`probabilities` has the pretrained weights, and its scorer observes `split.train`."""
    generator = Generator().manual_seed(seed)
    probabilities = with_fitted_scale(probabilities, split, generator)
    wanted = min(_EXAMPLES, max(_FEWEST_EXAMPLES, 2 * len(split.valid)))
    size = _affordable(wanted, probabilities, split)
    examples = Examples.draw(probabilities, split.valid, size, generator)
    fitted = probabilities.recalibrated(weights=_fitted_weights(probabilities, examples, split))
    return replace(fitted.calibration, threshold=best_threshold(fitted, split, generator))


def with_fitted_scale(
    probabilities: Probabilities, split: Split, generator: Generator
) -> Probabilities:
    """The scale at which a softmax of the scores best predicts the withheld facts."""
    queries, known = split.validation(generator)
    lists, answers = [], []
    for block, scores in score_blocks(probabilities.scorer, queries[:_SCALE_QUERIES]):
        lists.append(Shortlist.of([scores], known.answers(block), generator))
        answers.append(scores.gather(1, block.answer[:, None]).cpu())
    others = Shortlist.cat(lists)
    margins = (others.scores[:, :, 0] - torch.cat(answers)).double()

    def loss(log_scale: Tensor) -> Tensor:
        logits = torch.nn.functional.pad(margins * log_scale.exp() + others.log_count, (0, 1))
        return (logits.logsumexp(1).sum() + (log_scale / _SCALE_STRAY).square() / 2) / len(margins)

    return probabilities.recalibrated(log_scale=float(minimise(loss, margins.new_zeros(()))))


def best_threshold(probabilities: Probabilities, split: Split, generator: Generator) -> float:
    """The log odds that best separate withheld facts from the same with another filler in the
    slot that has the fewest answers."""
    count = _affordable(_THRESHOLD_FACTS, probabilities, split)
    true = split.valid[torch.randperm(len(split.valid), generator=generator)[:count]]
    false = corrupted(split.train, true, probabilities.gaps.surest_slots[true.relation], generator)
    false = false[~AnswerIndex(split.valid).contains(false)]
    odds = probabilities.log_odds(FactTable.cat([true, false]))
    above, under = odds[: len(true)], odds[len(true) :]
    under = under[under.isfinite()]
    if not len(under):
        return USUAL_THRESHOLD
    tried = torch.linspace(-14, 2, 161)[:, None]
    errors = (tried - above).sigmoid().mean(1) + (under - tried).sigmoid().mean(1)
    penalty = ((tried[:, 0] - USUAL_THRESHOLD) / _THRESHOLD_STRAY).square() / 2
    return float(tried[(len(under) * errors + penalty).argmin()])


def _affordable(usual: int, probabilities: Probabilities, split: Split) -> int:
    return max(1, affordable_queries(usual, probabilities.scorer.num_entities, split.seconds))


def _fitted_weights(probabilities: Probabilities, examples: Examples, split: Split) -> Weights:
    """A withheld fact counts as true, and every other missing one as false although it is true.

    So the likelihood has the share of each relation's missing facts that were withheld. That makes
    the result independent of how many were. How many are missing in all is fitted too: the surest
    predictions reveal it.
    """
    sizes, clues = probabilities.gaps.relation_sizes, examples.clues
    counts = split.valid.relation.bincount(minlength=len(sizes))
    withheld = (counts / sizes.clamp(min=1))[clues.relation]
    were_in_graph = len(split.final) > len(split.train)
    start = probabilities.calibration.weights | {"relation": torch.zeros(len(sizes), 2)}
    lengths = [start[name].numel() for name in _STRAY]

    def moved(values: Tensor) -> Weights:
        steps = zip(_STRAY.items(), values[2:].split(lengths), strict=True)
        weights = start | {
            name: start[name] + stray * step.view_as(start[name]) for (name, stray), step in steps
        }
        # All relations' slopes move together too: an adapted model is often surer than it says.
        return weights | {
            "relation": weights["relation"] + values[1] * torch.tensor([0, _SLOPE_STRAY])
        }

    def loss(values: Tensor) -> Tensor:
        lacked = _MOST_MISSING_PER_FACT * values[0].sigmoid()
        missing = withheld + lacked * (1 + withheld) if were_in_graph else withheld.maximum(lacked)
        odds = log_odds(moved(values), clues) + (missing / MISSING_PER_FACT).log()
        seen = (withheld / missing).clamp(max=0.999)
        log_true = logsigmoid(odds) + seen.log()
        likelihood = log_true.where(examples.is_true, (-log_true.exp()).log1p())
        # In units of the true examples that were drawn, which is all that is known.
        weight = examples.weight / examples.weight[0]
        return (values.square().sum() / 2 - weight @ likelihood) / examples.is_true.sum()

    return moved(minimise(loss, torch.zeros(2 + sum(lengths))))
