"""Refusing a first row, a last row or an order of columns that may have been misread."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact_table import offsets
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import EMPTY, Rows
from refactor_kg.tables.cell_words import NUMBER
from refactor_kg.tables.schema import Known, Schema
from refactor_kg.tables.words import companions, key_of, meanings

TOTALS = "looks like a row of totals. Remove it; or, if it isn't one, move it up."
WIDE_TABLE = "A table with a column for each property goes through KnowledgeGraph.from_table."

_ROWS_TO_TELL, _RARE = 20, 0.01
_VAGUE_LABEL = re.compile(
    r"name|title|(.*[ _.-])?id|\w+\.\w*name|\w+\(\w+\)|e-?mail|person|account|student|course"
    r"|(col|column|field|var|_c)[ _]?\d|(?-i:[VX]\d)",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+$€£¥ ]*\d[\d.,' ]*[%$€£¥]?")


def doubtful_header(rows: Rows, row: str, index: int = 0, hint: str = "") -> InputError:
    return InputError(
        f"{rows.where(index)}: {quote(rows.cells(index))} may be a header or {row}. Pass "
        "header=True if it is a header, or header=False if it isn't. A header's labels in "
        f"columns= settle it too. {hint}".strip(),
        Remedy.HEADER,
        Remedy.NO_HEADER,
        Remedy.COLUMNS,
    )


def check_first_row(rows: Rows, schema: Schema, known: Known) -> None:
    """An unknown header shares no name with the other rows, and differs from them in some way."""
    first = [cell for cell in rows.cells(0) if cell]
    if len(rows) < 2 or len(first) < 2 or all(name in known for name in first):
        return
    has_relations = "relation" in schema.order
    if first == list(map(str, range(len(first)))):  # What pandas saves for unlabelled columns.
        is_doubtful = has_relations and not (rows.column(1)[1:] == rows.column(1)[0]).any()
    elif any(name in known for name in first):
        is_doubtful = _has_labels(first, schema) and _shares_no_name(rows)
    else:
        is_doubtful = _shares_no_name(rows) and (
            _has_labels(first, schema)
            or _lacks_the_numbers(rows, has_relations)
            or (has_relations and (len(first) == 2 == rows.width.max() or _is_rare(rows)))
        )
    if is_doubtful:
        raise doubtful_header(rows, schema.row, hint=WIDE_TABLE * has_relations)


def stand_alone(rows: Rows) -> Tensor:
    """The rows that share no name with another."""
    is_shared = rows.code.bincount() > 1
    is_shared[EMPTY] = False
    return offsets(is_shared[rows.code].long())[rows.ptr].diff() == 0


def _shares_no_name(rows: Rows) -> bool:
    first, rest = rows.code.tensor_split([int(rows.ptr[1])])
    return not any((rest.numpy() == code).any() for code in first.tolist() if code != EMPTY)


def _has_labels(cells: Sequence[str], schema: Schema) -> bool:
    fields = {"id", "weight", *(field for form in schema.forms for field in form)}
    labels = sum(
        bool(_VAGUE_LABEL.fullmatch(cell) or (key_of(cell)[1:] and fields & meanings(cell).keys()))
        for cell in cells
    )
    # As in `u, v, weight`, one word is enough in the last place, where names are entities.
    last = meanings(cells[-1]) if "relation" in fields else {}
    is_no_entity = any(last[name].tier < 2 for name in ("weight", "relation") if name in last)
    # As in SPARQL's `item, itemLabel`.
    is_described = any(companions(cells, at)[0] is not None for at in range(len(cells)))
    return is_no_entity or is_described or 2 * labels >= len(cells)


def _lacks_the_numbers(rows: Rows, has_relations: bool) -> bool:
    first, *others = (rows.cells(row) for row in range(min(len(rows), _ROWS_TO_TELL)))
    if re.search(r"\d", "".join(first)):
        return False
    if has_relations:
        return all(NUMBER.fullmatch(cell) for cells in others for cell in cells)
    return all(re.search(r"\d", "".join(cells)) for cells in others)


def _is_rare(rows: Rows) -> bool:
    return len(rows) >= _ROWS_TO_TELL and bool(stand_alone(rows)[1:].float().mean() <= _RARE)


def check_column_order(facts: Rows, known: Known) -> None:
    """For rows of a supposed relation, head and tail, whose order nothing states."""
    middle, first, last = masks = torch.zeros(3, len(facts.texts), dtype=torch.bool)
    for mask, column in zip(masks.numpy(), facts.code.view(-1, 3).T.numpy(), strict=True):
        mask[column] = True
    if all(facts.texts[code] in known.relations for code in middle.nonzero().flatten().tolist()):
        return

    def are_numbers(column: Tensor) -> bool:
        return all(NUMBER.fullmatch(facts.texts[c]) for c in column.nonzero().flatten().tolist())

    def has_fractions(column: Tensor) -> bool:
        texts = (facts.texts[code] for code in column.nonzero().flatten().tolist())
        return are_numbers(column) and any(re.search(r"[.,]\d*[1-9]", text) for text in texts)

    def shares_names(other: Tensor) -> bool:
        shared = (middle & other).nonzero().flatten().tolist()
        return sum(not facts.texts[code].isdecimal() for code in shared) > 1  # Ids may agree.

    def holds_relations(column: Tensor, other: Tensor, fewest: int, ratio: int) -> bool:
        """Entities recur in both of their columns, and relations are few and recur in neither."""
        is_apart = column.sum() < middle.sum() and not (column & (middle | other)).any()
        is_far_fewer = int(middle.sum()) >= max(fewest, ratio * int(column.sum()))
        return is_far_fewer or bool(is_apart and shares_names(other))

    # One entity with many properties is commoner than many properties with few values.
    if has_fractions(middle):
        clue, advice = "the middle column seems to hold weights", "columns=(0, 2)"
    elif (are_numbers(last) and not are_numbers(first) and shares_names(first)) or (
        are_numbers(middle) and has_fractions(last)
    ):
        clue, advice = "the last column seems to hold weights", "columns=(0, 1)"
    elif holds_relations(first, last, 12, 4):
        clue, advice = "the relations seem to stand in the first column", "columns=(1, 0, 2)"
    elif holds_relations(last, first, 6, 2):
        clue, advice = "the relations seem to stand in the last column", "columns=(0, 2, 1)"
    else:
        return
    raise InputError(
        f"{facts.where(0)}: {clue}. Pass {advice} if so, or columns=(0, 1, 2) if each row is a "
        "head, a relation and a tail.",
        Remedy.COLUMNS,
    )


def are_totals(subject: str, cells: Sequence[str]) -> bool:
    """Whether a table's last row is about a word such as "Total", and says only numbers of it."""
    are_amounts = any(cells) and all(map(_AMOUNT.fullmatch, filter(None, cells)))
    return are_amounts and bool(_TOTAL.fullmatch(subject))
