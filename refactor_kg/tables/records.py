"""Tables from JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

import pandas as pd

from refactor_kg.errors import InputError
from refactor_kg.facts.names import clean, quote
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.frames import cell_text, frame_table
from refactor_kg.tables.grid import tables_in_grid
from refactor_kg.tables.labels_and_types import NODES
from refactor_kg.tables.schema import Options, Schema
from refactor_kg.tables.table import Table, located
from refactor_kg.tables.words import columns_of, folded

type _Numbered = tuple[int, Any]

_SPACE = re.compile(r"\s*")


def tables_in_json(text: str, source: str, schema: Schema, options: Options) -> list[Table]:
    """A table for each run of arrays, or of objects whose keys make the same form."""
    records, place = list(_values(text, source)), f"{source}, line"
    nodes = None
    if len(records) == 1 and (listed := _records_in(records[0][1], schema)) is not None:
        nodes = _nodes_in(records[0][1], source, options)
        records, place = list(enumerate(listed, 1)), f"{source}, record"
    tables, shapes = [], _shapes(records, place, schema)
    for shape, group in groupby(zip(shapes, records, strict=True), lambda pair: pair[0]):
        run = [record for _, record in group]
        if shape is None:
            rows = Rows.collect(((n, _array_cells(row, f"{place} {n}")) for n, row in run), place)
            tables += tables_in_grid(rows, schema, options)
        else:
            tables.append(frame_table(_frame(run), schema, options, place))
    return [replace(table, nodes=nodes) for table in tables]


def _nodes_in(document: Any, source: str, options: Options) -> Table | None:
    """Cytoscape's edges have only their nodes' numbers. The names are in a list beside them."""
    graph = document.get("elements", document) if isinstance(document, dict) else None
    nodes = graph.get("nodes") if isinstance(graph, dict) else None
    if not isinstance(nodes, list) or not all(isinstance(node, dict) for node in nodes):
        return None
    table = frame_table(_frame(list(enumerate(nodes, 1))), NODES, options, f"{source}, node")
    return table if table.form and "id" in table.header else None


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise InputError(f"a key is repeated among {quote([key for key, _ in pairs])}.")
    return record


# Numbers keep their text: 1.50 and 1.5 are two names.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_distinct_keys)


def _values(text: str, source: str) -> Iterator[_Numbered]:
    """Each value at the top level, with the line that it starts on."""
    line, start, end = 1, 0, 0
    while (following := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"invalid JSON ({error.msg}, at line {error.lineno}, column {error.colno})."
            raise InputError(f"{source}, line {line}: {cause}") from None
        except (InputError, RecursionError) as error:
            cause = str(error) if isinstance(error, InputError) else "it is nested too deeply."
            raise InputError(f"{source}, line {line}: {cause}") from None
        yield line, value


def _records_in(document: Any, schema: Schema, depth: int = 2) -> list[Any] | None:
    """An array of records, or the only one in an object whose records have the wanted keys."""
    if isinstance(document, list):
        return document if all(isinstance(row, dict | list) for row in document) else None
    if not isinstance(document, dict) or not depth or schema.is_header(list(document), []):
        return None
    found = list(filter(None, (_records_in(v, schema, depth - 1) for v in document.values())))
    if len(found) > 1:
        found = [rows for rows in found if schema.is_header(list(map(str, _flat(rows[0]))), [])]
    return found[0] if len(found) == 1 else None


def _shapes(records: Sequence[_Numbered], place: str, schema: Schema) -> list[Any]:
    """None for an array. An object that lacks a key takes its neighbours' shape."""

    @cache
    def wanted(keys: tuple[str, ...]) -> frozenset[str]:
        form = () if schema.names else schema.form_of(keys) or ()
        found = (keys[columns_of(field, keys)[0][1]] for field in form if field != "relation")
        return frozenset(map(folded, found)) | ({"entities"} & set(keys))

    objects = (wanted(tuple(record)) for _, record in records if isinstance(record, dict))
    shape, shapes = next(filter(None, objects), frozenset[str]()), []
    for number, record in records:
        if isinstance(record, dict):
            shape = wanted(tuple(record)) or shape
        elif not isinstance(record, list):
            raise InputError(
                f"{place} {number}: expected an object or an array, not {quote(record)}."
            )
        shapes.append(shape if isinstance(record, dict) else None)
    return shapes


def _frame(run: Sequence[_Numbered]) -> pd.DataFrame:
    spellings: dict[str, str] = {}
    spelled = cache(lambda key: spellings.setdefault(folded(key), key))
    rows = []
    for _, record in run:
        rows.append({spelled(key): _cell(value) for key, value in _flat(record).items()})
    return pd.DataFrame(rows, index=[number for number, _ in run], dtype=object)


def _flat(record: Any) -> Any:
    """With the fields that Neo4j keeps under `properties`, and Cytoscape under `data`."""
    nested = record.get("properties", record.get("data")) if isinstance(record, dict) else None
    return {**nested, **record} if isinstance(nested, dict) else record


def _cell(value: Any) -> Any:
    if isinstance(value, dict):  # A term of SPARQL's results, or a node of Neo4j's.
        return value.get("value", value.get("id", value))
    if isinstance(value, list):
        return [json.dumps(item) if isinstance(item, bool) else item for item in value]
    return json.dumps(value) if isinstance(value, bool) else value


def _array_cells(values: Sequence[Any], where: str) -> list[str]:
    with located(where):
        return [clean(cell_text(_cell(value))) for value in values]
