"""Numba kernels that compile once, use torch's threads, and survive forks and Python threads."""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any

import numba
import torch
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.extending import intrinsic

from refactor_kg.ops.compiling.kernel_cache import cached_kernel

_OPTIONS = {
    "nogil": True,
    # Sums may be reordered, but NaN must come through. A set's `repr` would vary between runs.
    "fastmath": {"contract": True, "reassoc": True},
    "error_model": "numpy",  # A division that can raise keeps Numba from dropping reference counts.
    "no_cfunc_wrapper": True,
}
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)

_launch = threading.Lock()  # Numba's fallback thread pool aborts on concurrent launches.
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class Kernel:
    """A function that Numba compiles, or loads from its cache, when it is first called."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self.targetoptions = function, options  # Numba inlines by these names.
        self._cached: Any = None
        self._entries: dict[bytes, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(arguments)(*arguments)

    def entry_for(self, *arguments: Any) -> Callable[..., Any]:
        """The machine code for these arrays, numbers and tuples, compiled on this thread."""
        if (types := compute_fingerprint(arguments)) not in self._entries:
            signature = tuple(map(numba.typeof, arguments))
            self._entries[types] = self._dispatcher(arguments).compile(signature)
        return self._entries[types]

    def _dispatcher(self, arguments: tuple[Any, ...]) -> Any:
        if self._cached is None:
            self._cached = cached_kernel(self.py_func, self.targetoptions, arguments)
        return self._cached

    @cached_property
    def _callee(self) -> Any:
        """What other kernels call. They need no entry from Python, which is slow to compile."""
        return numba.njit(no_cpython_wrapper=True, **self.targetoptions)(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self._callee)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Make a `Kernel`. `options` are Numba's, besides or in place of the usual."""
    return Kernel(function, _OPTIONS | options)


def available_threads() -> int:
    """Torch's thread count; 1 in a forked child, which OpenMP would kill for using more."""
    return 1 if _forked else min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def in_parts(kernel: Kernel, parts: int, *arguments: Any) -> list[Any]:
    """`kernel(*arguments, part, parts)` for each part, on `available_threads()` threads."""
    run_part = partial(kernel.entry_for(*arguments, 0, parts), *arguments)
    threads = min(parts, available_threads())
    if threads <= 1:
        return [run_part(part, parts) for part in range(parts)]
    # ctypes drops what a callback raises. Only Ctrl-C can strike before the `try`.
    results: list[Any] = [KeyboardInterrupt()] * parts

    @_Callback
    def callback(part: int) -> None:
        try:
            results[part] = run_part(part, parts)
        except BaseException as error:
            results[part] = error

    with _launch:
        torch_threads = torch.get_num_threads()
        numba.set_num_threads(threads)
        if torch.get_num_threads() != torch_threads:  # Numba's start-up resets OpenMP's count.
            torch.set_num_threads(torch_threads)
        # `ctypes.cast` would make a reference cycle, which would keep the arguments alive.
        _call_on_threads(ctypes.c_void_p.from_buffer(callback).value, parts)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


@compiled
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and end of this part's range of `count` items."""
    return count * part // parts, count * (part + 1) // parts


@intrinsic
def _call(_: Any, address: Any, part: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.none(numba.intp, numba.int64), generate


@partial(compiled, parallel=True)
def _call_on_threads(address: int, parts: int) -> None:
    """The only kernel with `parallel=True`, which more than doubles a kernel's time to compile.

    Numba's OpenMP threads are torch's. A pool of Python threads would compete with them for the
    cores, since they spin for a while after each operation.
    """
    for part in numba.prange(parts):
        _call(address, part)
