"""Rows of text cells as integer tensors, so that millions of them are checked without a loop."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact_table import common_arity, expand_ranges, offsets
from refactor_kg.facts.interning import EMPTY, Interner
from refactor_kg.facts.names import clean, quote

BATCH_ROWS = 1024  # Few enough to stay in the processor's cache.

NumberedRow = tuple[int, Sequence[str]]


class Batch(NamedTuple):
    """Some rows' numbers and widths, and all their cells in one list."""

    numbers: list[int]
    widths: list[int]
    cells: list[str]

    @classmethod
    def of(cls, numbered_rows: Iterable[NumberedRow]) -> Iterator[Batch]:
        remaining = iter(numbered_rows)
        while True:
            batch = cls([], [], [])
            for number, row in islice(remaining, BATCH_ROWS):
                batch.numbers.append(number)
                batch.widths.append(len(row))
                batch.cells.extend(row)
            if not batch.numbers:
                return
            yield batch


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
        return cls.from_batches(Batch.of(numbered_rows), place)

    @classmethod
    def from_batches(cls, batches: Iterable[Batch], place: str) -> Rows:
        interner = Interner()
        codes, widths, numbers = array("q"), array("q"), array("q")
        for batch in batches:
            codes.frombytes(interner.encode(batch.cells).tobytes())
            widths.fromlist(batch.widths)
            numbers.fromlist(batch.numbers)
        raw = cls(interner.texts, _tensor(codes), offsets(_tensor(widths)), _tensor(numbers), place)
        cleaned = [clean(text) for text in raw.texts]
        return raw if cleaned == raw.texts else raw.with_texts(cleaned)

    def __len__(self) -> int:
        return len(self.number)

    @cached_property
    def width(self) -> Tensor:
        return _tensor(np.diff(self.ptr.numpy()))

    @cached_property
    def matrix(self) -> NDArray[np.int64] | None:
        """`[rows, width]` if all are equally wide. numpy copies it several times faster."""
        width = common_arity(self.width)
        return self.code.numpy().reshape(-1, width) if width else None

    def cells(self, row: int) -> list[str]:
        return [self.texts[code] for code in self.code[self.ptr[row] : self.ptr[row + 1]].tolist()]

    def where(self, row: int) -> str:
        return f"{self.place} {int(self.number[row])}"

    def refuse(self, faulty: Tensor, cause: str, *remedies: Remedy) -> None:
        """Raise an error about the first row that this mask marks, if there is one."""
        if faulty.any():
            row, others = int(faulty.nonzero()[0]), int(faulty.sum()) - 1
            more = f" (and {others:,} more)" if others else ""
            message = f"{self.where(row)}{more}: the row {quote(self.cells(row))} {cause}"
            raise InputError(message, *remedies)

    def column(self, position: int) -> Tensor:
        """Each row's cell at this position, or `EMPTY` where the row is shorter."""
        cell = (self.ptr[:-1] + position).clamp_(max=len(self.code) - 1)
        return self.code[cell].masked_fill_(self.width <= position, EMPTY)

    def pick(self, positions: Sequence[int]) -> Rows:
        """Only these columns, in this order."""
        if self.matrix is not None and max(positions) < self.matrix.shape[1]:
            code = torch.from_numpy(self.matrix.take(positions, axis=1))
        else:
            code = torch.stack([self.column(position) for position in positions], dim=1)
        ptr = _tensor(np.arange(0, code.numel() + 1, len(positions)))
        return replace(self, code=code.flatten(), ptr=ptr)

    def keep(self, width: Tensor) -> Rows:
        """Each row's first `width` cells. A row that is left with none is dropped."""
        if torch.equal(width, self.width) and width.numpy().all():
            return self
        kept = width > 0
        _, cells = expand_ranges(self.ptr[:-1], width)
        return replace(
            self, code=self.code[cells], ptr=offsets(width[kept]), number=self.number[kept]
        )

    def trimmed(self) -> Rows:
        """Without the empty cells at the end of each row, and so without blank rows."""
        if self.code.numpy().all():  # EMPTY is 0.
            return self.keep(self.width)
        row, position = expand_ranges(torch.zeros_like(self.number), self.width)
        filled_width = (position + 1) * (self.code != EMPTY)
        return self.keep(torch.zeros_like(self.number).scatter_reduce(0, row, filled_width, "amax"))

    def has_empty_cell(self) -> Tensor:
        empty_cells = _tensor(np.flatnonzero(self.code.numpy() == EMPTY))
        rows = torch.searchsorted(self.ptr, empty_cells, right=True) - 1
        return torch.zeros(len(self), dtype=torch.bool).index_fill(0, rows, True)

    def with_texts(self, texts: list[str]) -> Rows:
        """With each text replaced by its counterpart here. Equal ones get one code."""
        distinct, code = factorize(texts)
        return replace(self, texts=distinct, code=code[self.code])


def factorize(texts: Iterable[str]) -> tuple[list[str], Tensor]:
    """The distinct texts in order of first appearance, and each text's index among them."""
    # pandas.factorize would merge texts that are equal up to a NUL character.
    codes: dict[str, int] = defaultdict(count().__next__)
    code = _tensor([codes[text] for text in texts])
    return list(codes), code


def _tensor(numbers: ArrayLike) -> Tensor:
    return torch.from_numpy(np.asarray(numbers, dtype=np.int64))
