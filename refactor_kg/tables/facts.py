"""From a table to its facts: rows of a relation and then its entities."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact import FactLike, fact_names
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import PLAIN_RELATION
from refactor_kg.facts.rows import EMPTY, NumberedRow, Rows
from refactor_kg.tables.ambiguity import TOTALS, WIDE_TABLE, are_totals, check_column_order
from refactor_kg.tables.cell_words import FALSE, NUMBER, TRUE
from refactor_kg.tables.fact_schema import EDGE, NUMBERED, RELATION_FIRST, TEXT, TRIPLE
from refactor_kg.tables.table import NO_COLUMN, QUOTE_IT, Table
from refactor_kg.tables.truth import with_wanted_truth
from refactor_kg.tables.words import columns_of, key_of, meanings

# What Gephi's and Neo4j's `type` says of a row, which is no relation.
_KINDS_OF_ROW = {"directed", "undirected", "mutual", "node", "relationship"}
_OTHER_LAYOUT = 'For a table that is laid out in another way, pass sep=, columns= or layout="nary".'


@dataclass(frozen=True)
class FactColumns:
    """A table's facts, and where they stand in it."""

    rows: Rows  # Shorter facts end in empty cells.
    table: Table | None = None  # Only the rows that are facts.
    positions: Sequence[int] = ()  # The relation's and then the entities'.
    nodes: Table | None = None  # Some exports list the nodes with the edges.


def facts_in(table: Table) -> FactColumns:
    is_nary = table.schema.is_ragged
    if not table.header and not is_nary:
        table = _with_implied_header(table)
    positions, is_ragged = _positions(table, is_nary)
    table, nodes = _apart_from_nodes(table, positions)
    table = with_wanted_truth(table, positions)
    rows = _picked(table, positions)
    is_bad = _lacks_a_cell(rows, is_ragged)
    if is_bad.any():
        remedies = Remedy.NARY, Remedy.COLUMNS, Remedy.SEP
        is_clear = bool(table.header) and not is_bad.all()
        table = table.without_bad_rows(is_bad, *(() if is_clear else (_OTHER_LAYOUT, *remedies)))
        rows = _picked(table, positions)
    if table.header and isinstance(table.cells, Rows) and positions[0] != NO_COLUMN:
        _check_shifted_relations(table.cells, positions[0])
    if len(positions) == 1:
        texts = zip(rows.number.tolist(), table.texts(positions[0]), strict=True)
        return FactColumns(Rows.collect(numbered_facts(texts, rows.place), rows.place))
    if len(rows) > 1 and not is_ragged:
        relation, head, *others = rows.cells(last := len(rows) - 1)
        if are_totals(head, [relation, *others]):
            raise InputError(f"{rows.where(last)}: {quote([head, relation, *others])} {TOTALS}")
    if len(rows) and not (table.stated or table.form or is_nary) and positions[0] != NO_COLUMN:
        check_column_order(rows, table.options.known)
    table.warn_of_missing_values(rows)
    return FactColumns(rows, table, positions, nodes or table.nodes)


def _with_implied_header(table: Table) -> Table:
    """Two columns are edges without a relation. A fourth of 1 and -1 says which facts are true."""
    width = table.cells.width
    if not len(table) or width.max() == width.min() == 3:
        return table
    if (width == 4).all() and 3 not in table.stated and set(table.distinct(3)) <= {"1", "+1", "-1"}:
        return replace(table, header=(*TRIPLE, "truth"))
    if not table.stated:
        table.cells.refuse(
            width > 3,
            f"has more than 3 cells, and no header names the others. {QUOTE_IT} Or name all the "
            'columns, as in columns=("head", "relation", "tail", "weight"), with "label" for one '
            'that says if a fact is true; or pass layout="nary" if each row is a relation and then '
            f"its entities. {WIDE_TABLE}",
            Remedy.NARY,
            Remedy.COLUMNS,
        )
    return (
        replace(table, header=EDGE)
        if width.max() == width.median() == 2 and not table.stated
        else table
    )


def _positions(table: Table, is_nary: bool) -> tuple[Sequence[int], bool]:
    """The relation's and then the entities', and whether a fact may have fewer of them."""
    stated, form = table.stated, table.form
    if len(stated) > 3 and not is_nary:  # These name all the file's columns.
        stated = ()
    if is_nary and (stated or form in (None, RELATION_FIRST)):
        return stated or range(max([2, *table.cells.width.unique().tolist()])), True
    if table.options.header and len(table.header) == 2 and not (stated or form):
        stated = () if columns_of("relation", table.header) else (0, 1)
    if len(stated) == 2:
        return (NO_COLUMN, *stated), False
    if stated or not form:
        if len(found := table.positions()) != 3:
            raise InputError(
                f"{table.where}: can't tell the facts among {quote(list(table.schema.names))}. "
                f"Pass {table.schema.advice}.",
                Remedy.COLUMNS,
            )
        head, relation, tail = found
        return (relation, head, tail), False
    if form == TEXT:
        return (table.position("fact"),), False
    if form == NUMBERED:
        fields = {field for label in table.header for field in meanings(label) if "_" in field}
        ordered = sorted(fields, key=lambda field: int(field.removeprefix("entity_")))
        return tuple(map(table.position, ("relation", *ordered))), True
    ends = table.position("head"), table.position("tail")
    return (_relation_column(table, ends), *ends), False


