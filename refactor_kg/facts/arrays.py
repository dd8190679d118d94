"""Names for the kinds of NumPy array that are passed around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # What a kernel takes, since it is compiled for each dtype.
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
