"""What users pass to a Markov logic network, checked."""

import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral

from torch_geometric.data import Data, HeteroData

from refactor_kg.errors import InputError
from refactor_kg.facts import FactLike
from refactor_kg.facts.names import as_names, quote
from refactor_kg.io.files import JSON, PARQUET, RDF, SPREADSHEETS, as_path, plain_text
from refactor_kg.io.sources import InputFile
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.syntax.db_text import parse_evidence
from refactor_kg.logic.syntax.evidence import Evidence, graph_evidence
from refactor_kg.logic.syntax.program import Program
from refactor_kg.tasks.inputs import GraphLike, as_graph

type Database = GraphLike
type Query = str | Iterable[str]

_TABLES = (".tsv", ".csv", ".sif", *JSON, *PARQUET, *RDF, *SPREADSHEETS)  # Others are `.db` files.
_MARKED = re.compile(r"\s*(?:[!?]|(?:0?\.\d+|[01](?:\.0*)?)\s)")


def as_evidence(database: Database, program: Program, encoding: str) -> Evidence:
    """From a `.db` file, or from anything that is a graph: a table's path, or facts."""
    if isinstance(database, GroundNetwork):
        raise InputError("Expected evidence, not a ground network. Pass what it was ground from.")
    if isinstance(database, str | os.PathLike):
        path = as_path(database)
        # Only unpacking shows what a compressed file holds.
        if (
            path.suffix.lower() not in _TABLES
            and (file := InputFile.at(path)).suffix not in _TABLES
        ):
            return parse_evidence(plain_text(file.content, path, encoding), str(path), program)
    elif isinstance(database, Iterable) and not _is_whole(database):
        database = _true_facts(database)
        if not database:
            return Evidence("The evidence")
    return graph_evidence(as_graph(database, encoding=encoding), program)


def _true_facts(facts: Iterable[FactLike]) -> list[FactLike]:
    """Refuses what would otherwise pass for true facts, or for those of an odd relation."""
    advice = "False, unknown and soft evidence goes in a .db file."
    if isinstance(facts, Mapping):
        raise InputError(f"Evidence is a list of true facts, not a mapping. {advice}")
    items = list(facts)
    for item in items:
        if isinstance(item, str) and _MARKED.match(item):
            raise InputError(f"A list holds only true facts, not {quote(item)}. {advice}")
        if isinstance(item, os.PathLike) or (isinstance(item, str) and item.endswith(".db")):
            raise InputError(
                f"Expected a fact, not the file {quote(str(item))}. Only fit takes several "
                "databases; to infer from several files, join them into one."
            )
    return items


def _is_whole(value: object) -> bool:
    """A graph, a path or a DataFrame. It may be iterable, but not over facts."""
    return isinstance(value, Data | HeteroData | str | os.PathLike) or hasattr(value, "columns")


def as_databases(value: Database | Iterable[Database]) -> list[Database]:
    if _is_whole(value):
        return [value]  # type: ignore[list-item]
    if not isinstance(value, Iterable) or not (items := list(value)):
        raise InputError(f"Expected a database or a list of databases, not {quote(value)}.")
    if any(_is_database(item) for item in items):
        return items  # type: ignore[return-value]
    return [value if isinstance(value, Mapping) else items]  # type: ignore[list-item]


def _is_database(item: object) -> bool:
    if isinstance(item, str):
        return not item.rstrip().endswith(")")
    return isinstance(item, list) or _is_whole(item)


def as_query(query: Query, program: Program) -> list[str]:
    """Predicates' names, as a list or as Alchemy's `Smokes,Cancer`."""
    names = []
    for text in as_names([query] if isinstance(query, str) else query):
        names += [text] if text in program.predicates else as_names(text.split(","))
    if not names:
        raise InputError("query must name at least one predicate.")
    for name in names:
        if name not in program.predicates and "(" in name:
            raise InputError(f"query takes predicates' names, not atoms such as {quote(name)}.")
        program.predicate(name)
    return list(dict.fromkeys(names))


def as_open_query(query: Query, program: Program) -> list[str]:
    """The predicates to infer, whose unstated atoms are unknown."""
    names = as_query(query, program)
    for name in names:
        if program.predicates[name].closed:
            raise InputError(
                f"{quote(name)} is declared with *, so its unstated atoms are false. Name other "
                "predicates in query, or remove the *."
            )
    return names


def check_sampling(seed: int, sweeps: int | None) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {quote(seed)}.")
    if sweeps is not None and not (isinstance(sweeps, Integral) and 1 <= sweeps <= 10**8):
        raise InputError(f"sweeps must be a whole number from 1 to 10**8, not {quote(sweeps)}.")
