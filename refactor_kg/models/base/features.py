"""Entity states before any message: random ones from names, and given ones."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from refactor_kg.errors import InputError


def scramble(keys: Tensor, salt: Tensor | int) -> Tensor:
    """Pseudo-random int64s that depend only on each key and the salt (SplitMix64's mixer).

    Random choices made from names, and not from ids, don't change with the order of a file's rows.
    """
    salts = torch.as_tensor(salt).cpu().reshape(-1).numpy().astype(np.uint64)
    z: NDArray[np.uint64] = keys.cpu().numpy().astype(np.uint64) + (salts + 1) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return torch.from_numpy((z ^ (z >> 31)).view(np.int64))


def random_signs(keys: Tensor, channels: int, seed: int) -> Tensor:
    """`[len(keys), channels]` of ±1."""
    words = scramble(scramble(keys, seed)[:, None], torch.arange(-(-channels // 64)))
    bits = np.unpackbits(words.numpy().astype("<i8").view(np.uint8), axis=1, count=channels)
    return torch.from_numpy(bits).float().mul_(2).sub_(1)


class FeatureProjection(nn.Module):
    """A learned linear map of the graph's `x`, standardised as in the graph that it learned on."""

    mean: Tensor
    scale: Tensor

    def __init__(self, x: Tensor, channels: int, output_std: float) -> None:
        super().__init__()
        x = x.detach().float()
        std = x.std(0, correction=0)
        self.register_buffer("mean", x.mean(0))
        self.register_buffer("scale", torch.where(std > 0, std * x.size(1) ** 0.5, 1))
        self.weight = nn.Parameter(output_std * torch.randn(channels, x.size(1)))

    def forward(self, x: Tensor) -> Tensor:
        return ((x.to(self.mean) - self.mean) / self.scale) @ self.weight.t()


def match_features(new: FeatureProjection | None, old: FeatureProjection | None) -> None:
    """Check, before `new` inherits, that it has the features that `old` was trained with."""
    if old is None:
        if new is not None:  # They count for nothing until training says otherwise.
            nn.init.zeros_(new.weight)
    elif new is None or new.weight.shape != old.weight.shape:
        found = "none" if new is None else new.weight.size(1)
        raise InputError(
            f"The model was trained with {old.weight.size(1)} features per entity, but this graph "
            f"has {found}: add the same kind with with_features() or with_text()."
        )
