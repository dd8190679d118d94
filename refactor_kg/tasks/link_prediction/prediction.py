"""The best answers to queries, by name."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.facts import Fact
from refactor_kg.facts.names import as_names
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import encode_queries


class Answer(NamedTuple):
    query: Fact
    entity: str
    score: float
    probability: float


def best_answers(
    fitted: Fitted,
    queries: list[Fact],
    k: int,
    include_known: bool = False,
    candidates: Iterable[str] | None = None,
) -> Iterator[Answer]:
    """Up to `k` answers for each query in turn, best first."""
    check_count(k)
    entities, remaining = fitted.graph.entities, iter(queries)
    allowed = None
    if candidates is not None:
        allowed = torch.tensor(
            sorted({*map(entities.index, as_names(candidates))}), dtype=torch.long
        )
    for block, scores in score_blocks(fitted.scorer, encode_queries(fitted.graph, queries)):
        missing = fitted.without_known(block, scores.clone() if include_known else scores)
        scores = fitted.type_ban.masked(block, scores, -math.inf)
        top, entity = _top(fitted.loop_ban.masked(block, scores, -math.inf), k, allowed)
        probability = fitted.probability(block, missing, entity)
        probability = probability.where(missing.gather(1, entity) > -math.inf, 1)
        for rows in zip(entity.tolist(), top.tolist(), probability.tolist(), strict=True):
            query = next(remaining)
            for answer, score, chance in zip(*rows, strict=True):
                if score > -math.inf:
                    yield Answer(query, entities[answer], score, chance)


def _top(scores: Tensor, k: int, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
    if allowed is None:
        return scores.topk(min(k, scores.size(1)))
    allowed = allowed.to(scores.device)
    top, place = scores[:, allowed].topk(min(k, len(allowed)))
    return top, allowed[place]
