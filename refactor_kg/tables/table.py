"""A table's cells below its header, whatever format they came from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

from torch import Tensor

from refactor_kg.errors import InputError, Remedy, warn
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.facts.rows import Rows
from refactor_kg.tables.cell_words import MAYBE_MISSING
from refactor_kg.tables.schema import Form, Options, Schema
from refactor_kg.tables.words import columns_of, companions, folded, meanings

if TYPE_CHECKING:
    import pandas as pd

NO_COLUMN = 2**31  # A position that gives empty cells.
QUOTE_IT = "Put double quotes around a name that holds the separator."


class Cells(Protocol):
    """`Rows`, or a DataFrame whose columns become text only if they are picked."""

    @property
    def width(self) -> Tensor: ...
    def __len__(self) -> int: ...
    def pick(self, positions: Sequence[int]) -> Rows: ...
    def keep(self, width: Tensor) -> Self: ...
    def refuse(self, faulty: Tensor, cause: str, *remedies: Remedy) -> None: ...


@dataclass(frozen=True, eq=False)
class Table:
    cells: Cells
    header: Sequence[str]  # Empty if there is none.
    where: str  # The header's place, or the first row's.
    schema: Schema
    options: Options
    nodes: Table | None = None  # Those that a JSON document lists beside these edges.

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def form(self) -> Form | None:
        return self.schema.form_of(self.header)

    @cached_property
    def stated(self) -> tuple[int, ...]:
        """The positions that the caller's `columns=` gives, if any."""
        labels, names = list(map(folded, self.header)), self.schema.names
        if names and not self.schema.has_names(self.header):
            raise InputError(
                f"{self.where}: columns= asks for {quote(list(names))}, but the header is "
                f"{quote(list(self.header))}.",
                Remedy.COLUMNS,
            )
        for name in names:
            self.only_one([at for at, label in enumerate(labels) if label == name])
        return tuple(map(labels.index, names)) or self.schema.positions

    def positions(self) -> tuple[int, ...]:
        """Where the fields stand: as stated, as the header says, or else in the schema's order."""
        if self.stated:
            return self.stated
        if self.form:
            return tuple(map(self.position, self.form))
        order = self.schema.order
        if self.header and not self._is_in_order():
            raise InputError(
                f"{self.where}: can't tell the {' and '.join(order)} among the columns "
                f"{quote(list(self.header))}. Pass {self.schema.advice}.",
                Remedy.COLUMNS,
            )
        return tuple(range(len(order)))

    def position(self, field: str) -> int:
        """Of a field that the header has."""
        found = columns_of(field, self.header)
        return self.only_one([at for word, at in found if word[:2] == found[0][0][:2]])

    def only_one(self, positions: Sequence[int]) -> int:
        labels = [self.header[at] for at in positions]
        if len(set(map(folded, labels))) < len(labels):
            raise InputError(
                f"{self.where}: two columns are called {quote(labels[0])}. Rename one of them."
            )
        if len(labels) > 1:
            raise InputError(
                f"{self.where}: the header can be read in two ways, with "
                f"{' or '.join(map(quote, labels))}. Pass {self.schema.advice}.",
                Remedy.COLUMNS,
            )
        return positions[0]

    def pick(self, positions: Sequence[int]) -> Rows:
        """These columns, with an empty cell for each missing value."""
        return self.cells.pick(positions).blanked(self.options.missing)

    def warn_of_missing_values(self, names: Rows) -> None:
        """A name such as NA would join all the rows that have it. In one row it joins nothing."""
        if self.options.na_values is not None:
            return
        for word in sorted(MAYBE_MISSING.intersection(names.texts)):
            rows = names.rows_with(word)
            joins = any(names.cells(row) != names.cells(rows[0]) for row in rows)
            if joins and word not in self.options.known:
                message = (
                    f"{names.where(rows[0])} (and {len(rows) - 1:,} more): {quote(word)} is read "
                    f"as a name. If it marks a missing value, pass na_values={[word]}; if not, "
                    "na_values=[]."
                )
                warn(message, Remedy.NA_VALUES)

    def texts(self, position: int, step: int = 1) -> list[str]:
        """A column's cells, or every `step`-th of them."""
        column = self.pick([position])
        return [column.texts[code] for code in column.code[::step].tolist()]

    def distinct(self, position: int) -> list[str]:
        """The different cells of a column, but for the empty one."""
        column = self.pick([position])
        codes = column.code.bincount().nonzero().flatten().tolist()
        return [text for code in codes if (text := column.texts[code])]

    def lenient(self) -> Table:
        """For columns that hold no names: a list or a mapping in them is shown as its text."""
        if isinstance(self.cells, Rows):
            return self
        return replace(self, cells=replace(self.cells, is_lenient=True))  # type: ignore[type-var]

    def only(self, mask: Tensor) -> Table:
        return replace(self, cells=self.cells.keep(self.cells.width * mask))

    def without_bad_rows(self, is_bad: Tensor, hint: str = "", *remedies: Remedy) -> Table:
        """Rows that lack a cell are refused, or on request left out."""
        if not is_bad.any():
            return self
        if not self.options.skip_bad_rows:
            cause = (
                "is too short, or has an empty cell or a missing value. Fill it in, or pass "
                "skip_bad_rows=True."
            )
            self.cells.refuse(is_bad, f"{cause} {hint}".strip(), Remedy.SKIP_BAD_ROWS, *remedies)
        return self.without(is_bad, "with a missing cell")

    def without(self, mask: Tensor, kind: str) -> Table:
        """It says which rows it leaves out."""
        if not mask.any():
            return self
        rows = self.only(mask).pick([NO_COLUMN])
        numbers, count = quote_some(rows.number.tolist(), 50), len(rows)
        message = f"Left out {count:,} row{'s' * (count > 1)} {kind}: {rows.place} {numbers}."
        warn(message)
        return self.only(~mask)

    def frame(self) -> pd.DataFrame:
        """The columns that have a label, with the cells as typed. Its index numbers the rows."""
        import pandas as pd

        if isinstance(frame := getattr(self.cells, "frame", None), pd.DataFrame):
            missing = self.options.missing
            return frame.mask(frame.map(lambda cell: isinstance(cell, str) and cell in missing))
        named = [at for at, label in enumerate(self.header) if label]
        columns = zip(*map(self.texts, named), strict=True)
        numbers = self.pick([NO_COLUMN]).number.tolist()
        return pd.DataFrame(columns, numbers, [self.header[at] for at in named])

    def _is_in_order(self) -> bool:
        """Whether there is a column for each field, and none is labelled as something else."""
        if any(companions(self.header, at)[0] is not None for at in range(len(self.header))):
            return False
        return len(self.header) == len(self.schema.order) and not any(
            self.schema.order[at] != field and (word.tier == 0 or word.stem in ("from", "to"))
            for at, label in enumerate(self.header)
            for field, word in meanings(label).items()
            if field in (*self.schema.order, "weight")
        )


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a place in front of the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}", *error.remedies) from None
