"""The likeliest missing facts of a whole graph."""

from __future__ import annotations

from itertools import chain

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

    Each relation is asked for one slot. Asked for a slot with many answers, a model nearly always
    expects one more, and would press its probability on the least bad candidate.
    """
    check_count(k)
    graph, gaps = fitted.graph, fitted.gaps
    chosen = None if relation is None else graph.relations.index(relation)
    nothing = graph.table[torch.arange(0)]
    excluded = AnswerIndex(
        FactTable.cat([nothing, *(graph.encode(g, skip_unknown=True) for g in exclude)])
    )
    slot = torch.tensor([gaps.surest_slot(number) for number in range(len(graph.relations))])
    groups = [
        q[q.position == slot[q.relation]] for q in (gaps.answered(chosen), gaps.expected(chosen))
    ]
    best, chances, done = nothing, torch.zeros(0), 0
    with reporting("Completing") as reporter:
        for block, scores in chain.from_iterable(score_blocks(fitted.scorer, q) for q in groups):
            probability = fitted.missing(block, scores)[1]
            probability[excluded.answers(block)] = 0
            query, entity = (
                (probability > (chances[-1] if len(chances) == k else 0)).nonzero().unbind(1)
            )
            best = FactTable.cat([best, block[query].answered_by(entity).to("cpu")])
            chances = torch.cat([chances, probability[query, entity].cpu()])
            chances, order = chances.topk(min(k, len(chances)))
            best, done = best[order], done + len(block)
            reporter.advance_to(done / sum(map(len, groups)))
    return list(zip(graph.with_table(best).facts(), chances.tolist(), strict=True))
