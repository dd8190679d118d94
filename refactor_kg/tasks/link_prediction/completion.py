"""The likeliest missing facts of a whole graph."""

import time
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

from refactor_kg.errors import LimitError, Remedy
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.names import quote_some
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.training import Clock
from refactor_kg.training.progress import logger, reporting

MOST_SCORES = 10**12  # Queries × entities, without a time limit.


def complete(
    fitted: Fitted, k: int, relation: str | None, exclude: list[KnowledgeGraph], clock: Clock
) -> list[tuple[Fact, float]]:
    """Ask every query that the graph answers or that its entity's peers do, and keep the best."""
    check_count(k)
    graph = fitted.graph
    chosen = None if relation is None else graph.relations.index(relation)
    best, chances = graph.table[torch.arange(0)], torch.zeros(0)
    excluded = AnswerIndex(FactTable.cat([best, *(_encoded(graph, other) for other in exclude)]))
    start, seconds = time.monotonic(), max(clock.seconds_left, 1e-9)
    with reporting("Completing") as reporter:
        for block, scores, progress in _scored(fitted, chosen, clock):
            missing = fitted.without_known(block, scores)
            probability, entity = _likeliest(fitted, block, missing, excluded, k)
            query, place = (probability > (chances[-1] if len(chances) == k else 0)).nonzero().t()
            best = FactTable.cat([best, block[query].answered_by(entity[query, place]).to("cpu")])
            chances = torch.cat([chances, probability[query, place].cpu()])
            chances, order = chances.topk(min(k, len(chances)))
            best = best[order]
            reporter.advance_to(max(progress, (time.monotonic() - start) / seconds))
    return list(zip(graph.with_table(best).facts(), chances.tolist(), strict=True))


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


def _likeliest(
    fitted: Fitted, queries: Queries, missing: Tensor, excluded: AnswerIndex, k: int
) -> tuple[Tensor, Tensor]:
    """Probabilities and entities that include each query's best `k`. Excluded ones have 0."""
    loops = queries.rows.size(1) - 1
    most = min(k + loops + int(excluded.count(queries).max()), missing.size(1))
    entity = fitted.type_ban.masked(queries, missing, -torch.inf).topk(most, sorted=False).indices
    probability = fitted.probability(queries, missing, entity)
    row = torch.arange(len(queries), device=entity.device).repeat_interleave(most)
    facts = queries[row].answered_by(entity.flatten())
    is_excluded = excluded.contains(facts) | fitted.loop_ban.rules_out(facts)
    is_excluded |= fitted.type_ban.rules_out(facts)
    return probability.masked_fill_(is_excluded.view_as(entity), 0), entity


def _scored(
    fitted: Fitted, relation: int | None, clock: Clock
) -> Iterator[tuple[Queries, Tensor, float]]:
    """Blocks of queries with their scores, and the share of all queries that is then done."""
    parts = fitted.gaps.parts(torch.Generator().manual_seed(fitted.recipe.seed))
    for number, about in enumerate(parts):
        queries = _queries(fitted, about, relation)
        if not clock.is_limited and number == 0:
            _require_affordable(len(queries) * len(parts), len(fitted.graph.entities))
        done = 0
        for block, scores in score_blocks(fitted.scorer, queries):
            done += len(block)
            yield block, scores, (progress := (number + done / len(queries)) / len(parts))
            if progress < 1 and clock.is_over:
                logger.warning("There was time for %.2g%% of the queries.", 100 * progress)
                return


def _queries(fitted: Fitted, about: Tensor, relation: int | None) -> Queries:
    """Those likeliest to lack an answer first.

    Each relation is asked for one slot. Asked for a slot with many answers, a model nearly always
    expects one more, and would press its probability on the least bad candidate.
    """
    gaps, slot = fitted.gaps, fitted.gaps.surest_slots
    groups = gaps.answered(about, relation), gaps.expected(about, relation)
    asked = [group[group.position == slot[group.relation]] for group in groups]
    facts = FactTable.cat([group.answered_by(torch.zeros_like(group.position)) for group in asked])
    queries = facts.queries(facts.ptr[:-1] + slot[facts.relation])
    if not len(queries):
        return queries
    odds = fitted.calibration.gap_odds(queries, gaps)
    return queries[odds.argsort(descending=True, stable=True)]


def _require_affordable(queries: int, entities: int) -> None:
    if queries * entities > MOST_SCORES:
        raise LimitError(
            f"Completing this graph would ask about {queries:,} queries of {entities:,} entities "
            f"each, over the limit of {MOST_SCORES:,} scores. Choose one relation=, or set "
            "max_minutes= for the best facts found in that time.",
            Remedy.RELATION,
            Remedy.MAX_MINUTES,
        )
