"""Reading a graph from files."""

from __future__ import annotations

import gzip
import io
import os
import warnings
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from refactor_kg.data.delimited import read_delimited
from refactor_kg.data.graph import KnowledgeGraph
from refactor_kg.data.header import Layout
from refactor_kg.data.json_lines import read_json_lines
from refactor_kg.data.names import quote
from refactor_kg.data.numbering import number_facts
from refactor_kg.data.rows import Rows
from refactor_kg.errors import InputError

PARQUET = (".parquet", ".pq")
RDF = (".nt", ".ttl")
JSON_LINES = (".jsonl", ".ndjson", ".json")
_MANY_RELATIONS = 12
_UNSUPPORTED = {
    "a spreadsheet. Save the sheet as CSV UTF-8": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "this form of RDF. Convert it to Turtle": (".nq", ".n3", ".trig", ".rdf", ".owl", ".jsonld"),
    "an archive. Unpack it first": (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
}


def read_facts(
    *paths: str | os.PathLike[str],
    layout: str = "triples",
    columns: Sequence[str] | Sequence[int] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
    literals: bool = True,
    shared_blank_nodes: bool = False,
) -> KnowledgeGraph:
    """One graph from TSV, CSV, JSON Lines, Parquet, N-Triples or Turtle files, also gzipped.

    Args:
        layout: "triples" for rows of head, relation and tail, or "nary" for rows of a relation
            and then any number of entities.
        columns: The columns to read, in the layout's order, by name or by position from 0.
        sep: The character between cells. By default it is found from the first rows.
        encoding: The files' text encoding.
        quoted: False if double quotes are always part of the names; True to trust them even
            where a quoted cell seems to swallow whole rows.
        literals: False to leave out the RDF triples whose object is a literal.
        shared_blank_nodes: True if a blank node's label means the same in every RDF file.
    """
    if not paths:
        raise InputError("read_facts needs at least one file.")
    check_separator(sep)
    reader = _Reader(
        Layout.of(layout, columns), sep, encoding, quoted, literals, shared_blank_nodes
    )
    sources = [reader.read(as_path(path)) for path in paths]
    graph = KnowledgeGraph.from_ids(*number_facts(sources))
    if layout == "triples" and columns is None and _has_relations_for_heads(graph):
        warnings.warn(
            f"These facts have {len(graph.relations):,} relations and far fewer heads. If each row "
            'starts with its relation, pass layout="nary".',
            stacklevel=2,
        )
    return graph


def _has_relations_for_heads(graph: KnowledgeGraph) -> bool:
    if len(graph.relations) < max(_MANY_RELATIONS, graph.num_facts / 20):
        return False
    return 4 * len(graph.table.member[graph.table.ptr[:-1]].unique()) <= len(graph.relations)


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, not {quote(path)}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on "~$draft.csv")


def check_separator(sep: str | None) -> None:
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise InputError(f"sep must be one character, such as '\\t' or ',', not {quote(sep)}.")


def readable_suffix(path: Path) -> str:
    suffix = format_suffix(path)
    for advice, suffixes in _UNSUPPORTED.items():
        if suffix in suffixes:
            raise InputError(f"{path}: can't read {advice}.")
    return suffix


def format_suffix(path: Path) -> str:
    """The extension that tells the format: ".tsv" for "Facts.TSV.gz"."""
    return Path(path.stem if is_gzipped(path) else path.name).suffix.lower()


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".gzip")


@dataclass(frozen=True)
class _Reader:
    layout: Layout
    sep: str | None
    encoding: str
    quoted: bool | None
    literals: bool
    shared_blank_nodes: bool

    def read(self, path: Path) -> Rows:
        suffix = readable_suffix(path)
        facts = self._rows(path, suffix)
        if not len(facts) and suffix in (*PARQUET, *RDF):
            raise InputError(f"{path}: the file has no facts.")
        if not len(facts):
            raise InputError(
                f"{path}, line 1: the file is empty, or has no facts below its header."
            )
        return facts

    def _rows(self, path: Path, suffix: str) -> Rows:
        if suffix in PARQUET:
            from refactor_kg.data.parquet import read_parquet

            return read_parquet(read_content(path), str(path), self.layout)
        lines, place = read_lines(path, self.encoding), f"{path}, line"
        if suffix in RDF:
            from refactor_kg.data.rdf import read_rdf

            text = "".join(lines)
            return read_rdf(text, str(path), suffix, self.literals, self.shared_blank_nodes)
        if suffix in JSON_LINES:
            return read_json_lines(lines, place, self.layout)
        return read_delimited(lines, place, self.layout, self.sep, self.quoted)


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
