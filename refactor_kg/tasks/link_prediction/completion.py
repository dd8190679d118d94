"""The likeliest missing facts of a whole graph."""

import math
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.errors import LimitError, Remedy
from refactor_kg.evaluation.calibration import MISSING_PER_FACT
from refactor_kg.evaluation.gaps import joined
from refactor_kg.evaluation.probabilities import Probabilities
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.split import affordable_queries
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex, distinct_facts
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.names import quote_some
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.training import Clock
from refactor_kg.training.progress import logger, reporting

MOST_SCORES = 10**12  # Queries × entities, without a time limit.
# A fact's probability costs a query for each slot, so only a pool of the most promising gets one.
_SMALLEST_POOL, _POOL_PER_PLACE, _SCREENED_PER_QUERY = 500, 2, 16
_SEARCHING_SHARE = 0.8  # Of `max_minutes`.
# A target is searched thoroughly. Its facts share their queries, so a large pool costs little.
_TARGET_POOL, _TARGET_PEER_SHARE = 5000, 0.01


class _Search(NamedTuple):
    relations: list[int]  # Empty for all.
    is_thorough: bool  # Whether it asks from every slot, and about every entity that could fit.


def complete(
    fitted: Fitted, k: int, relation: str | None, exclude: list[KnowledgeGraph], clock: Clock
) -> list[tuple[Fact, float]]:
    """Ask every query that the graph answers or that its entity's peers do, and keep the best."""
    check_count(k)
    graph, judge = fitted.graph, fitted.probabilities
    target = [graph.relations.index(name) for name in fitted.recipe.target]
    chosen = target if relation is None else [graph.relations.index(relation)]
    search = _Search(chosen, is_thorough=bool(target) and chosen[0] in target)
    unwanted = [graph.table[:0], *(_encoded(graph, other) for other in exclude)]
    if fitted.valid is not None:
        unwanted.append(graph.encode(fitted.valid, skip_unknown=True))
    excluded = AnswerIndex(_with_twins(judge, FactTable.cat(unwanted)))
    is_unhurried = search.is_thorough and not clock.is_limited
    least = _TARGET_POOL if is_unhurried else _SMALLEST_POOL
    least = affordable_queries(least, len(graph.entities), clock.seconds_left)
    pool = _pool(fitted, max(least, _POOL_PER_PLACE * k), search, excluded, clock)
    odds, order = judge.log_odds(pool).sort(descending=True, stable=True)
    best = graph.with_table(pool[order[:k]]).facts()
    return list(zip(best, fitted.calibration.probability(odds[:k]).tolist(), strict=True))


def _pool(
    fitted: Fitted, size: int, search: _Search, excluded: AnswerIndex, clock: Clock
) -> FactTable:
    """The facts with the best rough odds. They start as the mirrors that the graph lacks."""
    judge, mirroring = fitted.probabilities, fitted.probabilities.mirroring
    pool = mirroring.lacking()
    if search.relations:
        pool = pool[torch.isin(pool.relation, torch.tensor(search.relations))]
    pool = pool[
        ~(excluded.contains(pool) | judge.rules_out(pool) | fitted.type_ban.rules_out(pool))
    ]
    odds = judge.taught(pool, mirroring.chance(pool, MISSING_PER_FACT).logit())
    start, seconds = time.monotonic(), max(clock.seconds_left, 1e-9)
    with reporting("Completing") as reporter:
        for block, scores, total, progress in _scored(
            fitted, search, clock.share(_SEARCHING_SHARE)
        ):
            width = max(_SCREENED_PER_QUERY, math.ceil(4 * size / total))
            query, entity = _best_scoring(fitted, block, scores, excluded, width)
            facts = block[query].answered_by(entity).to("cpu")
            pool = FactTable.cat(
                [pool, mirroring.representatives(facts, mirroring.is_symmetric(facts))]
            )
            odds = torch.cat([odds, judge.rough_log_odds(block, scores, query, entity)])
            order = odds.argsort(descending=True, stable=True)
            order = order[distinct_facts(pool[order])[:size]]
            pool, odds = pool[order], odds[order]
            reporter.advance_to(max(progress, (time.monotonic() - start) / seconds))
    return pool


