"""How much freed memory the C library keeps for reuse."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From <malloc.h>.
_LARGEST_KEPT_BLOCK = 32 << 20  # The most that glibc allows.


def keep_freed_memory() -> None:
    """Start glibc at the limits that it otherwise reaches after freeing one large block.

    Below them it returns each training step's tensors to the system, and faulting them in again
    takes a third of the step.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT_BLOCK)
