"""The likeliest missing facts of a whole graph."""

import math

import torch
from torch import Tensor

from refactor_kg.errors import warn
from refactor_kg.evaluation.ranking import own_blocks
from refactor_kg.evaluation.split import affordable_queries
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex, distinct_facts
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.names import quote_some
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.ops.distributed import Shard
from refactor_kg.persistence.job import graph_digest, model_digest, require_same_everywhere
from refactor_kg.probability.calibration import MISSING_PER_FACT
from refactor_kg.probability.mirroring import Mirroring
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.link_prediction.open_queries import Scope, open_queries, tiers
from refactor_kg.training import Clock
from refactor_kg.training.progress import logger, reporting

# A fact's probability costs a query for each slot, so only a pool of the most promising gets one.
_SMALLEST_POOL, _POOL_PER_PLACE, _CANDIDATES_PER_QUERY = 1200, 4, 16
_TARGET_POOL = 5000  # A target's facts share their queries, so a large pool costs little.
_LEAST_QUERIES, _QUERIES_PER_CANDIDATE = 2000, 2  # Of those that screening keeps.
_SCREENING_SHARE, _SEARCHING_SHARE = 0.4, 0.7  # Each of the time that is left of `max_minutes`.


def complete(
    fitted: Fitted, k: int, relation: str | None, exclude: list[KnowledgeGraph], clock: Clock
) -> list[tuple[Fact, float]]:
    check_count(k)
    graph, probabilities, shard = fitted.graph, fitted.probabilities, Shard.current()
    if shard.count > 1:
        question = [k, relation, clock.is_limited, *map(graph_digest, exclude)]
        require_same_everywhere({"model": model_digest(fitted.scorer), "question": question}, shard)
    target = [graph.relations.index(name) for name in fitted.recipe.target]
    chosen = target if relation is None else [graph.relations.index(relation)]
    unwanted = [graph.table[:0], *(_encoded(graph, other) for other in exclude)]
    if fitted.valid is not None:
        unwanted.append(graph.encode(fitted.valid, skip_unknown=True))
    excluded = AnswerIndex(_both_ways(probabilities.mirroring, FactTable.cat(unwanted)))
    scope = Scope(chosen, bool(target) and chosen[0] in target, excluded, shard)
    least = _TARGET_POOL if scope.is_thorough and not clock.is_limited else _SMALLEST_POOL
    least = affordable_queries(least, len(graph.entities), -shard.highest(-clock.seconds_left))
    pool, is_hurried = _pool(fitted, max(least, _POOL_PER_PLACE * k), scope, clock)
    pool = pool[:k] if is_hurried else pool
    odds, order = probabilities.log_odds(pool, shard=shard).sort(descending=True, stable=True)
    best = graph.with_table(pool[order[:k]]).facts()
    return list(zip(best, fitted.calibration.probability(odds[:k]).tolist(), strict=True))


def _pool(fitted: Fitted, size: int, scope: Scope, clock: Clock) -> tuple[FactTable, bool]:
    """The facts with the best rough odds first, and whether time ran out before the answers did."""
    probabilities, mirroring = fitted.probabilities, fitted.probabilities.mirroring
    mirrors = mirroring.lacking
    if scope.relations:
        mirrors = mirrors[torch.isin(mirrors.relation, torch.tensor(scope.relations))]
    is_out = scope.excluded.contains(mirrors) | probabilities.rules_out(mirrors)
    mirrors = mirrors[~(is_out | fitted.type_ban.rules_out(mirrors))]
    queries, weighed = _queries_in_turn(fitted, size, scope, clock)
    clock = clock.share(_SEARCHING_SHARE)
    answers, odds, answered = _best_answers(fitted, queries, size, scope, clock)
    if (share := min(weighed, answered)) < 1:
        logger.warning("There was time for %.2g%% of the queries.", 100 * share)
    pool = FactTable.cat(
        [mirrors, mirroring.representatives(answers, mirroring.is_symmetric(answers))]
    )
    implied = mirroring.chance(mirrors, MISSING_PER_FACT).logit()
    implied = probabilities.with_verdicts(mirrors, implied)
    order = torch.cat([implied, odds]).argsort(descending=True, stable=True)
    return pool[order[distinct_facts(pool[order])[:size]]], answered < 1


def _queries_in_turn(
    fitted: Fitted, size: int, scope: Scope, clock: Clock
) -> tuple[Queries, float]:
    """`open_queries` for a pool of this size, by role within each tier."""
    count = _LEAST_QUERIES + _QUERIES_PER_CANDIDATE * size
    with reporting("Choosing queries") as reporter:
        queries, weighed = open_queries(
            fitted, scope, count, clock.share(_SCREENING_SHARE), reporter.advance_to
        )
    role = fitted.gaps.role(queries)
    order = [tier[role[tier].argsort(stable=True)] for tier in tiers(len(queries), clock)]
    return queries[torch.cat([role[:0], *order])], weighed


def _best_answers(
    fitted: Fitted, queries: Queries, size: int, scope: Scope, clock: Clock
) -> tuple[FactTable, Tensor, float]:
    """With their rough odds, and the share of the queries that there was time for."""
    width = max(_CANDIDATES_PER_QUERY, math.ceil(4 * size / max(1, len(queries))))
    most = 2 * queries.rows.size(1) * size  # A fact can come from each slot, and from its mirror's.
    found, asked = torch.zeros(0, 3, dtype=torch.double), torch.zeros(())  # odds, query, entity
    with reporting("Completing") as reporter:
        for rows, block, scores in own_blocks(fitted.scorer, queries, scope.shard):
            query, entity = _best_scoring(fitted, block, scores, scope.excluded, width)
            odds = fitted.probabilities.rough_log_odds(block, scores, query, entity)
            new = torch.stack([odds, query.cpu() + rows.start, entity.cpu()], 1)
            found = _best_rows(torch.cat([found, new]), most)
            asked += len(block)
            reporter.advance_to(rows.stop / len(queries))
            if clock.is_over:
                break
    answered = float((scope.shard.summed(asked) / len(queries)).nan_to_num(1))
    found = scope.shard.joined(found)
    odds, query, entity = _best_rows(found[found[:, 1].argsort(stable=True)], most).T
    return queries[query.long()].answered_by(entity.long()), odds, answered


def _best_rows(found: Tensor, most: int) -> Tensor:
    return found[found[:, 0].argsort(descending=True, stable=True)[:most]]


def _both_ways(mirroring: Mirroring, facts: FactTable) -> FactTable:
    """With the reverse of each symmetric one."""
    return FactTable.cat([facts, mirroring.mirrors(facts[mirroring.is_symmetric(facts)])])


def _encoded(graph: KnowledgeGraph, excluded: KnowledgeGraph) -> FactTable:
    excluded = graph.resolve(excluded)
    unknown: list[str] = []
    for own, theirs in (graph.relations, excluded.relations), (graph.entities, excluded.entities):
        unknown += theirs.names((own.ids(theirs) < 0).nonzero().flatten())
    if unknown:
        warn(f"The facts to exclude have names that the graph lacks: {quote_some(unknown)}.")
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
