"""Numba's cache of compiled kernels, made safe for upgrades and for read-only installations."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching


def cached_kernel(function: Callable[..., Any], options: dict[str, Any], arguments: Any) -> Any:
    """`numba.njit` with these options, for calls like the one that has these arguments."""
    # Numba tells kernels apart by name, and notices changes only to a kernel's own file.
    inputs = repr([options, *_fields(arguments), *_compiled_in(function, set())])
    named = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    named.__qualname__ += "_" + hashlib.sha256(inputs.encode()).hexdigest()[:12]
    kernel = numba.njit(**options)(named)
    try:
        kernel.enable_caching()
    except RuntimeError:  # No folder is writable.
        kernel._cache = _ReadOnlyCache(named)
    return kernel


def _fields(value: Any) -> Iterator[tuple[str, ...]]:
    """Of the named tuples in `value`. A kernel reads them by position."""
    if hasattr(value, "_fields"):
        yield value._fields
    for item in value if isinstance(value, tuple) else ():
        yield from _fields(item)


def _compiled_in(value: Any, seen: set[FunctionType]) -> Iterator[Any]:
    """The constants that compiling `value` would freeze, and the sources of its functions."""
    value = getattr(value, "__wrapped__", value)  # A kernel's or an intrinsic's own function.
    if isinstance(value, np.ndarray):
        yield value.dtype, value.tolist()
    elif isinstance(value, tuple):
        for item in value:
            yield from _compiled_in(item, seen)
    elif isinstance(value, int | float | str | np.generic):
        yield value
    elif _is_ours(value) and isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        yield _checksum(value.__code__.co_filename)
        names = list(_names(value.__code__))
        used = [value.__globals__.get(name) for name in names]
        modules = [vars(each) for each in used if isinstance(each, ModuleType) and _is_ours(each)]
        used += [module.get(name) for module in modules for name in names]
        yield from _compiled_in((*used, value.__defaults__), seen)
    yield from _fields(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_ours(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).startswith("refactor_kg.")


@cache
def _checksum(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyCache(caching.FunctionCache):
    """Reads what was compiled beside the package while it was writable, as in a container image."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = (_ReadOnlyLocator,)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        _warn_once()


@cache
def _warn_once() -> None:
    warnings.warn(
        "Neither refactor_kg's folder nor your cache folder is writable, so kernels are compiled "
        "on every run. To keep them, set NUMBA_CACHE_DIR to a folder of your own.",
        stacklevel=1,
    )
