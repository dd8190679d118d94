"""What a fact's probability is computed from: its standing in each slot's query, and counts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries
from refactor_kg.probability.gaps import Gaps

# No clue is a rank. They are all smooth in the scores, so rounding errors stay small.
STANDING = ("log_share", "behind_best", "lead", "rest", "spread", "far_spread", "scored")
COUNTS = (
    "answered",
    "known_answers",
    "expected_gaps",
    "single_answers",
    "least_expected",
    "most_expected",
    "degree",
    "relation_size",
    "fillers",
    "arity",
    "pretrained",
)
CLUES = STANDING + COUNTS
_SCORES_IN_CACHE = 2**18
_FLOOR = -80.0  # Below it, `exp` gives denormal numbers, which are slow.


class Clues(NamedTuple):
    """A slot whose query wasn't scored has zeros for its standing."""

    values: Tensor  # [slots, CLUES]
    arity: Tensor  # [facts]
    relation: Tensor  # [facts]

    @classmethod
    def of(cls, facts: FactTable, standing: Tensor, counts: Tensor) -> Clues:
        return cls(torch.cat([standing, counts], 1), facts.arity, facts.relation)

    def mean(self, per_slot: Tensor) -> Tensor:
        """From `[slots, n]` to `[facts, n]`."""
        total = per_slot.new_zeros(len(self.arity), per_slot.size(1))
        return (
            total.index_add(0, torch.repeat_interleave(self.arity), per_slot) / self.arity[:, None]
        )

    def seen_from(self, position: Tensor) -> Clues:
        """As if only this slot of each fact had been scored."""
        is_scored = torch.zeros(len(self.values), 1)
        is_scored[self.arity.cumsum(0) - self.arity + position] = 1
        standing, counts = self.values.split([len(STANDING), len(COUNTS)], 1)
        return self._replace(values=torch.cat([standing * is_scored, counts], 1))


def standings(scores: Tensor, scale: float, taken: Tensor, query: Tensor, entity: Tensor) -> Tensor:
    """`[pairs, STANDING]`: how each entity stands among its query's candidates.

    `scores` and the mask `taken`, of those that are no candidates, are `[queries, entities]`.
    `scale` makes the scores logits.
    Several true answers share one softmax. The shares at higher temperatures tell that case, a few
    equals far above all others, from a query that has no clear answer.
    """
    at_once = max(1, _SCORES_IN_CACHE // scores.size(1))
    parts = zip(scores.split(at_once), taken.split(at_once), strict=True)
    usual, best, *sums = torch.cat([_summary(rows * scale, out) for rows, out in parts])[query].T
    return _standing(scores[query, entity] * scale, usual, best, sums).cpu()


def _summary(scores: Tensor, taken: Tensor) -> Tensor:
    """For each row: its mean, its best candidate, and the `_tempered` sums. It changes `scores`."""
    usual = scores.mean(1)
    best = scores.masked_fill_(taken, -math.inf).amax(1).nan_to_num(neginf=0)
    sums = [shares.sum(1) for shares in _tempered(scores.sub_(best[:, None]))]
    return torch.stack([usual, best, *sums], 1)


def sampled_standings(
    query: Tensor, score: Tensor, weight: Tensor, is_taken: Tensor, chosen: Tensor
) -> Tensor:
    """The same for the `chosen` items of a list, each of which stands for `weight` entities."""
    own, asked = score[chosen], query[chosen]
    usual = query.bincount(score * weight) / query.bincount(weight)
    score = score.masked_fill(is_taken, -math.inf)
    best = torch.zeros_like(usual).scatter_reduce(0, query, score, "amax", include_self=False)
    behind = score - best.nan_to_num(neginf=0)[query]
    sums = [query.bincount(shares * weight)[asked] for shares in _tempered(behind)]
    return _standing(own, usual[asked], best[asked], sums)


def _tempered(behind: Tensor) -> Iterator[Tensor]:
    """The exponentials at the temperatures 4, 2 and 1, each in place of the last."""
    yield behind.clamp_(min=_FLOOR).div_(4).exp_()
    yield behind.square_()
    yield behind.square_()


def _standing(own: Tensor, usual: Tensor, best: Tensor, sums: list[Tensor]) -> Tensor:
    far, near, total = (own_sums.clamp(min=1) for own_sums in sums)
    behind = (own - best).clamp(max=0)
    columns = behind - total.log(), behind, own - usual, (total - 0.99).log()
    return torch.stack([*columns, near.log(), far.log(), torch.ones_like(own)], 1)


def count_clues(gaps: Gaps, slots: Queries, is_pretrained: bool, hidden: int = 0) -> Tensor:
    """`[slots, COUNTS]`. `hidden` is 1 for a fact of the graph that counts as missing."""
    index, role = gaps.graph_index, gaps.role(slots)
    known = index.known.count(slots) - hidden
    degree = torch.from_numpy(index.adjacency.degree)[slots.answer] - hidden
    several, first = gaps.queries_with(role, 2), torch.from_numpy(index.holders.ptr)
    columns = [
        known > 0,
        known.log1p(),
        gaps.expected_gaps(slots, known).log() * (known > 0),
        ((gaps.queries_with(role, 1) - several + 1) / (several + 1)).log(),
        *gaps.expectation(slots, by_other_roles=True).logit(eps=0.02).unbind(1),
        degree.clamp(min=1).log1p(),  # Pretraining sees no entity without facts.
        gaps.relation_sizes[slots.relation].log1p(),
        (first[role + 1] - first[role]).log1p(),
        (slots.rows != NO_ENTITY).sum(1),
        torch.full_like(known, is_pretrained),
    ]
    return torch.stack([column.float() for column in columns], 1)
