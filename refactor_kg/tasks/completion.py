"""The likeliest missing facts of a whole graph."""

from __future__ import annotations

import heapq

import torch

from refactor_kg.data import Fact, FactTable, KnowledgeGraph
from refactor_kg.data.answers import AnswerIndex
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.prediction import check_count
from refactor_kg.training import score_blocks
from refactor_kg.training.progress import reporting


def complete(
    fitted: Fitted, k: int, relation: str | None, exclude: list[KnowledgeGraph]
) -> list[tuple[Fact, float]]:
    """Ask every query that the graph answers or that its entity's peers do, and keep the best.

    A fact answers a query for each of its slots, and gets the highest of those probabilities.
    """
    check_count(k)
    graph, gaps = fitted.graph, fitted.gaps
    chosen = None if relation is None else graph.relations.index(relation)
    tables = [graph.encode(other, skip_unknown=True) for other in exclude]
    excluded = AnswerIndex(FactTable.cat([graph.table[torch.arange(0)], *tables]))
    groups, done = (gaps.answered(chosen), gaps.expected(chosen)), 0
    best: dict[Fact, float] = {}
    floor = 0.0
    with reporting("Completing") as reporter:
        for block, scores in (
            item for queries in groups for item in score_blocks(fitted.scorer, queries)
        ):
            probability = fitted.missing(block, scores)[1]
            probability[excluded.answers(block)] = 0
            query, entity = (probability > floor).nonzero().unbind(1)
            # A block may hold the same fact once per slot.
            chance, order = probability[query, entity].topk(min(len(query), k * block.rows.size(1)))
            asked = block[query[order]]
            rows = asked.rows.scatter(1, asked.position[:, None], entity[order, None])
            found = graph.with_table(FactTable.from_rows(asked.relation, rows).to("cpu")).facts()
            for fact, value in zip(found, chance.tolist(), strict=True):
                best[fact] = max(value, best.get(fact, 0))
            if len(best) >= 2 * k or (len(best) >= k and not floor):
                best = dict(_top(best, k))
                floor = min(best.values())
            done += len(block)
            reporter.advance_to(done / sum(map(len, groups)))
    return _top(best, k)


def _top(chances: dict[Fact, float], k: int) -> list[tuple[Fact, float]]:
    return heapq.nlargest(k, chances.items(), key=lambda item: item[1])
