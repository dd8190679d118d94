"""Facts from JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact import fact_names
from refactor_kg.facts.names import clean, quote
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.tables.header import NAME_THE_COLUMNS, Columns, Layout, header_word
from refactor_kg.tables.tabular import located


def read_json_lines(lines: Iterable[str], place: str, layout: Layout) -> Rows:
    rows = Rows.collect(_facts(lines, place, layout), place)
    rows.refuse(rows.has_empty_cell(), "has an empty name. Fill it in or remove the line.")
    return rows


def _facts(lines: Iterable[str], place: str, layout: Layout) -> Iterator[NumberedRow]:
    header: Columns | None = None
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for index, (number, line) in enumerate(filled):
        try:
            record = _decoded(line)
            if isinstance(record, dict):
                yield number, _from_object(record, layout)
            elif not isinstance(record, list):
                raise InputError(f"expected an object or an array, not {quote(record)}.")
            elif index > 0 or not (header := layout.under([str(cell) for cell in record])):
                yield number, _from_values(record, header or layout.without_header())
        except InputError as error:
            raise InputError(f"{place} {number}: {error}", *error.remedies) from None


def json_objects(lines: Iterable[str], place: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object, for tables that aren't facts."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            with located(f"{place} {number}"):
                if not isinstance(record := _decoded(line), dict):
                    raise InputError(f"expected an object on each line, not {quote(record)}.")
            yield number, record


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise InputError(f"a key is repeated among {quote([key for key, _ in pairs])}.")
    return record


# Numbers keep their text: 1.50 and 1.5 are two names.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_distinct_keys)


def _decoded(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise InputError(
            f"invalid JSON at column {error.pos + 1} ({error.msg}). The file must be JSON Lines, "
            "with one whole object or array on each line."
        ) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply.") from None


def _from_object(record: dict[str, Any], layout: Layout) -> list[str]:
    if columns := _columns_of_keys(tuple(record), layout):
        return _from_values(list(record.values()), columns)
    fields = {header_word(key): value for key, value in record.items()}
    relation = fields.get("relation", fields.get("predicate"))
    if isinstance(fields.get("entities"), list) and not layout.names:
        return [json_name(value) for value in (relation, *fields["entities"])]
    if "fact" in fields and not layout.names:
        return fact_names(fields["fact"])
    raise InputError(
        f"the keys {quote(list(record))} don't make a fact. Use head, relation and tail; or "
        f"relation and a list of entities; or fact; or name the keys with {NAME_THE_COLUMNS}.",
        Remedy.COLUMNS,
    )


@lru_cache(maxsize=64)
def _columns_of_keys(keys: tuple[str, ...], layout: Layout) -> Columns | None:
    columns = layout.under(keys)
    return columns if columns and columns.positions else None


def _from_values(values: Sequence[Any], columns: Columns | None) -> list[str]:
    if columns is None:
        raise InputError(
            "an array has no keys for columns= to name. Pass positions from 0.", Remedy.COLUMNS
        )
    positions: Sequence[int] = columns.positions or range(len(values))
    if columns.is_ragged:
        positions = [position for position in positions if position < len(values)]
    if max(positions, default=0) >= len(values) or len(values) > (columns.width or len(values)):
        raise InputError(
            f"{quote(values)} isn't [head, relation, tail]. Pass {NAME_THE_COLUMNS} to pick "
            'them by position from 0, or layout="nary" if it is a relation and then its entities.',
            Remedy.NARY,
            Remedy.COLUMNS,
        )
    names = [json_name(values[position]) for position in positions]
    while columns.is_ragged and names and not names[-1]:
        names.pop()
    return names


def json_name(value: Any) -> str:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, bool):
        return json.dumps(value)
    if value is None:
        return ""
    raise InputError(f"a name must be text or a number, not {quote(value)}.")
