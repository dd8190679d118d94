"""Reading and writing the text that `grammar.lark` describes."""

import json
import re
from functools import cache
from typing import TYPE_CHECKING

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote

if TYPE_CHECKING:
    from lark import Lark, Token, Tree, UnexpectedInput

OTHER_NEGATION = re.compile(r"not[\s(]|[~¬]|\\\+", re.IGNORECASE)
NEGATION_ADVICE = "To negate, put ! before the atom, as in !born_in(?y, London)."

_RESERVED = re.compile(r'[(),"?&|!]')
_TERMINAL_WORDS = {
    "RELATION": "a relation",
    "ENTITY": "a name",
    "WEIGHT": "a number",
    "WORD": "a name",
    "VARIABLE": "a ?variable",
    "OPEN_SLOT": "'?'",
    "NOT": "'!'",
    "_AND": "'^'",
    "_OR": "'v'",
    "_IMPLIES": "'=>'",
    "_IFF": "'<=>'",
    "EQUAL": "'='",
    "PERIOD": "'.'",
    "LPAR": "'('",
    "COMMA": "','",
    "RPAR": "')'",
    "LBRACE": "'{'",
    "RBRACE": "'}'",
}
_QUERY_WORDS = {"_AND": "'&'", "_OR": "'|'", "_IMPLIES": "", "_IFF": ""}
_EXAMPLES = {
    "fact": 'born_in(Ada Lovelace, "London (UK)")',
    "query": 'works_at(?x, "Acme (UK)") & (knows(?x, ?y) | knows(?y, ?x)) & !born_in(?y, London)',
}
_FAULT = "\0"  # Marks, for the patterns below, where a query stops making sense.
_QUERY_SLIPS = {
    rf"{_FAULT}(?:<>|≠|[~/]=)": "For 'is not', write !=, as in ?y != ada.",
    rf"{_FAULT}\?\s*[,)]": (
        "A query's open slot is a variable with a name, such as ?y. A bare ? is for predict."
    ),
    rf"=\s*\w[^\s&|()=]*\s+{_FAULT}(?!(?:and|or)\s)\w": (
        'After = or !=, a name with spaces needs double quotes, as in ?y != "Bob Smith".'
    ),
    rf"(?:\bnot|[~¬])\s*\([^(),]*{_FAULT}\(": NEGATION_ADVICE,
}


def write_name(name: str) -> str:
    """The name, in double quotes if it needs them. The result has no control characters."""
    if name.isprintable() and not _RESERVED.search(name):
        return name
    return in_quotes(name)


def in_quotes(name: str) -> str:
    escaped = (json.dumps(char, ensure_ascii=not char.isprintable())[1:-1] for char in name)
    return f'"{"".join(escaped)}"'


def read_name(token: Token) -> str:
    return json.loads(token, strict=False) if token.type == "QUOTED" else str(token)


def parse(text: str, start: str) -> Tree:
    """The tree of `text`, read by the grammar's rule `start`."""
    from lark import UnexpectedInput

    try:
        return parser(start).parse(text)
    except UnexpectedInput as error:
        position, problem = describe(error, text, _QUERY_WORDS if start == "query" else {})
        raise InputError(
            f"Can't read {quote(text)} as a {start}: at column {position + 1}, {problem}. "
            f"{_advice(text, start, position)}"
        ) from None


def _advice(text: str, start: str, position: int) -> str:
    near = f"{text[:position][-200:]}{_FAULT}{text[position:][:200]}"
    for pattern, advice in _QUERY_SLIPS.items() if start == "query" else ():
        if re.search(pattern, near, re.IGNORECASE):
            return advice
    return (
        f"Write it like {_EXAMPLES[start]}, with double quotes around a name that has "
        "commas or brackets."
    )


@cache
def parser(start: str) -> Lark:
    from lark import Lark

    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", start=start)


def describe(
    error: UnexpectedInput, text: str, spelling: dict[str, str] | None = None
) -> tuple[int, str]:
    """The position of a syntax error, and what was expected there."""
    accepted = error.interactive_parser.accepts()
    spelled = _TERMINAL_WORDS | (spelling or {})
    words = [word for terminal, word in spelled.items() if word and terminal in accepted]
    ended = hasattr(error, "token") and error.token.type == "$END"
    position = len(text) if ended else error.pos_in_stream or 0
    found = "the end" if ended else quote(text[position])
    if found == quote('"') and "QUOTED" in accepted:
        found = "a quote that isn't closed, or that holds a backslash which isn't doubled"
    return position, f"expected {' or '.join(words) or 'the end'} but found {found}"
