"""The headers that tables of facts have, and what some formats add to their rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from refactor_kg.errors import InputError
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.names import quote
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.cytoscape import is_edge_table, named_edges
from refactor_kg.tables.markdown import IN_BRACKETS, is_usual
from refactor_kg.tables.schema import Form, Schema, tier_of
from refactor_kg.tables.words import columns_of, folded, meanings

TRIPLE, NUMBERED, TEXT = ("head", "relation", "tail"), ("relation", "entity_1"), ("fact",)
EDGE, RELATION_FIRST = ("head", "tail"), ("relation",)
WRITTEN_FACT = re.compile(rf'(?!.*\t)([^\s(),;|"]+{IN_BRACKETS})\.?')

_BRACKETED = re.compile(r"\A<([^<>]+)>\Z")


@dataclass(frozen=True)
class FactSchema(Schema):
    @classmethod
    def of(cls, layout: str = "triples", columns: Iterable[Any] | None = None) -> FactSchema:
        """From the caller's `layout=` and `columns=`."""
        if layout not in ("triples", "nary"):
            raise InputError(f"layout must be 'triples' or 'nary', not {quote(layout)}.")
        forms = (TRIPLE, NUMBERED, TEXT, EDGE) if layout == "triples" else (NUMBERED, TRIPLE, TEXT)
        schema = cls("a fact", forms, is_ragged=layout == "nary")
        by_name = schema.with_columns(columns, 2, MAX_ARITY + 1)
        is_limited = by_name.positions and not schema.is_ragged
        return schema.with_columns(by_name.positions, 2, 3) if is_limited else by_name

    @property
    def advice(self) -> str:
        if self.is_ragged:
            return "columns=(relation, entity, …)"
        return f"{super().advice}, or columns=(head, tail) for edges that are all alike"

    def form_of(self, header: Sequence[str]) -> Form | None:
        starts_with_relation = header and folded(header[0]) in ("relation", "predicate")
        is_plain = self.is_ragged and len(header) > 1 and starts_with_relation
        return super().form_of(header) or (RELATION_FIRST if is_plain else None)

    def is_header(self, cells: Sequence[str], others: Sequence[Sequence[str]]) -> bool | None:
        """A header's words may be names too. Then they recur in the other rows."""
        if self.names or not (form := self.form_of(cells)):
            return self.has_names(cells)
        if form == RELATION_FIRST:
            return not any(row[0] == cells[0] for row in others)
        if form == TEXT:
            at = columns_of("fact", cells)[0][1]
            bracketed = sum("(" in row[at] for row in others if len(row) > at)
            could_be_a_fact = self.is_ragged or len(cells) == 3
            return bracketed >= (len(others) // 2 + 1 if could_be_a_fact else min(1, len(others)))
        recurring = {cell for row in others for cell in row if cell}.intersection(cells)
        if not recurring or (form != EDGE and not tier_of(form, cells)):
            return True
        if len(cells) > 3:
            return not self.is_ragged or None
        is_a_fact = len(recurring) > 1 or (form == EDGE and not all(map(meanings, cells)))
        return False if is_a_fact else None

    def prepared(self, rows: Rows) -> tuple[Rows, Form | None]:
        if len(rows) > 1 and rows.cells(0) == [str(len(rows) - 1)]:
            # OpenKE's files start with their number of facts, and end each with its relation.
            body = rows.keep(rows.width.index_fill(0, torch.tensor(0), 0))
            if (body.width == 3).all() and all(map(str.isdecimal, rows.texts[1:])):
                return body, ("head", "tail", "relation")
        is_chosen = self.names or self.positions
        if (
            len(rows)
            and is_edge_table(rows.cells(0))
            and not (is_chosen or self.form_of(rows.cells(0)))
        ):
            return named_edges(rows), TRIPLE
        is_list = len(rows) and (rows.width == 1).all() and not self.form_of(rows.cells(0))
        if is_list and is_usual(list(map(WRITTEN_FACT.fullmatch, rows.texts[1:]))):
            return rows.with_texts([text.removesuffix(".") for text in rows.texts]), TEXT
        if len(rows) and all(cell.startswith("?") for cell in rows.cells(0)):  # SPARQL's results
            return _without_brackets(rows), None
        return _without_full_stops(rows) if len(rows) else rows, None


def _without_full_stops(rows: Rows) -> Rows:
    """Rows such as `<a> <b> <c>.` are RDF's statements, and their punctuation is in no name."""
    first = rows.cells(0)
    if len(first) < 3 or not (_BRACKETED.match(first[1]) and first[-1].endswith(".")):
        return rows
    last = rows.ptr[1:] - 1
    stopped, inverse = rows.code[last].unique(return_inverse=True)
    ends = [rows.texts[code] for code in stopped.tolist()]
    if not all(text.endswith(".") for text in ends):
        return rows
    code = rows.code.index_put((last,), len(rows.texts) + inverse)
    texts = [*rows.texts, *(text[:-1].strip() for text in ends)]
    return _without_brackets(replace(rows, texts=texts, code=code)).trimmed()


def _without_brackets(rows: Rows) -> Rows:
    return rows.with_texts([_BRACKETED.sub(r"\1", text).strip() for text in rows.texts])
