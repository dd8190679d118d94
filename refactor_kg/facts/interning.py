"""Giving each distinct text a number, quickly enough for tens of millions of cells."""

from collections import defaultdict
from itertools import count

import numpy as np
from numpy.typing import NDArray

EMPTY = 0

_SLOTS_PER_TEXT = 4


class Interner:
    """Codes in order of first appearance, after `EMPTY` for the empty text.

    A large dict waits for memory several times in each look-up. So a direct-mapped cache stands
    in front of it, which numpy reads for a whole batch at once, and those waits overlap.
    """

    def __init__(self) -> None:
        self._codes: dict[str, int] = defaultdict(count(EMPTY + 1).__next__, {"": EMPTY})
        self._clear_cache(1024)

    @property
    def texts(self) -> list[str]:
        return list(self._codes)

    def encode(self, texts: list[str]) -> NDArray[np.int64]:
        if len(self._cached_text) < _SLOTS_PER_TEXT * len(self._codes):
            self._clear_cache(4 * len(self._cached_text))
        batch = np.fromiter(texts, object, len(texts))
        slot = np.fromiter(map(hash, texts), np.int64, len(texts)) & (len(self._cached_text) - 1)
        code = self._cached_code[slot]
        missed = np.flatnonzero(self._cached_text[slot] != batch)
        code[missed] = list(map(self._codes.__getitem__, batch[missed].tolist()))
        # Texts may share a slot, and both arrays must get the same one of them.
        slots, first = np.unique(slot[missed], return_index=True)
        self._cached_text[slots] = batch[missed[first]]
        self._cached_code[slots] = code[missed[first]]
        return code

    def _clear_cache(self, num_slots: int) -> None:
        self._cached_text = np.empty(num_slots, object)
        self._cached_code = np.zeros(num_slots, np.int64)
