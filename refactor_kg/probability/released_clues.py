"""What `calibrate`'s thresholds weighed in release 0.1.0. Only its model files need this."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from torch_geometric.utils import segment

from refactor_kg.evaluation.ranking import Ranker, score_blocks
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.probability.gaps import Gaps

RELEASED_CLUES = [
    f"{slot}_{clue}"
    for slot in ("first", "last", "mean")
    for clue in ("score", "log_share", "log_probability")
]


def released_clues(scorer: Ranker, gaps: Gaps, coefficients: Tensor, facts: FactTable) -> Tensor:
    """`[facts, RELEASED_CLUES]`, with the ten coefficients of that release's calibration."""
    blocks = score_blocks(scorer, facts.queries())
    slots = torch.cat([torch.zeros(0, 3), *(_of_slots(gaps, coefficients, *b) for b in blocks)])
    ends = slots[facts.ptr[:-1]], slots[facts.ptr[1:] - 1]
    return torch.cat([*ends, segment(slots, facts.ptr, "mean")], 1)


def _of_slots(gaps: Gaps, coefficients: Tensor, queries: Queries, scores: Tensor) -> Tensor:
    """A slot's probability was its softmax share, times the chance that the query has a gap."""
    queries, scores = queries.to("cpu"), scores.cpu()
    scores[gaps.graph_index.known.answers(queries)] = -math.inf
    score, known = (
        scores.gather(1, queries.answer[:, None])[:, 0],
        gaps.graph_index.known.count(queries),
    )
    scale, answered = coefficients[0].exp(), (known > 0)[:, None]
    log_total, best = (scores * scale).logsumexp(1), scores.amax(1) * scale
    more = gaps.expected_gaps(queries, known)[:, None].log()
    usual = gaps.expectation(queries).logit(eps=0.02)
    counts = answered, answered * more, ~answered, ~answered * usual, known.log1p()
    features = torch.column_stack([*counts, best - log_total, best / 4])
    withheld = (1 + 2 * coefficients[-1].sigmoid()) / 3
    has_gap = logsigmoid(features @ coefficients[1:-1] + withheld.maximum(1 - withheld).log())
    log_probability = (score * scale - log_total + has_gap).clamp(min=math.log(1e-30))
    return torch.stack([score, score - scores.logsumexp(1), log_probability], 1)
