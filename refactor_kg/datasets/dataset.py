"""What all benchmarks share: a folder of files, each downloaded and checked when it is missing."""

import io
import os
import tarfile
import urllib.parse
import zipfile
import zlib
from collections.abc import Callable, Collection
from http.client import HTTPException
from pathlib import Path, PurePosixPath

from refactor_kg.datasets.checksums import CHECKSUMS, checksum
from refactor_kg.datasets.download import download
from refactor_kg.datasets.published import published_graph
from refactor_kg.errors import InputError, UnknownNameError, warn
from refactor_kg.facts.names import quote
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.files import as_path, read_content, read_text
from refactor_kg.io.saving import write_atomically

SPLITS = ("train.txt", "valid.txt", "test.txt")

Convert = Callable[[bytes], bytes]

_PORTABLE_NAMES = {"aux.txt": "auxiliary.txt"}  # Windows reserves "aux", with any extension.
_BROKEN_TRANSFER = (OSError, HTTPException, EOFError, zlib.error)
_OTHER_CONTENT = (tarfile.TarError, zipfile.BadZipFile, ValueError, LookupError)


class Dataset:
    """The base of the benchmarks, which download any file that their folder lacks.

    Args:
        root: The folder that has, or will get, the files.

    Attributes:
        url: Where GitHub's raw files are. Set it on the class to download from a mirror.

    Example:
        >>> rk.datasets.Dataset.url
        'https://raw.githubusercontent.com'
    """

    url = "https://raw.githubusercontent.com"
    name = ""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = as_path(root)
        self._last_download = ("", b"")  # An archive holds several files.

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.name) if self.name else ''})"

    def _choose(self, name: object, known: Collection[str], kind: str = "name") -> str:
        for spelling in known:
            if spelling.casefold() == str(name).casefold():
                return spelling
        raise UnknownNameError(
            f"{type(self).__name__} has no {kind} {quote(name)}. Choose from {', '.join(known)}."
        )

    def _graph(
        self, file: str, address: str, convert: Convert | None = None, layout: str = "triples"
    ) -> KnowledgeGraph:
        path = self._file(file, address, convert, layout)
        return published_graph(read_text(path), path, layout)

    def _file(
        self, file: str, address: str, convert: Convert | None = None, layout: str | None = None
    ) -> Path:
        """The path of a file under `root`. If it is missing, it is made from `address`."""
        path, expected = self.root / file, CHECKSUMS.get(type(self).__name__, {}).get(file)
        if not path.is_file():
            path = path.with_name(_PORTABLE_NAMES.get(path.name, path.name))
        if not path.is_file():
            write_atomically(path, self._obtain(path, address, convert, expected, layout))
        elif expected and checksum(read_content(path)) != expected:
            warn(
                f"{path} differs from the published file, so results won't compare with others'. "
                "Delete it to download it again."
            )
        return path

    def _obtain(
        self,
        path: Path,
        address: str,
        convert: Convert | None,
        expected: str | None,
        layout: str | None,
    ) -> bytes:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            content = self._download(address, has_checksum=expected is not None)
            content = convert(content) if convert else _unpacked(content, address, path.name)
            if expected and checksum(content) != expected:
                raise ValueError("what arrived doesn't have the expected checksum")
            if layout and not expected:  # A mirror's own copy may end in the middle of a fact.
                published_graph(content.decode(), path, layout)
        except (*_BROKEN_TRANSFER, *_OTHER_CONTENT) as error:
            raise InputError(
                f"{path} is missing, and downloading {self._url(address)} failed ({error}). "
                "Try again, or put the file there yourself."
            ) from error
        return content

    def _download(self, address: str, has_checksum: bool) -> bytes:
        if self._last_download[0] != address:
            self._last_download = address, download(self._url(address), has_checksum)
        return self._last_download[1]

    def _url(self, address: str) -> str:
        return f"{self.url}/{urllib.parse.quote(address)}"


def _unpacked(content: bytes, address: str, name: str) -> bytes:
    """The content, or its member of this name if it is an archive. Nothing is extracted to disk."""
    if address.endswith(".tar.gz"):
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            file = tar.extractfile(_member(tar.getnames(), name))
            return file.read() if file else b""
    if address.endswith(".pracmln"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return archive.read(_member(archive.namelist(), name))
    return content


def _member(members: list[str], name: str) -> str:
    for member in members:
        if PurePosixPath(member).name == name:
            return member
    raise ValueError(f"the archive has no {name}")
