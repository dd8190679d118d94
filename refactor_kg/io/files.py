"""From a path to its format, its bytes and its text."""

import codecs
import io
import lzma
import os
import zipfile
import zlib
from importlib import import_module
from pathlib import Path

import webencodings

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import quote

PARQUET = (".parquet", ".pq")
RDF = (".nt", ".ttl", ".nq", ".trig")
JSON = (".jsonl", ".ndjson", ".json", ".cyjs")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_DECOMPRESSORS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError)
_DAMAGED = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, not {quote(path)}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on "~$draft.csv")


def format_suffix(path: Path) -> str:
    """The extension that tells an output's format: ".tsv" for "Facts.TSV.gz"."""
    return Path(path.stem if is_gzipped(path) else path.name).suffix.lower()


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".gzip")


def read_content(path: Path) -> bytes:
    return unpacked(path)[1]


def unpacked(path: Path) -> tuple[str, bytes]:
    """The extension that tells the format, and the content, both from inside any compression."""
    suffix = path.suffix.lower()
    try:
        content = path.read_bytes()
        if suffix == ".zip":
            return _only_member(content)
        if suffix not in _DECOMPRESSORS:
            return suffix, content
        # Parquet that is compressed inside is often named .parquet.gz too.
        if not content.startswith(b"PAR1"):
            content = import_module(_DECOMPRESSORS[suffix]).decompress(content)
        return Path(path.stem).suffix.lower(), content
    except (*_UNREADABLE, *_DAMAGED) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: can't read the file: {cause}.") from None


def read_text(path: Path, encoding: str = "utf-8") -> str:
    return plain_text(read_content(path), path, encoding)


def plain_text(content: bytes, path: Path, encoding: str) -> str:
    """With any line ending as a line feed."""
    text = decoded(content, path, encoding)
    if "\0" in text:
        cause = f"a NUL character, so the file is damaged or isn't {encoding.upper()} text"
        raise _not_text(path, text[: text.index("\0")], cause)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decoded(content: bytes, path: Path, encoding: str) -> str:
    """A byte order mark overrules the encoding."""
    try:
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
        return webencodings.decode(content, codec, "strict")[0]
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        raise _not_text(path, before, f"these bytes aren't {encoding.upper()} text") from None
    except LookupError, TypeError, ValueError:
        raise InputError(f"Unknown text encoding {quote(encoding)}.") from None


def _not_text(path: Path, before: str, cause: str) -> InputError:
    line = 1 + before.count("\n") + before.count("\r") - before.count("\r\n")
    return InputError(
        f"{path}, line {line}: {cause}. Save the file as UTF-8, "
        'or pass its encoding, such as encoding="cp1252" or encoding="utf-16".',
        Remedy.ENCODING,
    )


def _only_member(content: bytes) -> tuple[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    files = (name for name in archive.namelist() if not name.endswith("/"))
    names = [name for name in files if not Path(name).name.startswith(".")]  # As macOS adds.
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files. Unpack it, and pass those wanted")
    return Path(names[0]).suffix.lower(), archive.read(names[0])
