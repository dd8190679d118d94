"""Numba's cache of compiled kernels, made safe for upgrades and for read-only installations."""

import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from refactor_kg\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def cached_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit` with these options, cached on disk if there is a folder to write to."""
    # Numba tells kernels apart by name, and notices changes only to a kernel's own file. Yet the
    # options, and the functions and constants of other files, are compiled into it too.
    code = function.__code__
    version = zlib.crc32(repr(options).encode(), _imports_checksum(code.co_filename))
    named = FunctionType(
        code, function.__globals__, argdefs=function.__defaults__, closure=function.__closure__
    )
    named.__qualname__ += f"_{version:08x}"
    try:
        return numba.njit(cache=True, **options)(named)
    except RuntimeError:  # If the cache isn't the cause, this raises it again.
        uncached = numba.njit(**options)(named)
    _warn_once()
    return uncached


@cache
def _warn_once() -> None:
    warnings.warn(
        "Neither refactor_kg's folder nor your cache folder is writable, so kernels are compiled "
        "on every run. To keep them, set NUMBA_CACHE_DIR to a folder of your own.",
        stacklevel=1,
    )


@cache
def _imports_checksum(file: str) -> int:
    """Of the package's modules that `file` imports, directly or not. Re-exports are skipped."""
    found: set[Path] = set()
    pending = {Path(file)}
    while pending := {module for path in pending for module in _imported_by(path)} - found:
        found |= pending
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(found)))


def _imported_by(path: Path) -> Iterator[Path]:
    for module, names in _IMPORT.findall(path.read_bytes() if path.is_file() else b""):
        stem = _ROOT.joinpath(*module.decode().split("."))
        members = (stem / f"{name}.py" for name in re.findall(r"\w+", names.decode()))
        yield from filter(Path.is_file, members if stem.is_dir() else [stem.with_suffix(".py")])
