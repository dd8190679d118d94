"""Writing a file so that a failure or a kill leaves the old one whole."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from refactor_kg.errors import InputError

_DRAFT_NAME = ".refactor_kg-{}.tmp"


def check_writable(path: Path) -> None:
    """Fail now, and not after the work whose result is to go there."""
    with _draft_beside(path) as draft:
        draft.touch()


def write_atomically(path: Path, content: bytes) -> None:
    """It replaces whatever is there. For a name that a user chose, see `outputs`."""
    target = path.resolve()
    with _draft_beside(path) as draft:
        _remove_abandoned_drafts(draft.parent)
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    """A new name in the same folder. Close that file within the block: Windows removes no other."""
    target = path.resolve()
    draft = target.parent / _DRAFT_NAME.format(uuid.uuid4().hex)
    try:
        if target.exists() and not target.is_file():
            raise _unwritable(path, "it is a folder or a device, not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise _unwritable(path, "it is read-only")
        with _claimed(draft):
            yield draft
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


@contextmanager
def _claimed(draft: Path) -> Iterator[None]:
    """Hold a lock for as long as the draft exists. The system frees it if this process dies."""
    try:
        with _lock_of(draft).open("xb") as lock:
            with suppress(OSError):  # On a file system without locks, drafts are never swept.
                _hold(lock)
            yield
    finally:
        _remove(draft)


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(_DRAFT_NAME.format("[0-9a-f]" * 32)):
        with suppress(OSError):  # Its writer is alive, or it isn't ours to remove.
            with _lock_of(draft).open("r+b") as lock:
                _hold(lock)
            _lock_of(draft).unlink()
            draft.unlink()


def _remove(draft: Path) -> None:
    for path in (draft, _lock_of(draft)):
        with suppress(OSError):
            path.unlink()


def _lock_of(draft: Path) -> Path:
    return draft.with_suffix(".lock")


def _hold(lock: BinaryIO) -> None:
    """Windows needs no call: it refuses to remove a lock file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"Can't write {path}: {cause}.")
