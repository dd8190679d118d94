"""From a path to its format, its bytes and its lines."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.names import quote

PARQUET = (".parquet", ".pq")
RDF = (".nt", ".ttl")
JSON_LINES = (".jsonl", ".ndjson", ".json")


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, not {quote(path)}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on "~$draft.csv")


def format_suffix(path: Path) -> str:
    """The extension that tells the format: ".tsv" for "Facts.TSV.gz"."""
    return Path(path.stem if is_gzipped(path) else path.name).suffix.lower()


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".gzip")


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The file's lines, with any line ending as a line feed and without a byte order mark."""
    content = _decode(read_content(path), path, encoding).encode()
    # Lines are read from UTF-8 bytes, because StringIO would hold four bytes per character.
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")


def read_content(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        # Parquet that is compressed inside is often named .parquet.gz too.
        is_packed = is_gzipped(path) and not content.startswith(b"PAR1")
        return gzip.decompress(content) if is_packed else content
    except (OSError, EOFError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: can't read the file: {cause}.") from None


def _decode(content: bytes, path: Path, encoding: str) -> str:
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        text = content[: error.start].decode(encoding, "replace")
        cause = f"these bytes aren't {encoding.upper()} text"
    except LookupError, TypeError, ValueError:
        raise InputError(f"Unknown text encoding {quote(encoding)}.") from None
    else:
        if "\0" not in text:
            return text
        text = text[: text.index("\0")]
        cause = f"a NUL character, so the file is damaged or isn't {encoding.upper()} text"
    line = 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
    raise InputError(
        f"{path}, line {line}: {cause}. Save the file as UTF-8, "
        'or pass its encoding, such as encoding="cp1252" or encoding="utf-16".',
        Remedy.ENCODING,
    )
