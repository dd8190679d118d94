"""The names of a graph's entities or relations."""

import difflib
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import count, repeat
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts.names import as_name, as_names, clean, quote, quote_some

UNKNOWN = -1

_SHORTLIST = 500
_COMPARED_CHARACTERS = 200


class Vocabulary:
    """A graph's `entities` or `relations`: distinct names by id. It never changes.

    `vocabulary[id]` gives a name, and `len`, `in` and iteration work as for a list. Equality
    compares the names alone, without their labels and types.

    Args:
        names: In the order of their ids.
        kind: What errors call one of them, such as `"entity"`.

    Example:
        >>> entities = rk.KnowledgeGraph.from_facts(["knows(ada, bob)"]).entities
        >>> entities[0], entities.index("bob"), entities.names([1, 0])
        ('ada', 1, ['bob', 'ada'])
        >>> entities.ids(["bob", "eve"]), entities.hashes().shape
        (tensor([ 1, -1]), torch.Size([2]))
    """

    # It isn't a `Sequence`, because PyG would then visit every name in `.to()` and `.clone()`.

    def __init__(self, names: Iterable[str], kind: str) -> None:
        if kind not in ("entity", "relation", "user", "item"):
            raise InputError(f"kind must be entity, relation, user or item, not {quote(kind)}.")
        self.kind = kind
        self.labels: Mapping[str, str] = {}
        self.types: Mapping[str, str] = {}
        self._names = tuple(as_names(names))
        self._ids = dict(zip(self._names, count()))
        if len(self._ids) < len(self._names):
            repeated = next(name for i, name in enumerate(self._names) if self._ids[name] != i)
            raise InputError(
                f"The {kind} {quote(repeated)} is listed twice. Spaces around a name don't count."
            )

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, index: int) -> str:
        return self._names[index]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and clean(name) in self._ids

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list | tuple):
            return self._names == tuple(other)
        if isinstance(other, Vocabulary):
            return self.kind == other.kind and self._names == other._names
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._names)

    def __repr__(self) -> str:
        return f"Vocabulary({self.kind}: {quote_some(self._names) or 'none'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._names, self.kind), {"labels": self.labels, "types": self.types}

    def __deepcopy__(self, memo: object) -> Vocabulary:
        return self

    def index(self, name: str) -> int:
        """Look up one name. If it is unknown, the error suggests similar ones.

        Args:
            name: A name, or else a label.

        Returns:
            Its id.
        """
        name = self.name_for(as_name(name))
        if name in self._ids:
            return self._ids[name]
        hint = did_you_mean(name, [*self._names, *self._only_labels()])
        raise UnknownNameError(f"Unknown {self.kind} {quote(name)}.{hint}")

    def name_for(self, text: str) -> str:
        """The name that a label stands for. A name, or an unknown text, stays as it is."""
        if text in self._ids or text not in self._named:
            return text
        if (name := self._named[text]) is not None:
            return name
        sharing = [name for name, label in self.labels.items() if label == text]
        raise InputError(
            f"The {self.kind} label {quote(text)} is shared by {quote_some(sharing, most=20)}. "
            "Use one of these names."
        )

    def label(self, name: str) -> str:
        """The name's label, or the name if it has none."""
        return self.labels.get(name, name)

    def described(
        self, labels: Mapping[str, str] | None = None, types: Mapping[str, str] | None = None
    ) -> Vocabulary:
        """With these in place of its own. Their keys must be among the names."""
        other = Vocabulary((), self.kind)
        vars(other).update(vars(self))
        vars(other).pop("_named", None)
        other.labels = self.labels if labels is None else labels
        other.types = self.types if types is None else types
        return other

    def described_like(self, other: Vocabulary) -> Vocabulary:
        """With the other's label and type for each name that has none."""

        def filled(own: Mapping[str, str], theirs: Mapping[str, str]) -> Mapping[str, str]:
            if own is theirs or not theirs:
                return own
            return {name: text for name, text in theirs.items() if name in self._ids} | dict(own)

        labels, types = filled(self.labels, other.labels), filled(self.types, other.types)
        is_same = labels is self.labels and types is self.types
        return self if is_same else self.described(labels, types)

    def ids(self, names: Iterable[str]) -> Tensor:
        """Look up many names.

        Args:
            names: The names. Labels don't count.

        Returns:
            Each one's id, or -1 if it is unknown.
        """
        if self._starts_with(names):
            return torch.arange(len(names))
        cleaned = names if isinstance(names, Vocabulary) else as_names(names)
        ids = map(self._ids.get, cleaned, repeat(UNKNOWN))
        return torch.from_numpy(np.fromiter(ids, np.int64, len(cleaned)))

    def names(self, ids: Tensor | Sequence[int]) -> list[str]:
        """Turn ids into names.

        Args:
            ids: The ids.

        Returns:
            Each one's name.
        """
        places = ids.cpu().numpy() if isinstance(ids, Tensor) else np.asarray(ids, np.int64)
        if not len(places):
            return []
        if not 0 <= places.min() <= places.max() < len(self):
            raise InputError(f"The {self.kind} ids must be from 0 to {len(self) - 1}.")
        return self._array[places].tolist()

    def hashes(self) -> Tensor:
        """Give each name a number that is the same in every graph and every release.

        Returns:
            The 8-byte BLAKE2b digest of its UTF-8, as a signed little-endian number.
        """
        return self._hashes.clone()

    def extended(self, names: Iterable[str]) -> Vocabulary:
        """These names and ids, followed by the given names that are new."""
        longer = self._extended(names)
        return longer.described_like(names) if isinstance(names, Vocabulary) else longer

    def _extended(self, names: Iterable[str]) -> Vocabulary:
        if self._starts_with(names):
            return self
        if isinstance(names, Vocabulary) and names.kind == self.kind and names._starts_with(self):
            return self._describing(names)
        cleaned = names if isinstance(names, Vocabulary) else as_names(names)
        new = dict.fromkeys(name for name in cleaned if name not in self._ids)
        if not new:
            return self
        longer = Vocabulary((), self.kind)
        longer._names, longer._ids = (*self._names, *new), self._ids.copy()
        longer._ids.update(zip(new, count(len(self))))
        return self._describing(longer)

    def _describing(self, longer: Vocabulary) -> Vocabulary:
        is_plain = not (self.labels or self.types or longer.labels or longer.types)
        return longer if is_plain else longer.described(self.labels, self.types)

    def _only_labels(self) -> Iterator[str]:
        return (label for label in self._named if label not in self._ids)

    def _starts_with(self, names: object) -> TypeGuard[Vocabulary]:
        """True of a graph's splits and unions, which then need no look-up for each name."""
        if not isinstance(names, Vocabulary) or len(names) > len(self):
            return False
        return names is self or names._names == self._names[: len(names)]

    @cached_property
    def _named(self) -> dict[str, str | None]:
        """Each label's name, or None if several share it."""
        named: dict[str, str | None] = {}
        for name, label in self.labels.items():
            named[label] = None if label in named else name
        return named

    @cached_property
    def _array(self) -> np.ndarray:
        return np.fromiter(self._names, object, len(self))

    @cached_property
    def _hashes(self) -> Tensor:
        digests = (blake2b(name.encode(), digest_size=8).digest() for name in self)
        return torch.from_numpy(np.fromiter(digests, "S8", len(self)).view("<i8").astype(np.int64))


