"""The likeliest answers to queries, by name."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.split import affordable_queries
from refactor_kg.facts import Fact, FactLike, as_fact
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.names import as_names
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import answered, encode_queries, is_one_fact
from refactor_kg.tasks.link_prediction.misplacement import misplacement
from refactor_kg.tasks.link_prediction.relation_queries import RelationQuery, best_relations
from refactor_kg.terminal import printable
from refactor_kg.training.progress import logger

if TYPE_CHECKING:
    import pandas as pd

# Each candidate's probability costs a query for each other slot, so only a shortlist gets one.
_SHORTLIST, _SCREENED_PER_PLACE = 24, 4
_CANDIDATES_AT_ONCE = 2**18  # Those of different queries share most of their other slots' queries.


class Answer(NamedTuple):
    query: Fact
    entity: str
    score: float
    probability: float


def predict(
    fitted: Fitted,
    query: FactLike | Iterable[FactLike],
    k: int,
    include_known: bool,
    candidates: Iterable[str] | None,
) -> pd.DataFrame:
    import pandas as pd

    listed: list[Any] = [query] if is_one_fact(query) else list(query)  # type: ignore[arg-type]
    pairs = [pair for pair in map(RelationQuery.of, listed) if pair]
    if not pairs:
        answers = best_answers(fitted, list(map(as_fact, listed)), k, include_known, candidates)
        frame = pd.DataFrame(answers, columns=list(Answer._fields))
    elif len(pairs) == len(listed):
        found = best_relations(fitted, pairs, k, include_known, candidates)
        frame = pd.DataFrame(found, columns=["query", "relation", "score", "probability"])
    else:
        raise InputError(f"{pairs[0]} asks for a relation, and others for an entity. Ask apart.")
    frame = frame.astype({"score": float, "probability": float})
    return frame.drop(columns="query") if is_one_fact(query) else frame


def answered_facts(frame: pd.DataFrame) -> list[Fact]:
    """The fact that each row of `predict`'s table stands for."""
    if "entity" in frame:
        return list(map(answered, frame["query"], frame["entity"]))
    rows = zip(frame["query"], frame["relation"], strict=True)
    return [Fact(relation, *query.entities) for query, relation in rows]


def best_answers(
    fitted: Fitted,
    queries: list[Fact],
    k: int,
    include_known: bool = False,
    candidates: Iterable[str] | None = None,
) -> Iterator[Answer]:
    """Up to `k` answers for each query in turn, the likeliest first."""
    check_count(k)
    probabilities, entities = fitted.probabilities, fitted.graph.entities
    is_allowed = torch.full((len(entities),), candidates is None)
    if candidates is not None:
        is_allowed[list(map(entities.index, as_names(candidates)))] = True
    size = min(
        len(entities), max(k, affordable_queries(max(_SHORTLIST, 3 * k // 2), len(entities)))
    )
    encoded, step = encode_queries(fitted.graph, queries), max(1, _CANDIDATES_AT_ONCE // size)
    if misplaced := misplacement(fitted, encoded.relation, encoded.rows):
        logger.warning("A query has no likely answer: %s", printable(misplaced))
    for start in range(0, len(queries), step):
        asked = encoded[start : start + step]
        lists = [
            _shortlist(fitted, block, scores, size, is_allowed.to(scores.device), include_known)
            for block, scores in score_blocks(fitted.scorer, asked)
        ]
        entity, score = map(torch.cat, zip(*lists, strict=True))
        is_listed, odds = score > -math.inf, torch.full(score.shape, -math.inf, dtype=torch.double)
        facts = asked[is_listed.nonzero()[:, 0]].answered_by(entity[is_listed])
        odds[is_listed] = probabilities.log_odds(facts)
        order = odds.argsort(dim=1, descending=True, stable=True)[:, :k]
        columns = entity, score, fitted.calibration.probability(odds)
        rows = (column.gather(1, order).tolist() for column in columns)
        for query, *row in zip(queries[start : start + step], *rows, strict=True):
            for answer, own_score, probability in zip(*row, strict=True):
                if own_score > -math.inf:
                    yield Answer(query, entities[answer], own_score, probability)


def _shortlist(
    fitted: Fitted,
    block: Queries,
    scores: Tensor,
    size: int,
    is_allowed: Tensor,
    include_known: bool,
) -> tuple[Tensor, Tensor]:
    """`[queries, size]` entities and their scores, which are -inf where there are too few.

    The best-scoring are screened by their rough odds. What the graph has or mirrors goes first.
    """
    probabilities = fitted.probabilities
    known, is_sure = probabilities.graph_index.known, torch.zeros_like(scores, dtype=torch.bool)
    is_out = fitted.type_ban.masked(block, probabilities.taken(block), True)
    is_sure[probabilities.mirroring.implied_answers(block)] = True
    if include_known:
        answers = known.answers(block)
        is_sure[answers], is_out[answers] = True, False
    merit = scores + is_sure * (scores.amax(1, keepdim=True) - scores.amin(1, keepdim=True) + 1)
    merit.masked_fill_(is_out | ~is_allowed, -math.inf)
    top, entity = merit.topk(min(_SCREENED_PER_PLACE * size, scores.size(1)))
    query, place = top.isfinite().nonzero().unbind(1)
    rough = torch.full(top.shape, -math.inf, dtype=torch.double)
    rough[query.cpu(), place.cpu()] = probabilities.rough_log_odds(
        block, scores, query, entity[query, place]
    )
    row = torch.arange(len(block), device=entity.device).repeat_interleave(entity.size(1))
    is_known = known.contains(block[row].answered_by(entity.flatten())).view_as(entity).cpu()
    rough.masked_fill_(is_known & (rough > -math.inf), math.inf)
    order = rough.argsort(dim=1, descending=True, stable=True)[:, :size]
    listed = scores.gather(1, entity).masked_fill(~top.isfinite(), -math.inf)
    return entity.cpu().gather(1, order), listed.cpu().gather(1, order)
