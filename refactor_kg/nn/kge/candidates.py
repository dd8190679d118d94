"""Every entity as a candidate, for any module with `KGEModel`'s `forward`."""

import torch
from torch import Tensor, nn

_FACTS_AT_ONCE = 2**12  # Their vectors then stay in cache.


def score_all(model: nn.Module, index: Tensor, rel_type: Tensor, asks_tail: Tensor) -> Tensor:
    """`[queries, nodes]`: the scores of `r(index, ?)` where `asks_tail`, else of `r(?, index)`.

    A model's own `score_all` is used, if it has one.
    """
    if callable(own := getattr(model, "score_all", None)):
        return own(index, rel_type, asks_tail)
    size = model.get_parameter("node_emb.weight").size(0)
    scores = []
    for place in torch.arange(len(index) * size, device=index.device).split(_FACTS_AT_ONCE):
        query, candidate = place // size, place % size
        given, is_tail = index[query], asks_tail[query]
        head, tail = given.where(is_tail, candidate), candidate.where(is_tail, given)
        scores.append(model(head, rel_type[query], tail))
    return torch.cat(scores).view(len(index), size)
