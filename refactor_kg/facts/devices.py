"""Many tensors to another device in one copy, since the host waits for the device at each."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_ALIGNMENT = 16  # Bytes. It suits every dtype, and a GPU's widest loads.


def moved[T](value: T, device: torch.device | str) -> T:
    """A tensor, or nested tuples with tensors in them, on `device`. No gradient follows a copy.

    What is there already, and whatever isn't a tensor, stays the same object.
    """
    device = torch.empty(0, device=device).device  # With its index: "cuda" isn't "cuda:0".
    away = [tensor for tensor in _tensors(value) if tensor.device != device]
    if not away:
        return value
    padding, pieces = away[0].new_empty(_ALIGNMENT, dtype=torch.uint8), []
    for tensor in away:
        pieces += [_bytes(tensor), padding[: -tensor.nbytes % _ALIGNMENT]]
    arrived = torch.cat(pieces).to(device).split([len(piece) for piece in pieces])[::2]
    copies = {
        id(tensor): piece.view(tensor.dtype).view(tensor.shape)
        for tensor, piece in zip(away, arrived, strict=True)
    }
    return _replaced(value, copies)


def _bytes(tensor: Tensor) -> Tensor:
    # `contiguous` leaves any stride on a single element, and `view` then refuses it.
    return tensor.contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _tensors(item)


def _replaced(value: Any, copies: dict[int, Tensor]) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_replaced(item, copies) for item in value)
    return copies.get(id(value), value)
