"""The two exports of Cytoscape that have no column for each of head, relation and tail."""

import re
from collections.abc import Iterator
from dataclasses import replace

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.tables.table import Table
from refactor_kg.tables.words import folded

EXPORT_AS_SIF = "In Cytoscape, export the network as SIF"

_FRACTION = re.compile(r"-?\d*\.\d+")


def sif_edges(table: Table) -> Table:
    """A line of SIF is a source, a relation and any number of targets; or a node without edges."""
    if table.header or table.stated or table.schema.is_ragged or table.cells.width.max() < 3:
        return table
    table = table.without(table.cells.width == 1, "with a node but no edge")
    if not isinstance(lines := table.cells, Rows) or lines.width.max() == 3:
        return table
    if all(map(_FRACTION.fullmatch, table.distinct(3))):  # Weights, which SIF doesn't have.
        return table

    def edges() -> Iterator[NumberedRow]:
        for row, number in enumerate(lines.number.tolist()):
            cells = lines.cells(row)
            yield from ((number, [*cells[:2], target]) for target in cells[2:] or [""])

    return replace(table, cells=Rows.collect(edges(), lines.place))


def is_edge_table(header: list[str]) -> bool:
    return {"name", "interaction", "shared name"} <= set(map(folded, header))


def named_edges(rows: Rows) -> Rows:
    """Head, relation and tail from a table of edges, which names each as `A (binds) B`."""
    header = list(map(folded, rows.cells(0)))
    named = rows.pick([header.index("name"), header.index("interaction")])

    def edges() -> Iterator[NumberedRow]:
        for row, number in enumerate(named.number.tolist()[1:], 1):
            name, relation = named.cells(row)
            if len(ends := name.split(f" ({relation}) ")) != 2:
                raise InputError(
                    f"{named.where(row)}: the edge's name {quote(name)} doesn't tell its source "
                    f"and target. {EXPORT_AS_SIF}."
                )
            yield number, [ends[0], relation, ends[1]]

    return Rows.collect(edges(), rows.place)
