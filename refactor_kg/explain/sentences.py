"""Facts in plain English, as far as a relation's name allows."""

import re
from collections.abc import Sequence

_WORD_BREAK = re.compile(r"_+|(?<=[a-z])(?=[A-Z][a-z])")
_PLAIN = re.compile(r"[A-Za-z][A-Za-z_ ]*")
_COUNTABLE = re.compile(r"[a-z ]+([a-rt-z]|ss)")
_VERB = re.compile(r"is|was|has|\w+[^isu]s|\w{2,}[^e]ed|wrote|made|won|sang")
_NOUNS = ("series", "species", "alias", "genres", "tags", "keywords", "authors", "categories")
_PREPOSITIONS = ("by", "of", "in", "on", "at", "to", "for", "from", "with", "as", "about")


def clause(head: str, relation: str, tail: str) -> str:
    """`Alien is directed by Scott`, `Alien stars Weaver`, or `the genre of Alien is horror`."""
    tail = tail.removeprefix(f"{relation}: ")  # As `from_table` names a column's ranges.
    if not _PLAIN.fullmatch(relation):
        return f"the {relation} of {head} is {tail}"
    words = _WORD_BREAK.sub(" ", relation).lower().split()
    phrase, first, last = " ".join(words), words[0], words[-1]
    is_verb = bool(_VERB.fullmatch(first)) and first not in _NOUNS
    if last in _PREPOSITIONS and (not is_verb or (first.endswith("ed") and last != "in")):
        return f"{head} is {phrase} {tail}"
    return f"{head} {phrase} {tail}" if is_verb else f"the {phrase} of {head} is {tail}"


def counted(count: int, kind: str) -> str:
    """`1,412 compounds` or `3 side effects`; for a type that may have no plural, `7 of type Q5`."""
    noun = _WORD_BREAK.sub(" ", kind).lower()
    if not _COUNTABLE.fullmatch(noun) or kind.isupper() or " of " in noun:
        return f"{count:,} of type {kind}"
    if count != 1:
        noun = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(ss|x|ch|sh)$", r"\1e", noun)) + "s"
    return f"{count:,} {noun}"


def sentence(clauses: Sequence[str]) -> str:
    *others, last = clauses
    return f"{', '.join(others)}, and {last}." if others else f"{last}."
