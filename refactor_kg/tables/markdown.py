"""Taking Markdown off a table or a list, as language models write them. Lines keep their place."""

import re
from collections.abc import Sequence

from refactor_kg.errors import warn
from refactor_kg.facts.names import quote_some

IN_BRACKETS = r"\(((?:[^()]|\([^()]*\))*+)\)"

_FENCE = re.compile(r"^ *```[\w+-]*[ \t]*$", re.MULTILINE)
_EMPHASIS = re.compile(r"(?<=\|) *(\*\*|`)([^|*`]+)\1 *(?=\|)")
_LIST_ITEM = re.compile(r" *(?:[-*•]|\d+[.)]) +(?=[^\t]*(?:, | \| ))([^\t]*)")
_TUPLE = re.compile(rf" *(?=[^\t]*[,|;])(?:{IN_BRACKETS}|\[([^\[\]]*)\])[,;.]? *")
_SINGLE_QUOTED = re.compile(r"""( *"[^"]*")|(?:^|(?<=,)) *'((?:[^'\\]|\\.)*+)'(?= *(?:,|$))""")


def inside_fences(text: str, place: str) -> str:
    """Without the fences of code blocks, and without the prose around them."""
    first = _FENCE.search(text) if "```" in text else None
    if not first or text.count('"', 0, first.start()) % 2:  # A quoted cell may hold Markdown.
        return text
    parts = _FENCE.split(text)
    if len(parts) % 2 == 0:  # A fence lacks its partner, so nothing tells inside from outside.
        return "".join(parts)
    prose, line = [], 1
    for at, part in enumerate(parts):
        if at % 2 == 0:
            prose += [n for n, words in enumerate(part.split("\n"), line) if words.strip()]
            parts[at] = "\n" * part.count("\n")
        line += part.count("\n")
    if prose:
        message = f"Left out the text outside the ``` fences: {place} {quote_some(prose, 50)}."
        warn(message)
    return "".join(parts)


def without_markup(text: str, sample: str, place: str) -> str:
    """Without what most lines of the sample have: list markers, brackets, a table's emphasis."""
    top = [line for line in sample.split("\n") if line.strip()]
    if is_usual([line.startswith("|") and line.endswith("|") for line in top]):
        return _EMPHASIS.sub(r"\2", text)
    if is_usual(items := list(map(_LIST_ITEM.fullmatch, top))):
        example = next(filter(None, items))
        message = (
            f"{place} {sample.split('\n').index(example[0]) + 1} and on: read as a list, so "
            f"{example[0][: example.start(1)]!r} and the like are no part of a name. If they are, "
            "put double quotes around those names."
        )
        warn(message)
        top, text = (
            list(map(_without_marker, top)),
            "\n".join(map(_without_marker, text.split("\n"))),
        )
    if is_usual(list(map(_TUPLE.fullmatch, top))):
        return "\n".join(map(_without_brackets, text.split("\n")))
    return text


def is_usual(matches: Sequence[object]) -> bool:
    """Whether most lines match. One line makes no pattern."""
    return sum(map(bool, matches)) > max(1, len(matches) / 2)


def _without_marker(line: str) -> str:
    return found[1] if (found := _LIST_ITEM.fullmatch(line)) else line


def _without_brackets(line: str) -> str:
    if not (found := _TUPLE.fullmatch(line)):
        return line
    return _SINGLE_QUOTED.sub(_double_quoted, found[1] or found[2] or "")


def _double_quoted(cell: re.Match[str]) -> str:
    return cell[1] or '"{}"'.format(re.sub(r"\\(['\\])", r"\1", cell[2]).replace('"', '""'))
