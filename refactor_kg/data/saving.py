"""Writing a file so that a failure or a kill leaves the old one whole."""

import os
import shutil
import uuid
from pathlib import Path

from refactor_kg.data.files import JSON_LINES, PARQUET, RDF
from refactor_kg.errors import InputError

_DATA_FILES = (".tsv", ".csv", ".txt", ".gz", ".db", *JSON_LINES, *PARQUET, *RDF)


def check_writable(path: Path) -> None:
    """Fail now, and not after the work whose result is to go there."""
    _write_beside(path, b"").unlink()


def check_is_no_data(path: Path) -> None:
    """Before a model or a page replaces it."""
    if path.suffix.lower() in _DATA_FILES and path.exists():
        raise InputError(
            f"{path} looks like a file of facts, and would be lost. Choose another name."
        )


def write_atomically(path: Path, content: bytes) -> None:
    temporary, target = _write_beside(path, content), path.resolve()
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    finally:
        temporary.unlink(missing_ok=True)


def _write_beside(path: Path, content: bytes) -> Path:
    target = path.resolve()
    temporary = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise _unwritable(path, "it is a folder or a device, not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise _unwritable(path, "it is read-only")
        with temporary.open("xb") as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            except BaseException:
                temporary.unlink()
                raise
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    return temporary


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"Can't write {path}: {cause}.")
