"""The queries that `complete` asks."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.errors import LimitError, Remedy
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.queries import cat_queries
from refactor_kg.models.base.protocols import Screens
from refactor_kg.ops.distributed import Shard
from refactor_kg.probability.probabilities import Progress
from refactor_kg.probability.screening import best_log_odds, screening_blocks
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.training import Clock

MOST_SCORES = 10**12  # Queries × entities, for a model that can't screen and has no time limit.
_TARGET_PEER_SHARE, _FIRST_TIER = 0.01, 128


class Scope(NamedTuple):
    """Where `complete` looks, and which processes share the work."""

    relations: list[int]  # Empty for all.
    is_thorough: bool  # Whether it asks from every slot, and about every entity that could fit.
    excluded: AnswerIndex
    shard: Shard


def open_queries(
    fitted: Fitted, scope: Scope, count: int, clock: Clock, progress: Progress
) -> tuple[Queries, float]:
    """The queries likeliest to lack an answer first, and the share that there was time to weigh.

    They are those that the graph answers, or that their entity's peers do. A model that can screen
    keeps the best `count`.
    """
    screener = next((p for p in fitted.parts.values() if isinstance(p, Screens)), None)
    parts = fitted.gaps.parts(torch.Generator().manual_seed(fitted.recipe.seed))
    kept, merits, done = list[Queries](), list[Tensor](), 0.0
    for number, about in enumerate(parts):
        queries = _queries(fitted, about, scope)
        if screener is None and not clock.is_limited and not number:
            _require_affordable(len(queries) * len(parts), len(fitted.graph.entities))
        merit, order = fitted.gaps.promise(queries).double().sort(descending=True, stable=True)
        queries, share = queries[order], 1.0
        if screener is not None and (len(parts) > 1 or len(queries) > count):
            advance = partial(_advance, progress, done, 1 / len(parts))
            merit, share = _screened(fitted, screener, queries, scope, clock, advance)
        best = merit.argsort(descending=True, stable=True)[: None if screener is None else count]
        kept.append(queries[best])
        merits.append(merit[best])
        done = (number + share) / len(parts)
        if scope.shard.highest(clock.is_over):
            break
    order = torch.cat(merits).argsort(descending=True, stable=True)
    return cat_queries(kept)[order[: None if screener is None else count]], done


def tiers(count: int, clock: Clock) -> tuple[Tensor, ...]:
    """Ranges of a list whose best items come first. Within each they may be asked in any order,
    which is quicker by role. Under a time limit each is twice as long as the last."""
    starts = [_FIRST_TIER << step for step in range((count // _FIRST_TIER).bit_length())]
    ranges = torch.arange(count).tensor_split(starts if clock.is_limited else [])
    return tuple(filter(len, ranges))


def _advance(progress: Progress, start: float, span: float, share: float) -> None:
    progress(start + span * share)


@torch.no_grad()
def _screened(
    fitted: Fitted,
    screener: Screens,
    queries: Queries,
    scope: Scope,
    clock: Clock,
    progress: Progress,
) -> tuple[Tensor, float]:
    """Each query's best probability, or 0 if time ran out; and the share that was screened."""
    found, role = torch.zeros(2, len(queries), dtype=torch.double), fitted.gaps.role(queries)
    blocks = [tier[own] for tier in tiers(len(role), clock) for own in screening_blocks(role[tier])]
    for number, block in list(enumerate(blocks, 1))[scope.shard.turns]:
        asked = queries[block]
        odds = best_log_odds(fitted.probabilities, asked, screener.screen(asked), scope.excluded)
        found[0, block], found[1, block] = odds.sigmoid(), 1
        progress(number / len(blocks))
        if clock.is_over:
            break
    merit, is_done = scope.shard.summed(found)
    return merit, float(is_done.mean().nan_to_num(1))


def _queries(fitted: Fitted, about: Tensor, scope: Scope) -> Queries:
    gaps, groups = fitted.gaps, list[Queries]()
    relations: list[int | None] = [*scope.relations] or [None]
    for relation in relations:
        if scope.is_thorough:
            groups += (
                gaps.answered(about, relation),
                gaps.expected(about, relation, _TARGET_PEER_SHARE),
            )
        else:
            groups += gaps.worth_asking(about, relation)
    return cat_queries(groups)


def _require_affordable(queries: int, entities: int) -> None:
    if queries * entities > MOST_SCORES:
        raise LimitError(
            f"Completing this graph would ask about {queries:,} queries of {entities:,} entities "
            f"each, over the limit of {MOST_SCORES:,} scores. Choose one relation=, or set "
            "max_minutes= for the best facts found in that time. The default method has no limit.",
            Remedy.RELATION,
            Remedy.MAX_MINUTES,
        )
