"""Which queries are worth asking, judged at a cost that doesn't grow with the graph."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.answers import AnswerIndex, nearest_places
from refactor_kg.facts.fact_table import Queries
from refactor_kg.probability.clues import sampled_standings
from refactor_kg.probability.probabilities import Probabilities

_QUERIES_AT_ONCE, _ROLES_AT_ONCE = 2048, 4

type Pairs = tuple[Tensor, Tensor]  # (query, entity)


class ScoreSample(NamedTuple):
    """Rough scores of some entities for each query, which stand for all. On the CPU."""

    query: Tensor
    entity: Tensor
    score: Tensor
    weight: Tensor  # How many entities each stands for


def screening_blocks(role: Tensor) -> Iterator[Tensor]:
    """Indices of queries, in blocks that ask for few roles."""
    role, order = role.sort(stable=True)
    sizes = (role.unique_consecutive(return_inverse=True)[1] // _ROLES_AT_ONCE).bincount()
    for group in order.split(sizes.tolist()):
        yield from group.tensor_split(math.ceil(len(group) / _QUERIES_AT_ONCE))


def best_log_odds(
    probabilities: Probabilities, queries: Queries, sample: ScoreSample, excluded: AnswerIndex
) -> Tensor:
    """`[queries]`: an estimate for the best answer that is neither known nor a mere mirror."""
    query, entity, score, weight = sample
    score, index = score * probabilities.calibration.scale, probabilities.graph_index
    is_taken = is_among(
        (query, entity), index.known.answers(queries), index.loop_ban.answers(queries)
    )
    is_out = is_taken | is_among(
        (query, entity),
        probabilities.rejected.answers(queries),
        excluded.answers(queries),
        probabilities.mirroring.implied_answers(queries),
    )
    merit = score.masked_fill(is_out, -math.inf)
    top = torch.full((len(queries),), -math.inf).scatter_reduce(0, query, merit, "amax")
    best = ((merit == top[query]) & ~is_out).nonzero().flatten()
    best = best[np.unique(query[best].numpy(), return_index=True)[1]]
    standing = sampled_standings(query, score, weight, is_taken, best)
    odds = probabilities.seen_from_one_slot(queries[query[best]], entity[best], standing)
    return top.double().index_put_((query[best],), odds)


def is_among(pairs: Pairs, *others: Pairs) -> Tensor:
    own, listed = _codes(pairs), np.sort(np.concatenate(list(map(_codes, others))))
    if not len(listed):
        return torch.zeros(len(own), dtype=torch.bool)
    return torch.from_numpy(listed[nearest_places(listed, own)] == own)


def _codes(pairs: Pairs) -> np.ndarray:
    return (pairs[0] << 32 | pairs[1]).numpy()
