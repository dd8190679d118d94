"""Which columns of a table hold a fact's relation and entities."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from refactor_kg.errors import InputError, Remedy
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.names import as_name, clean, quote

HEAD_WORDS = ("head", "subject", "source")
RELATION_WORDS = ("relation", "predicate")
TAIL_WORDS = ("tail", "object", "target")
NAME_THE_COLUMNS = "columns=(head, relation, tail)"

_NUMBERED_ENTITY = re.compile(r"entity_(\d{1,3})")


def header_word(label: object) -> str:
    """A column's label, as it is compared."""
    return clean(str(label)).casefold()


@dataclass(frozen=True)
class Columns:
    """Where a row's fact stands."""

    positions: tuple[int, ...] | None  # The relation and then the entities; None is every cell.
    is_ragged: bool = False  # Facts may have fewer entities than there are columns.
    is_text: bool = False  # The one position holds a whole fact, as text.
    width: int | None = None  # The most cells that a row may have.


@dataclass(frozen=True)
class Layout:
    """The caller's `layout=` and `columns=`."""

    is_nary: bool
    names: tuple[str, ...] = ()
    positions: tuple[int, ...] = ()

    @classmethod
    def of(cls, layout: str, columns: Iterable[Any] | None) -> Layout:
        if layout not in ("triples", "nary"):
            raise InputError(f"layout must be 'triples' or 'nary', not {quote(layout)}.")
        is_nary = layout == "nary"
        if columns is None:
            return cls(is_nary)
        is_listed = isinstance(columns, Iterable) and not isinstance(columns, str | set | dict)
        given = tuple(columns) if is_listed else ()
        if (2 if is_nary else 3) <= len(given) <= MAX_ARITY + 1:
            if all(isinstance(column, str) for column in given):
                return cls(is_nary, names=tuple(as_name(name).casefold() for name in given))
            are_positions = all(isinstance(c, Integral) and 0 <= int(c) < 2**31 for c in given)
            if are_positions and len(set(given)) == len(given) and (is_nary or len(given) == 3):
                return cls(is_nary, positions=tuple(map(int, given)))
        parts = "the relation and then the entities" if is_nary else "the head, relation and tail"
        raise InputError(
            f"columns must list {parts}, by name or by position from 0, not {quote(columns)}."
        )

    @property
    def is_stated(self) -> bool:
        """Whether the caller gave `columns=`."""
        return bool(self.names or self.positions)

    def under(self, header: Sequence[str]) -> Columns | None:
        """The columns that this row announces, or None if it isn't a header."""
        words = [header_word(cell) for cell in header]
        while words and not words[-1]:
            words.pop()
        if self.names:
            return self._named_columns(words)
        if words in (["h", "r", "t"], ["s", "p", "o"]) and not self.is_nary:
            words = ["head", "relation", "tail"]
        found = _triple_columns(words) or _numbered_columns(words) or self._nary_columns(words)
        if found and self.positions:
            return self._in_order(self.positions, len(words))
        return found

    def without_header(self) -> Columns | None:
        """The columns of a table that has no header, or None if `columns=` needs one."""
        if self.names:
            return _triple_columns(self.names)
        if self.positions:
            return self._in_order(self.positions, None)
        return Columns(None, is_ragged=True) if self.is_nary else self._in_order((0, 1, 2), 3)

    def text_column(self, header: Sequence[str]) -> Columns | None:
        """The `fact` column, if this row has one and the caller asked for no others."""
        words = [header_word(cell) for cell in header]
        if "fact" not in words or self.is_stated:
            return None
        return Columns((_position("fact", words),), is_text=True, width=len(words))

    def _named_columns(self, words: Sequence[str]) -> Columns | None:
        if not all(name in words for name in self.names):
            return None
        if len(self.names) > 3 and not self.is_nary:
            return _triple_columns(words)
        return self._in_order([_position(name, words) for name in self.names], len(words))

    def _nary_columns(self, words: Sequence[str]) -> Columns | None:
        if self.is_nary and len(words) > 1 and words[0] in RELATION_WORDS:
            return Columns(None, is_ragged=True, width=len(words))
        return None

    def _in_order(self, positions: Sequence[int], width: int | None) -> Columns:
        if self.is_nary:
            return Columns(tuple(positions), is_ragged=True, width=width)
        head, relation, tail = positions
        return Columns((relation, head, tail), width=width)


def _triple_columns(words: Sequence[str]) -> Columns | None:
    relations = [word for word in RELATION_WORDS if word in words]
    pairs = [(h, t) for h in HEAD_WORDS for t in TAIL_WORDS if h in words and t in words]
    if not relations or not pairs:
        return None
    # In "head, relation, tail, source", the source is an extra column.
    usual = [pair for pair in zip(HEAD_WORDS, TAIL_WORDS, strict=True) if pair in pairs]
    (head, tail), *other_pairs = usual or pairs
    if other_pairs or len(relations) > 1:
        raise InputError(
            f"the header {quote(list(words))} can be read in two ways. Pass {NAME_THE_COLUMNS}.",
            Remedy.COLUMNS,
        )
    positions = tuple(_position(word, words) for word in (relations[0], head, tail))
    return Columns(positions, width=len(words))


def _numbered_columns(words: Sequence[str]) -> Columns | None:
    """The header that `to_pandas` gives n-ary facts: relation, entity_1, entity_2, …"""
    numbered = {int(m[1]): m[0] for m in map(_NUMBERED_ENTITY.fullmatch, words) if m}
    if "relation" not in words or not numbered:
        return None
    names = ["relation", *(numbered[number] for number in sorted(numbered))]
    positions = tuple(_position(name, words) for name in names)
    return Columns(positions, is_ragged=True, width=len(words))


def _position(word: str, words: Sequence[str]) -> int:
    if words.count(word) > 1:
        raise InputError(f"two columns are called {quote(word)}. Rename one of them.")
    return words.index(word)
