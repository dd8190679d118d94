"""Refusing a command's outputs before any work."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from refactor_kg.errors import InputError, Remedy

if TYPE_CHECKING:
    from refactor_kg.io.outputs import OutputKind


def check_output(
    path: Path | None, kind: OutputKind, inputs: Iterable[Path | None], overwrite: bool
) -> None:
    if path:
        check_is_no_input(path, inputs)
        kind.check(path, overwrite)


def check_is_no_input(path: Path, inputs: Iterable[Path | None]) -> None:
    """Even `--overwrite` doesn't allow that."""
    existing = (other for other in inputs if other and other.exists())
    if path.exists() and any(map(path.samefile, existing)):
        raise InputError(f"{path} is an input too, and would be lost. Choose another output.")


def check_keeps_source(path: Path | None, source: Path, overwrite: bool) -> None:
    """A model is changed in place only on request."""
    if path and not overwrite and path.exists() and source.exists() and path.samefile(source):
        raise InputError(
            f"{path} is an input too, and would be lost. Choose another output, or pass "
            "overwrite=True.",
            Remedy.OVERWRITE,
        )


def check_distinct(*outputs: Path | None) -> None:
    files = [path.resolve() for path in outputs if path]
    if len(set(files)) < len(files):
        raise InputError("Give each output its own file.")
