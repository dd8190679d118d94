"""Numba kernels that use torch's thread count and survive forks and Python threads."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from refactor_kg.ops.compiling.kernel_cache import cached_kernel

_OPTIONS = {
    "nogil": True,
    # Sums may be reordered, but NaN must come through. A set's `repr` would vary between runs.
    "fastmath": {"contract": True, "reassoc": True},
    "error_model": "numpy",  # A division that can raise keeps Numba from dropping reference counts.
}

# Once glibc has freed a block this large, it keeps freed memory for reuse. Until then it returns
# each step's tensors to the system, and faulting them in again takes a third of the step.
np.empty(31 << 20, np.uint8)

_launch = threading.Lock()  # Numba's fallback thread pool aborts on concurrent launches.
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def available_threads() -> int:
    """Torch's thread count; 1 in a forked child, which OpenMP would kill for using more."""
    return 1 if _forked else min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def compiled(kernel: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on first use. `options` are Numba's, besides or in place of the usual."""
    return cached_kernel(kernel, **_OPTIONS | options)


def threaded(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose `prange` loops run on `available_threads()` threads."""
    serial, parallel = compiled(kernel), compiled(kernel, parallel=True)

    def run(*arguments: Any) -> Any:
        threads = available_threads()
        if threads == 1:
            return serial(*arguments)
        with _launch:
            torch_threads = torch.get_num_threads()
            numba.set_num_threads(threads)
            if torch.get_num_threads() != torch_threads:  # Numba's start-up resets OpenMP's count.
                torch.set_num_threads(torch_threads)
            return parallel(*arguments)

    return run
