"""Alchemy text as statements, each of which knows where it stands in its file."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from refactor_kg.errors import InputError
from refactor_kg.facts import syntax
from refactor_kg.facts.names import quote

if TYPE_CHECKING:
    from lark import Token, Tree

_STRING = r'"(?:[^"\\\n]|\\.)*"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_UNFINISHED = ("^", "&", "|", "=>", ",", "{", "(", "=", " v", ")v")
_CONTINUATION = re.compile(r"\s*(?:[\^&|){},]|<?=>|v\s+[^\s=])")

# A predicate and its bracket, as opposed to a bracket after a weight, `v` or `EXIST y`.
_OPEN_ATOM = r"\b(?!v\b)[^\W\d]\w*\("

STAR_IN_FORMULA = "the * prefix belongs to a declaration; write a formula once for each sign"

# Looked for only in a statement that doesn't parse, to say why.
_CAUSES = {
    r"(?i)\bforall\s": "FORALL isn't supported; free variables are universal already",
    r"(?i)\bexists?\s*[!=]": "counting quantifiers aren't supported; declare an argument with !",
    r"^\s*#": "directives such as #include aren't supported; a comment starts with //",
    r"^\s*---": "several databases in one file (---) aren't supported; pass a list of files",
    r"\*\s*\w+\s*\(": STAR_IN_FORMULA,
    r"^\s*-?(?:log|exp)\s*\(|^\s*[\d.]+[*/]": "computed weights aren't supported; write a number",
    r"^\s*-?\d+,\d+\s": "decimal commas aren't supported; write the number with a point",
    r"->|:-|<-|&&|\|\||~|[¬∧∨→⇒↔⇔]|\)\s*(?:V|(?i:and|or))\s|(?i:\bnot)\s+\w+\(": (
        "the operators are !, ^ or &, v or |, => and <=>"
    ),
    r"(?i)^\s*[-+]?inf(?:inity)?\s": "a hard formula has no weight and ends with a period",
    r"(?i)\bexists?\s+\w+\(": "EXIST needs its variables first, as in EXIST y Friends(x, y)",
    rf"{_OPEN_ATOM}(?:[^()]*,)?\s*\w+\s*\(|^\s*[^\W\d]\w*\s+(?:=\s*)?\w+\s*\(": (
        "functions aren't supported; use a predicate with a ! argument"
    ),
    r"\w\s*[<>]=?\s*\w": "arithmetic comparisons aren't supported",
    r"\w\?\s*[,)]": "at-most-one arguments (?) aren't supported; write a hard formula",
    r"[“”‘’]": "curly quotes aren't supported; put straight ones (\") around a name",
    r"=>[^()]*(?:\([^()]*\)[^()]*?)*=>": "a chain of => or <=> is ambiguous without brackets",
    r"^\s*[^\W\d]\w*\s*$|\w\(\s*\)": "predicates without arguments aren't supported",
    r"\)\s*[\d.]*\d\s*$": "a weight or a probability goes first on its line",
    r"\)\s*[.,;]?\s*!?(?!v\b)\w+\(": "two atoms need an operator between them, or a line each",
    rf"{_OPEN_ATOM}[^()]*\w +\w[^()]*\)": (
        "arguments need commas between them, and a name with spaces needs double quotes"
    ),
}
_LONGEST_DIAGNOSED = 2000


class Statement(NamedTuple):
    text: str
    source: str
    line: int

    def parse(self, start: str) -> Tree:
        from lark import UnexpectedInput

        try:
            return syntax.parser(start).parse(self.text)
        except UnexpectedInput as error:
            position, problem = syntax.describe(error, self.text)
        text = re.sub(_STRING, "S", self.text[:_LONGEST_DIAGNOSED])
        causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, text))
        if cause := next(causes, None):
            problem = f"{problem}: {cause}"
        raise self.error(problem, position)

    def error(self, problem: str, at: int | Token | None = None) -> InputError:
        if at is None:
            at = len(self.text) - len(self.text.lstrip())
        before = self.text[: at if isinstance(at, int) else at.start_pos]
        line, column = self.line + before.count("\n"), len(before) - before.rfind("\n")
        return InputError(
            f"{self.source}, line {line}, column {column}: {problem} "
            f"(in {quote(self.text.strip())})."
        )


def lines_without_comments(text: str, source: str) -> list[str]:
    """Comments become spaces, so that lines and columns stay where they were."""
    if not isinstance(text, str):
        raise InputError(f"Expected text, not {quote(text)}.")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def blanked(match: re.Match[str]) -> str:
        found = match[0]
        if found.startswith("/*") and not found[2:].endswith("*/"):
            line = 1 + text.count("\n", 0, match.start())
            raise InputError(f"{source}, line {line}: this comment has no closing */.")
        return found if found.startswith('"') else re.sub(".", " ", found)

    return (_STRING_OR_COMMENT.sub(blanked, text) if "/" in text else text).split("\n")


def statements(lines: list[str], source: str) -> Iterator[Statement]:
    """One for each line, except that an operator, comma or bracket at a line break joins two."""
    first, last = None, 0
    for number, line in enumerate(lines):
        if not line or line.isspace():
            continue
        if first is None:
            first = number
        elif not (lines[last].rstrip().endswith(_UNFINISHED) or _CONTINUATION.match(line)):
            yield Statement("\n".join(lines[first : last + 1]), source, first + 1)
            first = number
        last = number
    if first is not None:
        yield Statement("\n".join(lines[first : last + 1]), source, first + 1)