def _with_twins(judge: Probabilities, facts: FactTable) -> FactTable:
    """With the symmetric ones both ways."""
    return FactTable.cat(
        [facts, judge.mirroring.mirrors(facts[judge.mirroring.is_symmetric(facts)])]
    )


def _encoded(graph: KnowledgeGraph, excluded: KnowledgeGraph) -> FactTable:
    excluded = graph.resolve(excluded)
    unknown: list[str] = []
    for own, theirs in (graph.relations, excluded.relations), (graph.entities, excluded.entities):
        unknown += theirs.names((own.ids(theirs) < 0).nonzero().flatten())
    if unknown:
        warnings.warn(
            f"The facts to exclude have names that the graph lacks: {quote_some(unknown)}.",
            stacklevel=6,
        )
    return graph.encode(excluded, skip_unknown=True)


def _best_scoring(
    fitted: Fitted, queries: Queries, scores: Tensor, excluded: AnswerIndex, width: int
) -> tuple[Tensor, Tensor]:
    """(query, entity): `width` candidates of each query, and one more for each known answer."""
    is_out = fitted.type_ban.masked(queries, fitted.probabilities.taken(queries), True)
    open_scores = scores.masked_fill(is_out, -math.inf)
    open_scores[excluded.answers(queries)] = -math.inf
    wanted = width + fitted.known.count(queries)
    top, entity = open_scores.topk(min(int(wanted.max()), scores.size(1)))
    is_wanted = torch.arange(top.size(1), device=top.device) < wanted[:, None]
    query, place = (is_wanted & top.isfinite()).nonzero().unbind(1)
    entity = entity[query, place]
    is_typed = ~fitted.type_ban.rules_out(queries[query].answered_by(entity))
    return query[is_typed], entity[is_typed]


def _scored(
    fitted: Fitted, search: _Search, clock: Clock
) -> Iterator[tuple[Queries, Tensor, int, float]]:
    """Blocks of queries with their scores, the number of all queries, and the share then done."""
    parts = fitted.gaps.parts(torch.Generator().manual_seed(fitted.recipe.seed))
    for number, about in enumerate(parts):
        queries = _queries(fitted, about, search)
        if not clock.is_limited and number == 0:
            _require_affordable(len(queries) * len(parts), len(fitted.graph.entities))
        done = 0
        for block, scores in score_blocks(fitted.scorer, queries):
            done += len(block)
            progress = (number + done / len(queries)) / len(parts)
            yield block, scores, len(queries) * len(parts), progress
            if progress < 1 and clock.is_over:
                logger.warning("There was time for %.2g%% of the queries.", 100 * progress)
                return


def _queries(fitted: Fitted, about: Tensor, search: _Search) -> Queries:
    """Those likeliest to lack an answer first."""
    gaps, groups = fitted.gaps, list[Queries]()
    relations: list[int | None] = [*search.relations] or [None]
    for relation in relations:
        if search.is_thorough:
            groups += (
                gaps.answered(about, relation),
                gaps.expected(about, relation, _TARGET_PEER_SHARE),
            )
        else:
            groups += gaps.worth_asking(about, relation)
    queries = joined(groups)
    if not len(queries):
        return queries
    return queries[gaps.promise(queries).argsort(descending=True, stable=True)]


def _require_affordable(queries: int, entities: int) -> None:
    if queries * entities > MOST_SCORES:
        raise LimitError(
            f"Completing this graph would ask about {queries:,} queries of {entities:,} entities "
            f"each, over the limit of {MOST_SCORES:,} scores. Choose one relation=, or set "
            "max_minutes= for the best facts found in that time.",
            Remedy.RELATION,
            Remedy.MAX_MINUTES,
        )
