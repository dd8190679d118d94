"""Reading lists of items, and catalogues: tables with a row per item and a column per property."""

import os
from functools import reduce
from operator import add

import torch

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import number_facts
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.interactions.reading import Interactions
from refactor_kg.io.sources import read_tables
from refactor_kg.tables.schema import Options, Schema
from refactor_kg.tables.table import Table
from refactor_kg.tables.words import columns_of, folded, key_of


def read_catalogue(
    path: str | os.PathLike[str], key: str, options: Options | None = None
) -> KnowledgeGraph:
    """`KnowledgeGraph.from_table` for a file."""
    from refactor_kg.tables.wide_table import facts_in_wide_table

    schema = Schema("an item", (("item",),), names=(folded(key),))
    graphs = []
    for table in read_tables(path, schema, options or Options()):
        if not table.stated:
            raise InputError(f"{table.where}: no header has {quote(key)}, which is the key.")
        table = _complete(table, table.stated[0])
        place = table.pick(table.stated).place
        rows, items = facts_in_wide_table(table.frame(), table.header[table.stated[0]], place=place)
        table.warn_of_missing_values(rows)
        graphs.append(KnowledgeGraph.from_ids(*number_facts([rows])).with_entities(items))
    if not graphs:
        raise InputError(f"{path}: the file has no items below its header.")
    return reduce(add, graphs)


def check_key(catalogue: KnowledgeGraph, pairs: Interactions, key: str) -> None:
    """If another column holds the items, they would be linked to nothing but their own row."""
    codes = pairs.rows.column(1).unique().tolist()
    items = catalogue.entities.ids([pairs.rows.texts[code] for code in codes])
    is_key, is_cell = torch.isin(catalogue.table.member.view(-1, 2), items).T
    if is_cell.any() and not is_key.any():
        column = catalogue.relations[int(catalogue.table.relation[is_cell].mode().values)]
        raise InputError(
            f"No item of the interactions is in the catalogue's column {quote(key)}, but some are "
            f"in {quote(column)}. Make that the key."
        )


def read_items(
    path: str | os.PathLike[str], encoding: str = "utf-8", key: str | None = None
) -> list[str]:
    """One item to a line, or a table's column that is called `key` or a word such as `item`."""
    forms = (*([(key_of(key),)] if key else []), ("item",), ("title",), ("name",))
    items = []
    for table in read_tables(path, Schema("an item", forms, False), Options(encoding=encoding)):
        keyed = [
            at for at, label in enumerate(table.header) if key and folded(label) == folded(key)
        ]
        position = keyed[0] if keyed else _item_column(table, forms)
        items += _complete(table, position).texts(position)
    return items


def _item_column(table: Table, forms: tuple[tuple[str], ...]) -> int:
    found = [(field, *column) for (field,) in forms for column in columns_of(field, table.header)]
    sure = [at for field, word, at in found if field not in ("title", "name") and not word.tier]
    places = sure[:1] or list({at for *_, at in found})
    if len(places) == 1 or table.cells.width.max() == 1:
        return places[0] if places else 0
    raise InputError(
        f"{table.where}: can't tell the items' column. Head it "
        "with 'item'; or list one item to a line, in double quotes if it holds a separator."
    )


def _complete(table: Table, position: int) -> Table:
    is_short = table.pick([position]).has_empty_cell()
    if not table.options.skip_bad_rows:
        table.cells.refuse(is_short, "lacks its item. Fill it in or remove it.")
    return table.without_bad_rows(is_short)
