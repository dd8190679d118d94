"""Writing a file so that a failure or a kill leaves the old one whole."""

import os
import shutil
import uuid
from pathlib import Path

from refactor_kg.errors import InputError


def check_writable(path: Path) -> None:
    """Fail now, and not after the work whose result is to go there."""
    _write_beside(path, b"").unlink()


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
