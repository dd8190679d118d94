"""What a reader wants of a table, and what its caller says about the file."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

from refactor_kg.errors import InputError
from refactor_kg.facts.names import as_name, as_names, quote
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.cell_words import SURELY_MISSING
from refactor_kg.tables.words import columns_of, folded

type Form = tuple[str, ...]


@dataclass(frozen=True)
class Known:
    """The names that a model's graph, or an earlier file, has already."""

    entities: Container[str] = ()
    relations: Container[str] = ()

    def __contains__(self, name: object) -> bool:
        return name in self.entities or name in self.relations


@dataclass(frozen=True)
class Options:
    """As `read_facts` describes them."""

    header: bool | None = None
    sep: str | None = None
    encoding: str = "utf-8"
    quoted: bool | None = None
    skip_bad_rows: bool = False
    known: Known = field(default_factory=Known)
    truth: bool | None = True
    na_values: Iterable[str] | None = None

    def __post_init__(self) -> None:
        sep = self.sep
        if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
            raise InputError(f"sep must be one character, such as '\\t' or ',', not {quote(sep)}.")
        if not isinstance(self.header, bool | None):  # pandas' header=0 means the opposite.
            raise InputError(f"header must be True or False, not {quote(self.header)}.")
        if self.na_values is not None:
            object.__setattr__(self, "na_values", as_names(self.na_values))

    @property
    def missing(self) -> frozenset[str]:
        """The cells that count as empty."""
        return frozenset() if self.na_values == [] else SURELY_MISSING.union(self.na_values or ())


@dataclass(frozen=True)
class Schema:
    """Which columns are wanted. A field is one of `words.py`, or else a column's own label.

    Examples:
        >>> verdicts = Schema("a verdict", (("fact", "verdict"),))
        >>> verdicts.form_of(["Verdict", "probability", "Fact"])
        ('fact', 'verdict')
    """

    row: str  # What a row is, for messages: "a fact".
    forms: tuple[Form, ...]  # A header has the fields of one. Without a header, the first holds.
    doubts_first_row: bool = True  # False if an unknown header does no harm as a row.
    is_ragged: bool = False  # Rows may differ in their number of cells,
    has_lists: bool = False  # and may even have more than the header.
    names: tuple[str, ...] = ()  # The caller's `columns=`, if by name
    positions: tuple[int, ...] = ()  # and if by position.

    @property
    def order(self) -> Form:
        return self.forms[0]

    @property
    def advice(self) -> str:
        return f"columns=({', '.join(self.order)})"

    def with_columns(self, columns: Iterable[Any] | None, fewest: int, most: int) -> Self:
        if columns is None:
            return self
        is_listed = isinstance(columns, Iterable) and not isinstance(columns, str | set | dict)
        given = tuple(columns) if is_listed else ()
        if fewest <= len(given) <= most:
            if all(isinstance(column, str) for column in given):
                return replace(self, names=tuple(as_name(name).casefold() for name in given))
            are_positions = all(isinstance(c, Integral) and 0 <= int(c) < 2**31 for c in given)
            if are_positions and len(set(given)) == len(given):
                return replace(self, positions=tuple(map(int, given)))
        raise InputError(
            f"Can't read the columns {quote(columns)}. By name or by position from 0, pass "
            f"{self.advice}."
        )

    def form_of(self, header: Sequence[str]) -> Form | None:
        """The form whose fields this header has: the fullest, in the surest words."""
        found = [form for form in self.forms if all(columns_of(name, header) for name in form)]
        fullest = [form for form in found if not any(set(form) < set(other) for other in found)]
        return min(fullest, key=lambda form: tier_of(form, header), default=None)

    def has_names(self, header: Sequence[str]) -> bool:
        return bool(self.names) and set(self.names) <= set(map(folded, header))

    def is_header(self, cells: Sequence[str], others: Sequence[Sequence[str]]) -> bool | None:
        """None if it may be one or not. `others` are the rows around it."""
        return self.has_names(cells) if self.names else self.form_of(cells) is not None

    def prepared(self, rows: Rows) -> tuple[Rows, Form | None]:
        """The rows without what a format adds to them, and any header that the format implies."""
        return rows, None


def tier_of(form: Form, header: Sequence[str]) -> int:
    """0 if the header has these fields in words that leave no doubt."""
    return max(columns_of(name, header)[0][0].tier for name in form)
