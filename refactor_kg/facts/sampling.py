"""Random draws, one for each row of a batch."""

import torch
from torch import Generator, Tensor

from refactor_kg.facts.fact_table import offsets


def below(limits: Tensor, generator: Generator) -> Tensor:
    """A random whole number under each limit."""
    return torch.randint(2**62, limits.shape, generator=generator) % limits


def draw_from_groups(values: Tensor, group: Tensor, wanted: Tensor, generator: Generator) -> Tensor:
    """For each wanted group, a random one of its values. It must have some."""
    size = group.bincount()
    place = offsets(size)[wanted] + below(size[wanted], generator)
    return values[group.argsort(stable=True)[place]]