def _relation_column(table: Table, ends: Sequence[int]) -> int:
    """A vague word such as `type` or `label` counts only if its cells could be relations."""
    found = columns_of("relation", table.header)
    if found and found[0][0][:2] == (0, 0):
        # KGX has its `predicate` after the `subject`, and keeps the source's term as `relation`.
        labels = [key_of(table.header[at]) for at in (ends[0], *(at for _, at in found))]
        if labels == ["subject", "predicate", "relation"]:
            return found[0][1]
        return table.position("relation")
    values = {at: table.lenient().distinct(at) for _, at in found}
    likely = [(word, at) for word, at in found if _may_be_relations(values[at], word.stem)]
    # An edge's own id or caption differs in every row.
    likely = [(word, at) for word, at in likely if len(values[at]) < len(table)] or likely
    if likely:
        return table.only_one([at for word, at in likely if word[:2] == likely[0][0][:2]])
    for at in _unexplained_columns(table, ends, values):
        if not isinstance(table.cells, Rows) and (*ends, len(table.header)) == (0, 2, 3):
            return at
        head, label, tail = (table.header[place] for place in (ends[0], at, ends[1]))
        raise InputError(
            f"{table.where}: can't tell whether {quote(label)} holds the relations. Pass "
            f"columns={head, label, tail} if so, or columns={head, tail} if all edges are alike. "
            "If that row is a fact, pass header=False.",
            Remedy.COLUMNS,
            Remedy.NO_HEADER,
        )
    return NO_COLUMN


def _unexplained_columns(table: Table, ends: Sequence[int], seen: Container[int]) -> Iterator[int]:
    """Those that might hold relations under an unknown word: no weights, remarks or row ids."""
    sample = table.only(torch.arange(len(table)) < 1000).lenient()
    stems = tuple(word.stem for end in ends for word in meanings(table.header[end]).values())
    is_weighted = bool(columns_of("weight", table.header))
    # Between a head and a tail, even a description is likely to be the relation.
    asides = {"negated", "truth", *(("id", "remark") if tuple(ends) != (0, 2) else ())}
    for at, label in enumerate(table.header):
        key = key_of(label)
        if at in seen or not key or key.startswith(stems) or asides & meanings(label).keys():
            continue
        values = sample.distinct(at)
        are_numbers = all(map(NUMBER.fullmatch, values))
        if not are_numbers or (values and not is_weighted and all(map(str.isdecimal, values))):
            yield at


def _may_be_relations(values: Sequence[str], stem: str) -> bool:
    words = {value.casefold() for value in values}
    are_weights = all(map(NUMBER.fullmatch, words)) and not all(map(str.isdecimal, words))
    return not (
        words <= _KINDS_OF_ROW or are_weights or (stem == "label" and words <= TRUE | FALSE)
    )


def _apart_from_nodes(table: Table, positions: Sequence[int]) -> tuple[Table, Table | None]:
    keys = set(map(key_of, table.header))
    if not {"id", "labels"} <= keys:
        return table, None
    is_node = (table.pick(positions).code.view(-1, len(positions)) == EMPTY).all(1)
    return table.only(~is_node), table.only(is_node)


def _check_shifted_relations(rows: Rows, at: int) -> None:
    """A separator in a name moves the relation one column on, and a cell into a spare column."""
    if len(rows) and (is_wide := rows.width > rows.width.median()).any():
        relation = rows.column(at)
        uses = relation.bincount(minlength=len(rows.texts))
        is_shifted = is_wide & (uses[relation] == 1) & (uses[rows.column(at + 1)] > 1)
        rows.refuse(is_shifted, f"has its relation one column too far. {QUOTE_IT}")


def _picked(table: Table, positions: Sequence[int]) -> Rows:
    rows = table.pick(positions)
    if positions[0] != NO_COLUMN:
        return rows
    rows.code[:: len(positions)] = len(rows.texts)
    return rows.with_texts([*rows.texts, PLAIN_RELATION])


def _lacks_a_cell(rows: Rows, is_ragged: bool) -> Tensor:
    if not is_ragged or not len(rows):
        return rows.has_empty_cell()
    is_empty = rows.code.view(len(rows), -1) == EMPTY
    return is_empty[:, :2].any(1) | (is_empty[:, :-1] & ~is_empty[:, 1:]).any(1)


def numbered_facts(facts: Iterable[tuple[int, FactLike]], place: str) -> Iterator[NumberedRow]:
    """Each fact's relation and entities. An error says which fact is at fault."""
    for number, fact in facts:
        try:
            yield number, fact_names(fact)
        except InputError as error:
            raise InputError(f"{place} {number}: {error}") from None
