"""From a query's scores to the chance that each fact is true."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from refactor_kg.evaluation.gaps import EXPECTED_SHARE, Gaps, distinct_queries, triple_queries
from refactor_kg.evaluation.ranking import Ranker, score_blocks
from refactor_kg.evaluation.shortlist import Shortlist, minimise
from refactor_kg.evaluation.split import Split, affordable_queries
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph.graph_index import GraphIndex

_QUERIES_PER_GROUP, _FITTED_ANSWERS = 800, 3
# The coefficients, which stand where too few facts are withheld to move them. Model files hold
# them by name, and one that a file lacks is 0, so a new clue leaves saved models as they are.
PRIOR = {
    "log_scale": 0.0,  # Of the scores.
    "answered": -1.5,  # The weights of `query_clues`,
    "expected_gaps": 1.0,
    "unanswered": -1.0,
    "least_expected": 0.5,
    "most_expected": 0.5,
    "known_answers": 0.0,
    "best_share": 0.0,  # and of the best candidate's standing.
    "best_score": 0.0,
    "withheld_share": 0.0,
}
_BIASES = [list(PRIOR).index(name) for name in ("answered", "unanswered")]
_LEAST_WITHHELD_SHARE = 1 / 3


class Calibration(nn.Module):
    """`probability = the candidate's share of the query × the chance that the query has a gap`."""

    coefficients: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.tensor(list(PRIOR.values())))

    @classmethod
    def from_named(cls, coefficients: dict[str, Tensor]) -> Calibration:
        calibration = cls()
        calibration.coefficients.zero_()
        for name, value in coefficients.items():
            calibration.named()[name].copy_(value)
        return calibration

    def named(self) -> dict[str, Tensor]:
        return dict(zip(PRIOR, self.coefficients, strict=True))

    def forward(
        self,
        missing: Tensor,
        queries: Queries,
        gaps: Gaps,
        num_known: Tensor,
        chosen: Tensor | None = None,
    ) -> Tensor:
        """The probabilities of all entities, or of `[queries, k]` chosen ones.

        `missing` is `[queries, entities]` scores, with -inf for the known answers.
        """
        clues = query_clues(gaps, queries.to("cpu"), num_known.cpu()).to(missing)
        coefficients = self.coefficients.to(missing)
        # The withheld facts are back. Still assume that at least as many again are missing.
        share = _withheld_share(coefficients)
        shift = torch.maximum(share, 1 - share).log()
        logits = missing * coefficients[0].exp()
        term = _query_term(coefficients, logits.logsumexp(1), logits.amax(1), clues, shift)
        return (
            (logits if chosen is None else logits.gather(1, chosen)).add_(term).exp_().nan_to_num_()
        )

    def gap_odds(self, queries: Queries, gaps: Gaps) -> Tensor:
        """The log odds that each query lacks an answer, before any score is seen."""
        clues = query_clues(gaps, queries, gaps.graph_index.known.count(queries))
        return clues @ self.coefficients[1 : 1 + clues.size(1)].to(clues)

    def fit(
        self, scorer: Ranker, graph_index: GraphIndex, split: Split, seed: int, times_missing: float
    ) -> None:
        """Fit to the best answers of queries that withheld facts answer, and of all others.

        Each withheld fact stands for `times_missing` that the graph lacks.
        """
        generator, gaps = torch.Generator().manual_seed(seed), Gaps(graph_index)
        known, truth = graph_index.known, AnswerIndex(split.valid)
        lists, clues, labels, weights = [], [], [], []
        for queries, weight in _population(gaps, split, truth, generator):
            for block, scores in score_blocks(scorer, queries):
                lists.append(Shortlist.of([scores], known.answers(block), generator))
                block = block.to("cpu")
                best = lists[-1].entity[:, :_FITTED_ANSWERS].unbind(1)
                labels.append(torch.stack([truth.contains(block.answered_by(e)) for e in best], 1))
                clues.append(query_clues(gaps, block, known.count(block)))
                weights.append(torch.full((len(block), 1), weight))
        if lists:
            self._solve(Shortlist.cat(lists), *map(torch.cat, (clues, labels, weights)))
            self.coefficients[_BIASES] += math.log(times_missing)

    def _solve(self, candidates: Shortlist, clues: Tensor, label: Tensor, weight: Tensor) -> None:
        usable = candidates.log_count[:, 0].isfinite()
        scores, log_count = candidates.scores[usable, :, 0].double(), candidates.log_count[usable]
        clues, label = clues[usable].double(), label[usable]
        prior = torch.tensor(list(PRIOR.values())).double()
        weight = weight[usable] * log_count[:, : label.size(1)].isfinite()

        def loss(coefficients: Tensor) -> Tensor:
            logits = scores * coefficients[0].exp()
            term = _query_term(coefficients, (logits + log_count).logsumexp(1), logits[:, 0], clues)
            log_p = logits[:, : label.size(1)] + term + _withheld_share(coefficients).log()
            likelihood = torch.where(label, log_p, (-log_p.clamp(max=-1e-9).exp()).log1p())
            penalty = (coefficients - prior).square().sum() / 2
            return (penalty - (weight * likelihood).sum()) / (1 + label.sum())

        self.coefficients = minimise(loss, prior).float()


def query_clues(gaps: Gaps, queries: Queries, num_known: Tensor) -> Tensor:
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


def _query_term(
    coefficients: Tensor,
    log_total: Tensor,
    best: Tensor,
    clues: Tensor,
    shift: Tensor | float = 0.0,
) -> Tensor:
    """`[queries, 1]`: what turns a candidate's logit into the logarithm of its probability."""
    features = torch.column_stack([clues, best - log_total, best / 4])
    return (logsigmoid(features @ coefficients[1:-1] + shift) - log_total)[:, None]


def _population(
    gaps: Gaps, split: Split, truth: AnswerIndex, generator: torch.Generator
) -> Iterator[tuple[Queries, float]]:
    """Samples of every query that could be asked, each with the number that one stands for."""
    size = affordable_queries(_QUERIES_PER_GROUP, gaps.graph_index.num_entities, split.seconds)

    def sample(queries: Queries) -> tuple[Queries, float]:
        chosen = torch.randperm(len(queries), generator=generator)[:size]
        return queries[chosen], len(queries) / max(1, len(chosen))

    asked = split.valid.queries()
    yield sample(asked[distinct_queries(asked)])
    parts = gaps.parts(generator)
    for queries in (gaps.answered(parts[0]), gaps.expected(parts[0])):
        chosen, weight = sample(queries)
        yield chosen[truth.count(chosen) == 0], weight * len(parts)
    binary = (gaps.graph_index.arity == 2).nonzero().flatten()
    if len(binary):
        sizes = gaps.graph_index.num_entities, len(binary), 2
        entity, relation, position = (torch.randint(n, (size,), generator=generator) for n in sizes)
        chosen = triple_queries(entity, binary[relation], position)
        is_odd = (gaps.expectation(chosen)[:, 1] < EXPECTED_SHARE) & (truth.count(chosen) == 0)
        yield chosen[is_odd], math.prod(sizes) / size