def did_you_mean(name: str, names: Sequence[str]) -> str:
    """A question to append to an error, or "" if none of the names is near."""
    near = " or ".join(map(quote, _nearest(name, names)))
    return f" Did you mean {near}?" if near else ""


def _nearest(name: str, names: Sequence[str]) -> list[str]:
    wanted = name.casefold()[:_COMPARED_CHARACTERS]
    folded = [other.casefold()[:_COMPARED_CHARACTERS] for other in names]
    shortlist = defaultdict(list)  # Names that differ only in case are equally near.
    for place in _shortlist(wanted, folded):
        shortlist[folded[place]].append(names[place])
    close = difflib.get_close_matches(wanted, shortlist)
    containing = [other for other in shortlist if wanted in other]
    with_word = [other for other in containing if wanted in other.split()]
    best = list(dict.fromkeys([*close[:1], *with_word, *(close or containing)]))[:3]
    return [near for other in best for near in shortlist[other][:3]]


def _shortlist(wanted: str, names: Sequence[str]) -> list[int]:
    """The names worth an exact comparison: a typo leaves most pieces of a name intact."""
    score = -1e-3 * np.abs(np.fromiter(map(len, names), np.int64) - len(wanted))
    length = max(2, len(wanted) // 4)
    for start in np.linspace(0, max(0, len(wanted) - length), 6).round().astype(int):
        piece = wanted[start : start + length]
        score += np.fromiter(map(operator.contains, names, repeat(piece)), bool)
    return np.argsort(-score, kind="stable")[:_SHORTLIST].tolist()
