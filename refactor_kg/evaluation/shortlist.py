"""A few hundred candidates that stand in for all entities, for fitting a handful of numbers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_BEST, _SAMPLED = 128, 128


class Shortlist(NamedTuple):
    """The best candidates first, then a sample of the rest."""

    entity: Tensor  # [queries, candidates]
    scores: Tensor  # [queries, candidates, parts]
    log_count: Tensor  # [queries, candidates]: how many entities each stands for

    @classmethod
    def of(
        cls, parts: list[Tensor], excluded: tuple[Tensor, Tensor], generator: torch.Generator
    ) -> Shortlist:
        """From `[queries, entities]` scores of one or more models, without the `excluded` pairs."""
        masked = (part.index_put(excluded, part.new_tensor(-math.inf)) for part in parts)
        merit = torch.stack(
            [part - part.amax(1, keepdim=True).nan_to_num() for part in masked]
        ).amax(0)
        size = merit.size(1)
        top, best = merit.topk(min(_BEST, size))
        sample = (
            torch.randperm(size, generator=generator)[:_SAMPLED]
            .to(best.device)
            .expand(len(best), -1)
        )
        sampled = merit.scatter_(1, best, -math.inf).gather(1, sample)
        entity = torch.cat([best, sample], 1)
        counts = torch.cat([top.isfinite(), sampled.isfinite() * (size / sample.size(1))], 1)
        scores = torch.stack([part.gather(1, entity) for part in parts], 2)
        return cls(entity.cpu(), scores.cpu(), counts.log().cpu())

    @classmethod
    def cat(cls, lists: list[Shortlist]) -> Shortlist:
        return cls._make(map(torch.cat, zip(*lists, strict=True)))


@torch.enable_grad()
def minimise(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    values = start.detach().clone().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [values], max_iter=40, tolerance_change=1e-6, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        (value := loss(values)).backward()
        return value.detach()

    optimizer.step(closure)
    return values.detach() if values.isfinite().all() else start
