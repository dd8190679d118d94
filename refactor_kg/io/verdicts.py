"""Reading a table of suggestions that someone has reviewed in a spreadsheet."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts import Fact, Vocabulary
from refactor_kg.facts.fact import fact_names
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.sources import read_tables
from refactor_kg.io.writing import without_apostrophe
from refactor_kg.tables.cell_words import FALSE, TRUE
from refactor_kg.tables.schema import Known, Options, Schema
from refactor_kg.tables.table import located

_SCHEMA = Schema(
    "a verdict",
    (("fact", "verdict"), ("head", "relation", "tail", "verdict")),
    doubts_first_row=False,
)
_ANSWERS = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)


def read_verdicts(
    source: Any, graph: KnowledgeGraph, options: Options | None = None
) -> tuple[list[Fact], list[Fact]]:
    """The accepted facts and the rejected ones, from a path or a DataFrame.

    The column `fact` is read if it is there, since a spreadsheet changes nothing in it.
    """
    options = replace(options or Options(), known=Known(graph.entities, graph.relations))
    entities, relations = _SavedNames(graph.entities), _SavedNames(graph.relations)
    found: dict[Fact, bool] = {}
    if not (tables := read_tables(source, _SCHEMA, options)):
        raise InputError(f"{source}, line 1: the file is empty, or has no rows below its header.")
    for table in tables:
        if not table.form:
            raise InputError(
                f"{table.where}: verdicts need a header with the columns fact and verdict, or "
                "head, relation, tail and verdict."
            )
        rows = table.cells.pick(table.positions())
        for row in range(len(rows)):
            *cells, word = rows.cells(row)
            if not word:
                continue
            with located(rows.where(row)):
                if (is_true := _ANSWERS.get(word.casefold())) is None:
                    raise InputError(f"a verdict is yes, no or empty, not {quote(word)}.")
                if len(cells) == 1:
                    relation, *names = fact_names(without_apostrophe(cells[0]))
                else:
                    relation = relations.behind(cells[1])
                    names = list(map(entities.behind, cells[::2]))
                fact = Fact(relations.known(relation), *map(entities.known, names))
                if found.setdefault(fact, is_true) != is_true:
                    raise InputError(f"an earlier row has the opposite verdict on {fact}.")
    return [f for f in found if found[f]], [f for f in found if not found[f]]


class _SavedNames:
    """Finds the name that a cell held before a spreadsheet saved it."""

    def __init__(self, names: Vocabulary) -> None:
        self.names = names
        self.by_number: dict[float, list[str]] | None = None

    def known(self, name: str) -> str:
        """A name that the graph lacks is a slip or was changed by the spreadsheet."""
        try:
            return self.names[self.names.index(name)]
        except UnknownNameError as error:
            raise InputError(str(error)) from None  # So that it gets its line.

    def behind(self, cell: str) -> str:
        """`7` may have been `007`."""
        if (number := _number(cell)) is None:
            return cell if cell in self.names else without_apostrophe(cell)
        if self.by_number is None:
            self.by_number = defaultdict(list)
            for name in self.names:
                if (own := _number(name)) is not None:
                    self.by_number[own].append(name)
        if len(names := self.by_number[number] or [cell]) > 1:
            raise InputError(
                f"a spreadsheet may have made {quote(cell)} of any of {quote_some(names)}. "
                "Keep the column fact, which it leaves alone."
            )
        return names[0]


def _number(text: str) -> float | None:
    """To the 15 digits that a spreadsheet keeps."""
    try:
        return float(f"{float(text):.15g}") if text[-1].isdecimal() else None
    except ValueError, IndexError:
        return None
