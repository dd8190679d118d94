"""Which file an output may replace: one of its own kind, as this library wrote it."""

import hashlib
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from refactor_kg.errors import InputError, RefactorKGError, Remedy
from refactor_kg.io.saving import check_writable, write_atomically

_BLANK_DIGEST = b"0" * 64


@dataclass(frozen=True)
class OutputKind:
    """`recognise` tells whether a file is one, and is None for a format that can't show that.

    `option` is how a message tells Python's users to overwrite one.
    """

    name: str
    recognise: Callable[[Path], bool] | None = None
    option: str = "overwrite=True"

    def check(self, path: Path, overwrite: bool) -> None:
        """Before the work whose result is to go there."""
        check_writable(path)
        if overwrite or not path.exists() or not path.stat().st_size or self.is_at(path):
            return
        found = f"isn't {self.name} as refactor_kg wrote it" if self.recognise else "exists"
        raise InputError(
            f"{path} {found}, and would be lost. Choose another name, or pass {self.option}.",
            Remedy.OVERWRITE,
        )

    def write(self, path: Path, content: bytes, overwrite: bool) -> None:
        self.check(path, overwrite)
        write_atomically(path, content)

    def is_at(self, path: Path) -> bool:
        try:
            return self.recognise is not None and self.recognise(path)
        except OSError, RefactorKGError:
            return False


@dataclass(frozen=True)
class Seal:
    """A mark that names a file's kind and holds a digest of all of it, so that any edit shows."""

    kind: str

    @property
    def blank(self) -> bytes:
        """For a format to put near its end, wherever it has room for a remark."""
        return self._label + _BLANK_DIGEST

    def filled_in(self, content: bytes) -> bytes:
        before, _, after = content.rpartition(self.blank)
        return b"".join([before, self._label, _digest(content), after])

    def is_intact(self, content: bytes | mmap.mmap) -> bool:
        if (found := content.rfind(self._label)) < 0:
            return False
        start, stop = found + len(self._label), found + len(self.blank)
        return content[start:stop] == _digest(content[:start] + _BLANK_DIGEST + content[stop:])

    @property
    def _label(self) -> bytes:
        return f"Written by refactor_kg as {self.kind}, sha256 ".encode()


@dataclass(frozen=True)
class SealedText:
    """A format whose last line can be a comment."""

    seal: Seal
    comment: bytes

    @property
    def kind(self) -> OutputKind:
        return OutputKind(self.seal.kind, self._is_intact)

    def write(self, path: Path, text: str, overwrite: bool) -> None:
        content = text.encode() + self.comment % self.seal.blank
        self.kind.write(path, self.seal.filled_in(content), overwrite)

    def _is_intact(self, path: Path) -> bool:
        # Mapped, because a mistyped name may be that of a file larger than memory.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
            return self.seal.is_intact(view)


PAGE = SealedText(Seal("a page"), b"\n<!-- %s -->\n")
NETWORK = SealedText(Seal("a network"), b"\n// %s\n")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
