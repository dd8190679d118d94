"""What users pass by name, as graphs and id tensors."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch_geometric.data import Data, HeteroData

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts import Fact, FactLike, as_fact
from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries, offsets
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.io.reading import read_facts

type GraphLike = KnowledgeGraph | os.PathLike[str] | str | Iterable[FactLike]


def as_graph(
    value: GraphLike,
    known: KnowledgeGraph | None = None,
    truth: bool | None = True,
    encoding: str = "utf-8",
) -> KnowledgeGraph:
    """From a graph, a file's path, a DataFrame or facts. The result is on the CPU.

    `truth` and `encoding` are as in `read_facts`.
    """
    if isinstance(value, KnowledgeGraph):
        x = None if value.x is None else value.x.detach()
        table = value.table.to("cpu")
        return KnowledgeGraph.from_ids(table, value.entities, value.relations, value.arity, x)
    if isinstance(value, Data | HeteroData):
        raise InputError(
            "Expected a KnowledgeGraph, not a plain PyG graph. Convert it with "
            "rk.KnowledgeGraph.from_pyg(data)."
        )
    if isinstance(value, os.PathLike | str):
        with options_going_to("rk.read_facts"):
            return read_facts(value, known=known, truth=truth, encoding=encoding)
    if hasattr(value, "columns"):
        with options_going_to("rk.KnowledgeGraph.from_pandas"):
            return KnowledgeGraph.from_pandas(value, truth=truth)  # type: ignore[arg-type]
    return KnowledgeGraph.from_facts(as_facts(value) if is_one_fact(value) else value)


@contextmanager
def options_going_to(reader: str, *own: Remedy) -> Iterator[None]:
    """Say where the options that an error suggests belong, unless they are the caller's `own`."""
    try:
        yield
    except InputError as error:
        if set(error.remedies) <= set(own):
            raise
        raise InputError(f"{error} Options go to {reader}.", *error.remedies) from None


def as_graphs(
    value: GraphLike | Iterable[GraphLike], known: KnowledgeGraph | None = None
) -> list[KnowledgeGraph]:
    """From anything that `as_graph` takes, or from several graphs or paths."""
    if isinstance(value, KnowledgeGraph | os.PathLike | str) or hasattr(value, "columns"):
        return [as_graph(value, known)]  # type: ignore[arg-type]
    items = [value] if is_one_fact(value) else list(value)
    if all(isinstance(item, KnowledgeGraph | os.PathLike) for item in items):
        return [as_graph(item, known) for item in items]  # type: ignore[arg-type]
    return [as_graph(items)]  # type: ignore[arg-type]


def is_path(value: object) -> bool:
    """Where one fact's text is taken too."""
    if isinstance(value, str):
        return "(" not in value or os.path.isfile(value)  # noqa: PTH113  (Path raises on long text)
    return isinstance(value, os.PathLike)


def is_one_fact(value: object) -> bool:
    if isinstance(value, tuple) and len(value) == 3:  # Three queries would have no bare None.
        return None in value or all(isinstance(part, str) and "(" not in part for part in value)
    if isinstance(value, tuple) and None in value:  # Meant as one wide query; `as_fact` says how.
        return True
    return isinstance(value, Fact | str) or not isinstance(value, Iterable)


def as_facts(value: FactLike | Iterable[FactLike]) -> list[Fact]:
    return [as_fact(item) for item in ([value] if is_one_fact(value) else value)]  # type: ignore[arg-type, union-attr]


def encode_queries(graph: KnowledgeGraph, queries: list[Fact]) -> Queries:
    arities = graph.arity.tolist()
    width = max((len(query.entities) for query in queries), default=1)
    relations, rows, positions = [], [], []
    for query in queries:
        relations.append(graph.relations.index(query.relation))
        if len(query.entities) != (arity := arities[relations[-1]]):
            hint = " A name with a comma needs double quotes." * (len(query.entities) > arity)
            raise InputError(
                f"{query}: {quote(query.relation)} has {arity} entities per fact.{hint}"
            )
        if query.entities.count(None) != 1:
            raise InputError(
                f"{query}: a query needs exactly one open slot: ? in text, None in a tuple."
            )
        row = [NO_ENTITY if name is None else graph.entities.index(name) for name in query.entities]
        rows.append(row + [NO_ENTITY] * (width - arity))
        positions.append(query.entities.index(None))
    ids = (torch.tensor(values, dtype=torch.long) for values in (relations, rows, positions))
    return Queries(next(ids), next(ids).view(-1, width), next(ids))


def table_of(graph: KnowledgeGraph, facts: list[Fact]) -> FactTable:
    """For facts that the library itself has named, which need no cleaning and no warning."""
    arity = torch.tensor([len(fact.entities) for fact in facts], dtype=torch.long)
    member = graph.entities.ids(str(name) for fact in facts for name in fact.entities)
    return FactTable(graph.relations.ids(fact.relation for fact in facts), offsets(arity), member)


def answered(query: Fact, entity: str) -> Fact:
    return Fact(query.relation, *(entity if name is None else name for name in query.entities))
