"""The kinds of NumPy array that are passed around, and ranges of their ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # What a kernel takes, since it is compiled for each dtype.
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]


def expand_ids(start: NDArray[np.integer], count: NDArray[np.integer]) -> tuple[Ids, Ids]:
    """`expand_ranges` on arrays. On a small batch, NumPy takes a seventh of torch's time."""
    owner = np.arange(len(count)).repeat(count)
    value = (start - count.cumsum(dtype=np.int64) + count).take(owner)
    value += np.arange(len(owner))
    return owner, value
