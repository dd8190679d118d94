"""Rows of text cells as integer tensors, so that millions of them are checked without a loop."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice

import numpy as np
import torch
from torch import Tensor

from refactor_kg.data.fact_table import expand_ranges, offsets
from refactor_kg.data.names import clean, quote
from refactor_kg.errors import InputError

EMPTY = 0

# Enough for tight loops, and too few to set off the garbage collector.
_BATCH_ROWS = 128

NumberedRow = tuple[int, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Rows:
    """Row `i` has the cells `code[ptr[i] : ptr[i + 1]]`, and each code indexes `texts`."""

    texts: list[str]  # Distinct and cleaned; texts[EMPTY] is "".
    code: Tensor  # [cells]
    ptr: Tensor  # [rows + 1]
    number: Tensor  # [rows]: where each row stands in its source
    place: str  # What a message puts before that number: "train.tsv, line"

    @classmethod
    def collect(cls, numbered_rows: Iterable[NumberedRow], place: str) -> Rows:
        codes: dict[str, int] = defaultdict(count(1).__next__, {"": EMPTY})
        cells, widths, numbers = array("q"), array("q"), array("q")
        remaining = iter(numbered_rows)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            batch_numbers, rows = zip(*batch, strict=True)
            cells.fromlist(list(map(codes.__getitem__, chain.from_iterable(rows))))
            widths.fromlist(list(map(len, rows)))
            numbers.extend(batch_numbers)
        raw = cls(list(codes), _tensor(cells), offsets(_tensor(widths)), _tensor(numbers), place)
        cleaned = [clean(text) for text in raw.texts]
        return raw if cleaned == raw.texts else raw._with_texts(cleaned)

    def __len__(self) -> int:
        return len(self.number)

    @property
    def width(self) -> Tensor:
        return self.ptr.diff()

    def cells(self, row: int) -> list[str]:
        return [self.texts[code] for code in self.code[self.ptr[row] : self.ptr[row + 1]].tolist()]

    def where(self, row: int) -> str:
        return f"{self.place} {int(self.number[row])}"

    def refuse(self, faulty: Tensor, cause: str) -> None:
        """Raise an error about the first row that this mask marks, if there is one."""
        if faulty.any():
            row, others = int(faulty.nonzero()[0]), int(faulty.sum()) - 1
            more = f" (and {others:,} more)" if others else ""
            raise InputError(f"{self.where(row)}{more}: the row {quote(self.cells(row))} {cause}")

    def column(self, position: int) -> Tensor:
        """Each row's cell at this position, or `EMPTY` where the row is shorter."""
        cell = (self.ptr[:-1] + position).clamp(max=len(self.code) - 1)
        return self.code[cell].where(self.width > position, EMPTY)

    def pick(self, positions: Sequence[int]) -> Rows:
        """Only these columns, in this order."""
        code = torch.stack([self.column(position) for position in positions], dim=1)
        return replace(self, code=code.flatten(), ptr=torch.arange(len(self) + 1) * len(positions))

    def keep(self, width: Tensor) -> Rows:
        """Each row's first `width` cells. A row that is left with none is dropped."""
        if torch.equal(width, self.width) and width.all():
            return self
        kept = width > 0
        _, cells = expand_ranges(self.ptr[:-1], width)
        return replace(
            self, code=self.code[cells], ptr=offsets(width[kept]), number=self.number[kept]
        )

    def trimmed(self) -> Rows:
        """Without the empty cells at the end of each row, and so without blank rows."""
        if (self.code != EMPTY).all():
            return self.keep(self.width)
        row, position = expand_ranges(torch.zeros_like(self.number), self.width)
        filled_width = (position + 1) * (self.code != EMPTY)
        return self.keep(torch.zeros_like(self.number).scatter_reduce(0, row, filled_width, "amax"))

    def has_empty_cell(self) -> Tensor:
        empty_cells = (self.code == EMPTY).nonzero().flatten()
        rows = torch.searchsorted(self.ptr, empty_cells, right=True) - 1
        return torch.zeros(len(self), dtype=torch.bool).index_fill(0, rows, True)

    def _with_texts(self, texts: list[str]) -> Rows:
        distinct, code = factorize(texts)
        return replace(self, texts=distinct, code=code[self.code])


def factorize(texts: Iterable[str]) -> tuple[list[str], Tensor]:
    """The distinct texts in order of first appearance, and each text's index among them."""
    # pandas.factorize would merge texts that are equal up to a NUL character.
    codes: dict[str, int] = defaultdict(count().__next__)
    code = _tensor([codes[text] for text in texts])
    return list(codes), code


def _tensor(numbers: Sequence[int]) -> Tensor:
    return torch.from_numpy(np.asarray(numbers, dtype=np.int64))
