"""One fact, by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from refactor_kg.errors import InputError
from refactor_kg.facts import syntax
from refactor_kg.facts.names import as_name, quote

if TYPE_CHECKING:
    from lark import Token

MAX_ARITY = 256


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Fact:
    """A relation and its entities, in order. It is immutable and hashable.

    Args:
        relation: The relation's name.
        *entities: From 1 to 256 names. `None` marks a query's open slot.

    Example:
        >>> print(rk.Fact("born_in", "Ada Lovelace", None))
        born_in(Ada Lovelace, ?)
    """

    relation: str
    entities: tuple[str | None, ...]

    def __init__(self, relation: str, *entities: str | None) -> None:
        if not 1 <= len(entities) <= MAX_ARITY:
            raise InputError(
                f"A fact has 1 to {MAX_ARITY} entities, but {quote(relation)} has {len(entities)}."
            )
        names = tuple(None if entity is None else as_name(entity) for entity in entities)
        object.__setattr__(self, "relation", as_name(relation))
        object.__setattr__(self, "entities", names)

    @classmethod
    def _of_clean_names(cls, relation: str, entities: tuple[str, ...]) -> Fact:
        """Without the checks, which take most of the time, for names from a `Vocabulary`."""
        fact = object.__new__(cls)
        object.__setattr__(fact, "relation", relation)
        object.__setattr__(fact, "entities", entities)
        return fact

    @classmethod
    def parse(cls, text: str) -> Fact:
        """Read a fact from the text that `str` gives.

        Args:
            text: Such as `born_in(ada, ?)`. A name with a comma or a bracket goes in double quotes.

        Returns:
            The fact.

        Example:
            >>> rk.Fact.parse('born_in(Ada Lovelace, "London, UK")').entities
            ('Ada Lovelace', 'London, UK')
        """
        if not isinstance(text, str):
            raise InputError(f"Expected a fact's text, not {quote(text)}.")
        relation, *arguments = cast("list[Token]", syntax.parse(text, "fact").children)
        entities = (None if t.type == "OPEN_SLOT" else syntax.read_name(t) for t in arguments)
        return cls(syntax.read_name(relation), *entities)

    def __str__(self) -> str:
        entities = ("?" if name is None else syntax.write_name(name) for name in self.entities)
        return f"{syntax.write_name(self.relation)}({', '.join(entities)})"

    def __repr__(self) -> str:
        return f"Fact{(self.relation, *self.entities)!r}"


type FactLike = Fact | str | tuple[str | None, str, str | None]


def as_fact(value: FactLike) -> Fact:
    """From a `Fact`, its text, or a `(head, relation, tail)` tuple."""
    if isinstance(value, Fact):
        return value
    if isinstance(value, str):
        return Fact.parse(value)
    if isinstance(value, tuple | list) and len(value) == 3:
        head, relation, tail = value
        return Fact(relation, head, tail)
    raise InputError(
        "Expected a Fact, text such as 'born_in(ada, london)' or a (head, relation, tail) tuple, "
        f"not {quote(value)}. Any other number of entities needs rk.Fact(relation, *entities)."
    )


def fact_names(value: FactLike) -> list[str]:
    """The relation and then the entities of a fact that has no open slot."""
    fact = as_fact(value)
    if None in fact.entities:
        raise InputError(f"{fact} has an open slot, so it is a query and not a fact.")
    return [fact.relation, *filter(None, fact.entities)]
