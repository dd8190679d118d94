"""From a query's scores to the chance that each fact is true."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from refactor_kg.data.answers import AnswerIndex
from refactor_kg.data.fact_table import FactTable, Queries
from refactor_kg.training.gaps import EXPECTED_SHARE, Gaps, distinct_queries, triple_queries
from refactor_kg.training.ranking import score_blocks
from refactor_kg.training.records import affordable_queries
from refactor_kg.training.scorer import Scorer
from refactor_kg.training.shortlist import Shortlist, minimise

_QUERIES_PER_GROUP, _FITTED_ANSWERS = 800, 3
# The logarithm of the scores' scale; a weight for each of `_clues`, the best share and the best
# score; and `_withheld_share`. They stand where too few facts are withheld to move them.
_PRIOR = (0.0, -1.5, 1.0, -1.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0)
_LEAST_WITHHELD_SHARE = 1 / 3


class Calibration(nn.Module):
    """`probability = the candidate's share of the query × the chance that the query has a gap`."""

    coefficients: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.tensor(_PRIOR))

    def forward(self, missing: Tensor, queries: Queries, gaps: Gaps) -> Tensor:
        """`missing` is `[queries, entities]` scores, with -inf for the known answers."""
        clues = _clues(gaps, queries.to("cpu"), missing.isinf().sum(1).cpu()).to(missing)
        coefficients = self.coefficients.to(missing)
        # The withheld facts are back. Still assume that at least as many again are missing.
        share = _withheld_share(coefficients)
        shift = torch.maximum(share, 1 - share).log()
        return _log_probability(coefficients, missing, None, clues, shift).exp().nan_to_num()

    def fit(self, scorer: Scorer, withheld: FactTable, seed: int) -> None:
        """Fit to the best answers of queries that withheld facts answer, and of all others."""
        generator, gaps = torch.Generator().manual_seed(seed), Gaps(scorer.evidence)
        known, truth = scorer.evidence.known, AnswerIndex(withheld)
        lists, clues, labels, weights = [], [], [], []
        for queries, weight in _population(gaps, withheld, truth, generator):
            for block, scores in score_blocks(scorer, queries):
                lists.append(Shortlist.of([scores], known.answers(block), generator))
                block = block.to("cpu")
                is_true = torch.zeros(scores.shape, dtype=torch.bool)
                is_true[truth.answers(block)] = True
                labels.append(is_true.gather(1, lists[-1].entity[:, :_FITTED_ANSWERS]))
                clues.append(_clues(gaps, block, known.count(block)))
                weights.append(torch.full((len(block), 1), weight))
        if lists:
            self._solve(Shortlist.cat(lists), *map(torch.cat, (clues, labels, weights)))

    def _solve(self, candidates: Shortlist, clues: Tensor, label: Tensor, weight: Tensor) -> None:
        usable = candidates.log_count[:, 0].isfinite()
        scores, log_count = candidates.scores[usable, :, 0].double(), candidates.log_count[usable]
        clues, label, prior = clues[usable].double(), label[usable], torch.tensor(_PRIOR).double()
        weight = weight[usable] * log_count[:, : label.size(1)].isfinite()

        def loss(coefficients: Tensor) -> Tensor:
            log_p = _log_probability(coefficients, scores, log_count, clues)[:, : label.size(1)]
            log_p = log_p + _withheld_share(coefficients).log()
            likelihood = torch.where(label, log_p, (-log_p.clamp(max=-1e-9).exp()).log1p())
            penalty = (coefficients - prior).square().sum() / 2
            return (penalty - (weight * likelihood).sum()) / (1 + label.sum())

        self.coefficients = minimise(loss, prior).float()


def _clues(gaps: Gaps, queries: Queries, num_known: Tensor) -> Tensor:
    """For a query with answers: a bias, and how many its kind tends to lack. For one without:
    a bias, and whether its entities' peers have any."""
    answered = (num_known > 0)[:, None]
    more = gaps.expected_gaps(queries, num_known)[:, None].log()
    usual = gaps.expectation(queries).logit(eps=0.02)
    return torch.cat(
        [answered, answered * more, ~answered, ~answered * usual, num_known[:, None].log1p()], 1
    )


def _withheld_share(coefficients: Tensor) -> Tensor:
    """Of all missing facts, the share that were withheld.

    The graph lacked the others already, so they count as false although they are true. How often
    the surest predictions turn out to be withheld reveals the share.
    """
    return _LEAST_WITHHELD_SHARE + (1 - _LEAST_WITHHELD_SHARE) * coefficients[-1].sigmoid()


def _log_probability(
    coefficients: Tensor,
    scores: Tensor,
    log_count: Tensor | None,
    clues: Tensor,
    shift: Tensor | float = 0.0,
) -> Tensor:
    """Over all entities, or over a `Shortlist` with its `log_count`."""
    logits = scores * coefficients[0].exp()
    if log_count is None:
        log_total, best = logits.logsumexp(1, keepdim=True), logits.amax(1, keepdim=True)
    else:
        log_total, best = (logits + log_count).logsumexp(1, keepdim=True), logits[:, :1]
    features = torch.cat([clues, best - log_total, best / 4], 1)
    return logits - log_total + logsigmoid(features @ coefficients[1:-1] + shift)[:, None]


def _population(
    gaps: Gaps, withheld: FactTable, truth: AnswerIndex, generator: torch.Generator
) -> Iterator[tuple[Queries, float]]:
    """Samples of every query that could be asked, each with the number that one stands for."""
    size = affordable_queries(_QUERIES_PER_GROUP, gaps.evidence.num_entities)

    def sample(queries: Queries) -> tuple[Queries, float]:
        chosen = torch.randperm(len(queries), generator=generator)[:size]
        return queries[chosen], len(queries) / max(1, len(chosen))

    asked = withheld.queries()
    yield sample(asked[distinct_queries(asked)])
    for queries in (gaps.answered(), gaps.expected()):
        chosen, weight = sample(queries)
        yield chosen[truth.count(chosen) == 0], weight
    binary = (gaps.evidence.arity == 2).nonzero().flatten()
    if len(binary):
        sizes = gaps.evidence.num_entities, len(binary), 2
        entity, relation, position = (torch.randint(n, (size,), generator=generator) for n in sizes)
        chosen = triple_queries(entity, binary[relation], position)
        is_odd = (gaps.expectation(chosen)[:, 1] < EXPECTED_SHARE) & (truth.count(chosen) == 0)
        yield chosen[is_odd], math.prod(sizes) / size
