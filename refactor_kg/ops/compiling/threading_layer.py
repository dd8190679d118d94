"""Which of its thread pools Numba starts."""

import os
import sys
from typing import Any

import numba

_NUMBAS_PRIORITY = ["tbb", "omp", "workqueue"]


def prefer_safe_layer(config: Any = numba.config, platform: str = sys.platform) -> None:
    """On macOS, Numba's OpenMP can crash beside torch's. A layer chosen by name still wins."""
    is_chosen = "NUMBA_THREADING_LAYER_PRIORITY" in os.environ
    if (
        platform == "darwin"
        and not is_chosen
        and config.THREADING_LAYER_PRIORITY == _NUMBAS_PRIORITY
    ):
        config.THREADING_LAYER_PRIORITY = ["workqueue", "tbb", "omp"]
