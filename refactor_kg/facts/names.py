"""What a name is: trimmed, NFC-normalised text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral

from refactor_kg.errors import InputError, warn

_SURROGATE = re.compile("[\ud800-\udfff]")
# Curly quotes and dashes become plain ones, and characters without width go.
_AS_TYPED = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---", "\u00ad\u200b\u2060\ufeff"
)
_LONGEST_QUOTE = 120


def clean(text: str) -> str:
    if text.isascii():
        return text.strip()
    if _SURROGATE.search(text):
        raise InputError(f"{quote(text)} isn't valid Unicode text.")
    return unicodedata.normalize("NFC", text).strip()


def as_name(value: object) -> str:
    """The name that this text or whole number stands for."""
    if not isinstance(value, str | Integral):
        raise InputError(f"A name must be text or a whole number, not {quote(value)}.")
    name = clean(str(value))
    if not name:
        raise InputError("A name can't be empty.")
    return name


def as_names(values: Iterable[object]) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"Expected a list of names, not {quote(values)}.")
    return [(type(value) is str and clean(value)) or as_name(value) for value in values]


def quote(value: object) -> str:
    """A value as a message shows it: short, and without control characters."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"


def quote_some(values: Collection[object], most: int = 5) -> str:
    shown = ", ".join(map(quote, islice(values, most)))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def warn_of_lookalikes(names: Collection[str], kind: str) -> None:
    """Show the names that are probably meant as one.

    Of punctuation, only a last full stop is ignored: ids such as /m/0_fj and /m/0fj are two.
    """
    keys = ["".join(without_styling(name).split()).removesuffix(".") for name in names]
    if len(set(keys)) == len(keys):
        return
    by_key = defaultdict(list)
    for key, name in zip(keys, names, strict=True):
        by_key[key].append(name)
    groups = [group for group in by_key.values() if len(group) > 1]
    warn(
        f"These {kind} names differ only in case, spacing or punctuation, and stay distinct: "
        f"{quote_some(groups, most=10)}."
    )


def without_styling(name: str) -> str:
    """In lower case, and without what a word processor or an input method makes of a text."""
    plain = name if name.isascii() else unicodedata.normalize("NFKC", name).translate(_AS_TYPED)
    return plain.casefold()
