"""Filtered ranking among all entities, in blocks of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from refactor_kg.errors import RefactorKGError
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.queries import distinct_queries
from refactor_kg.ops.distributed import ALONE, Shard

BLOCK_SCORES = 2**21
_MIN_BLOCK_QUERIES = 16


class Ranker(Protocol):
    """All that ranking needs of a scorer."""

    num_entities: int
    queries_at_once: int

    @property
    def device(self) -> torch.device: ...

    def __call__(self, queries: Queries, /) -> Tensor: ...


class SlotBlock(NamedTuple):
    queries: Queries
    scores: Tensor  # [queries, entities]
    slot: Tensor  # The slots that ask these queries, on the CPU,
    row: Tensor  # and the row of each.
    progress: float  # The share of all queries that is done.


def score_blocks(scorer: Ranker, queries: Queries) -> Iterator[tuple[Queries, Tensor]]:
    """Consecutive blocks of the queries, each with its scores, which the caller may overwrite."""
    for _, block, scores in own_blocks(scorer, queries, ALONE):
        yield block, scores


def own_blocks(
    scorer: Ranker, queries: Queries, shard: Shard
) -> Iterator[tuple[slice, Queries, Tensor]]:
    """This process's `score_blocks`, each with its place among the queries.

    Processes take whole blocks in turn, so that each score is computed as it would be alone.
    """
    size = _block_size(scorer)
    for start in range(0, len(queries), size)[shard.turns]:
        rows = slice(start, min(start + size, len(queries)))
        block = queries[rows].to(scorer.device)
        with torch.no_grad():
            scores = scorer(Queries(block.relation, block.given, block.position))
        if scores.amax().isnan():
            raise RefactorKGError(
                "The model's scores are NaN: its training diverged. Lower the method's "
                "learning_rate or step_size."
            )
        yield rows, block, scores


def slot_blocks(scorer: Ranker, slots: Queries, shard: Shard = ALONE) -> Iterator[SlotBlock]:
    """Like `own_blocks`, but a query that several slots share is scored once."""
    first, number = distinct_queries(slots)
    number, order = number.sort()
    for rows, block, scores in own_blocks(scorer, slots[first], shard):
        start, end = torch.searchsorted(number, torch.tensor([rows.start, rows.stop]))
        row = number[start:end] - rows.start
        yield SlotBlock(block, scores, order[start:end], row, rows.stop / len(first))


def rank_answers(
    scorer: Ranker,
    queries: Queries,
    known: AnswerIndex,
    shard: Shard = ALONE,
    negatives: int | None = None,
    seed: int = 0,
) -> Tensor:
    """Each answer's rank among the entities that aren't `known` answers, which it must be one of.

    Ties get their mean rank. With the best rank, a model that scores everything alike would be
    perfect; with the worst, it would be below chance. With `negatives`, the competitors are that
    many of those entities, drawn without replacement.
    """
    return ranks_from(competitor_counts(scorer, queries, known, shard), negatives, seed)


def competitor_counts(scorer: Ranker, queries: Queries, known: AnswerIndex, shard: Shard) -> Tensor:
    """`[3, queries]`: those above the answer, those tied with it, and all."""
    counts = torch.zeros(3, len(queries), dtype=torch.long)
    # A block is cheaper the fewer roles it asks for.
    order = (queries.relation * queries.rows.size(1) + queries.position).argsort(stable=True).cpu()
    for rows, block, scores in own_blocks(scorer, queries[order], shard):
        counts[:, order[rows]] = _count_competitors(block, scores, known).cpu()
    return shard.summed(counts)


def ranks_from(counts: Tensor, negatives: int | None = None, seed: int = 0) -> Tensor:
    """From `competitor_counts`, as `rank_answers` describes."""
    above, tied, total = counts.numpy()
    if negatives is not None:
        draws, random = total.clip(max=negatives), np.random.default_rng(seed)
        drawn_above = random.hypergeometric(above, total - above, draws)
        tied = random.hypergeometric(tied, total - above - tied, draws - drawn_above)
        above = drawn_above
    return torch.from_numpy(1 + above + tied / 2)


def is_clearly_worse(quality: Tensor, other: Tensor, errors: float) -> bool:
    """By more than this many standard errors of the difference: small validation sets are noisy."""
    loss = other - quality
    return len(loss) > 0 and bool(loss.mean() > errors * loss.std(correction=0) / len(loss) ** 0.5)


def _block_size(scorer: Ranker) -> int:
    affordable = max(_MIN_BLOCK_QUERIES, BLOCK_SCORES // scorer.num_entities)
    return min(scorer.queries_at_once, affordable)


def _count_competitors(block: Queries, scores: Tensor, known: AnswerIndex) -> Tensor:
    signs = scores.sub_(scores.gather(1, block.answer[:, None])).sign_()
    query, answer = known.answers(block)
    signs[query, answer] = 0
    competitors = scores.size(1) - torch.bincount(query, minlength=len(block))
    balance, untied = signs.sum(1).long(), signs.abs_().sum(1).long()
    return torch.stack([(untied + balance) // 2, competitors - untied, competitors])
