"""Episodes from a user's own graph, for adapting to it."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.episode import Episode

_MOST_FOLDS, _HIDDEN_SHARE = 4, 0.125
_TARGET_FOLDS, _MOST_COUNTED = 8, 2_000_000  # Facts, over all folds of a target


def folds(
    counts: Counts, asked: Tensor | None, num_queries: int, generator: torch.Generator
) -> Iterator[Episode]:
    """Each hides other facts, and counts the rest anew. A large graph needs only one.

    Args:
        counts: Of the whole graph. The folds get its rule edits.
        asked: A mask of the facts to ask about, or None for all.
        num_queries: How many training is going to ask.
        generator: Deals the facts into folds.
    """
    whole = counts.graph_index
    usable = torch.arange(len(whole.facts)) if asked is None else asked.nonzero().flatten()
    order = usable[torch.randperm(len(usable), generator=generator)]
    size = max(1, min(round(_HIDDEN_SHARE * len(order)), num_queries))
    # A target has few facts, so each is asked about, if memory allows.
    most = (
        min(_TARGET_FOLDS, 1 + _MOST_COUNTED // len(whole.facts)) if counts.target else _MOST_FOLDS
    )
    for chosen in order.split(size)[: min(most, math.ceil(num_queries / size / 2))]:
        is_hidden = whole.hidden_together.mask(chosen)
        episode = Episode.of(whole, is_hidden, counts.config, target=counts.target)
        yield episode._replace(counts=episode.counts.edited(counts.edits).expecting(episode.hidden))
