"""The arguments of an atom: variables and constants."""

import re
from dataclasses import dataclass

from refactor_kg.errors import InputError
from refactor_kg.facts.names import as_name, quote


@dataclass(frozen=True, slots=True)
class Variable:
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+'*", self.name):
            raise InputError(
                f"A variable's name has only letters, digits and _: {quote(self.name)}."
            )

    def __str__(self) -> str:
        return f"?{self.name}"


type Term = Variable | str  # Text is a constant.


def as_term(term: Term) -> Term:
    return term if isinstance(term, Variable) else as_name(term)
