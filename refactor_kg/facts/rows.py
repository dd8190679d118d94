"""Rows of text cells as integer tensors, so that millions of them are checked without a loop."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact_table import common_arity, expand_ranges, offsets
from refactor_kg.facts.names import clean, quote

EMPTY = 0  # The code of an empty cell.

type NumberedRow = tuple[int, Sequence[str]]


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
        code_of: dict[str, int] = defaultdict(count(EMPTY + 1).__next__, {"": EMPTY})
        codes, ptr, numbers = array("q"), array("q", [0]), array("q")
        for number, cells in numbered_rows:
            codes.extend(map(code_of.__getitem__, cells))
            ptr.append(len(codes))
            numbers.append(number)
        raw = cls(list(code_of), _tensor(codes), _tensor(ptr), _tensor(numbers), place)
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
        return self._has(EMPTY)

    def rows_with(self, text: str) -> list[int]:
        """For one of `texts`."""
        return self._has(self.texts.index(text)).nonzero().flatten().tolist()

    def blanked(self, texts: frozenset[str]) -> Rows:
        """With empty cells in place of these."""
        if texts.isdisjoint(self.texts):
            return self
        return self.with_texts(["" if text in texts else text for text in self.texts])

    def with_texts(self, texts: list[str]) -> Rows:
        """With each text replaced by its counterpart here. Equal ones get one code."""
        distinct, code = factorize(texts)
        return replace(self, texts=distinct, code=code[self.code])

    def _has(self, code: int) -> Tensor:
        cells = _tensor(np.flatnonzero(self.code.numpy() == code))
        rows = torch.searchsorted(self.ptr, cells, right=True) - 1
        return torch.zeros(len(self), dtype=torch.bool).index_fill(0, rows, True)


def factorize(texts: Iterable[str]) -> tuple[list[str], Tensor]:
    """The distinct texts in order of first appearance, and each text's index among them."""
    # pandas.factorize would merge texts that are equal up to a NUL character.
    codes: dict[str, int] = defaultdict(count().__next__)
    code = _tensor([codes[text] for text in texts])
    return list(codes), code


def _tensor(numbers: ArrayLike) -> Tensor:
    return torch.from_numpy(np.asarray(numbers, dtype=np.int64))
