"""Choosing the training facts that are like the ones a model will be asked about."""

import torch
from torch import Tensor

from refactor_kg.facts import FactTable

_LEAST_EVIDENCE = 25  # Linked validation facts that were to be expected, for their lack to count.
_RARER = 0.5


def facts_like(valid: FactTable, train: FactTable, seed: int) -> Tensor | None:
    """The training facts to ask about, or None for all.

    A triple is *linked* if another fact joins the same two entities, which often gives it away.
    Where validation facts are linked far less often than training facts, a model would learn to
    trust a clue that has become a warning. So linked training facts are thinned to match.
    """
    size = 1 + int(max(train.member.max(), valid.member.max()))
    pairs, place, count = _pairs(train, size).unique(return_inverse=True, return_counts=True)
    asked = _pairs(valid, size)
    linked = (train.arity == 2).nonzero().flatten()[count[place] > 1]
    share, found = len(linked) / max(1, len(place)), int(torch.isin(asked, pairs).sum())
    expected = share * len(asked)
    if expected < _LEAST_EVIDENCE or found > _RARER * expected or share > 0.95:
        return None
    kept_share = found / (len(asked) - found) * (1 - share) / share
    is_kept = torch.ones(len(train), dtype=torch.bool)
    generator = torch.Generator().manual_seed(seed)
    is_kept[linked] = torch.rand(len(linked), generator=generator) < kept_share
    return is_kept


def _pairs(facts: FactTable, size: int) -> Tensor:
    ends = facts[facts.arity == 2].member.view(-1, 2)
    return ends.amin(1) * size + ends.amax(1)
