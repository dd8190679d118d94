"""Reading a graph from files."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from refactor_kg.data.delimited import read_delimited
from refactor_kg.data.graph import KnowledgeGraph
from refactor_kg.data.header import Layout
from refactor_kg.data.json_lines import read_json_lines
from refactor_kg.data.names import quote
from refactor_kg.data.numbering import number_facts
from refactor_kg.data.rows import Rows
from refactor_kg.errors import InputError

JSON_LINES = (".jsonl", ".ndjson", ".json")
_UNSUPPORTED = {
    "a spreadsheet. Save the sheet as CSV UTF-8": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "Parquet. Use KnowledgeGraph.from_pandas(pandas.read_parquet(path))": (".parquet", ".pq"),
    "RDF. Convert it to TSV": (".nt", ".nq", ".ttl", ".n3", ".trig", ".rdf", ".owl", ".jsonld"),
    "an archive. Unpack it first": (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
}


def read_facts(
    *paths: str | os.PathLike[str],
    layout: str = "triples",
    columns: Sequence[str] | Sequence[int] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
) -> KnowledgeGraph:
    """One graph from the facts of TSV, CSV or JSON Lines files, which may be gzipped.

    Args:
        layout: "triples" for rows of head, relation and tail, or "nary" for rows of a relation
            and then any number of entities.
        columns: The columns to read, in the layout's order, by name or by position from 0.
        sep: The character between cells. By default it is found from the first rows.
        encoding: The files' text encoding.
        quoted: False if double quotes are always part of the names; True to trust them even
            where a quoted cell seems to swallow whole rows.
    """
    if not paths:
        raise InputError("read_facts needs at least one file.")
    check_separator(sep)
    options = Layout.of(layout, columns)
    sources = [_read_file(as_path(path), options, sep, encoding, quoted) for path in paths]
    return KnowledgeGraph.from_ids(*number_facts(sources))


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, not {quote(path)}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on "~$draft.csv")


def check_separator(sep: str | None) -> None:
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise InputError(f"sep must be one character, such as '\\t' or ',', not {quote(sep)}.")


def text_suffix(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for advice, suffixes in _UNSUPPORTED.items():
        if suffix in suffixes:
            raise InputError(f"{path}: can't read {advice}.")
    return suffix


def _read_file(
    path: Path, layout: Layout, sep: str | None, encoding: str, quoted: bool | None
) -> Rows:
    suffix = text_suffix(path)
    lines, place = read_lines(path, encoding), f"{path}, line"
    if suffix in JSON_LINES:
        facts = read_json_lines(lines, place, layout)
    else:
        facts = read_delimited(lines, place, layout, sep, quoted)
    if not len(facts):
        raise InputError(f"{place} 1: the file is empty, or has no facts below its header.")
    return facts


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The file's lines, with any line ending as a line feed and without a byte order mark."""
    content = _decode(_content(path), path, encoding).encode()
    # Lines are read from UTF-8 bytes, because StringIO would hold four bytes per character.
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")


def _content(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    except (OSError, EOFError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: can't read the file: {cause}.") from None


def _decode(content: bytes, path: Path, encoding: str) -> str:
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        text = content[: error.start].decode(encoding, "replace")
        cause = f"these bytes aren't {encoding.upper()} text"
    except (LookupError, TypeError, ValueError):
        raise InputError(f"Unknown text encoding {quote(encoding)}.") from None
    else:
        if "\0" not in text:
            return text
        text = text[: text.index("\0")]
        cause = f"a NUL character, so the file is damaged or isn't {encoding.upper()} text"
    line = 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
    raise InputError(
        f"{path}, line {line}: {cause}. Save the file as UTF-8, "
        'or pass its encoding, such as encoding="cp1252" or encoding="utf-16".'
    )
