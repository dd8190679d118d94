"""A query as a tree, in ids. Each node gives every entity a truth value, for one variable."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import Queries
from refactor_kg.logic import Atom, Formula, Variable


@dataclass(frozen=True, eq=False)
class Lookup:
    """An atom whose other slots are all constants."""

    atom: Atom
    query: Queries  # Just one, which asks for the node's variable.


@dataclass(frozen=True, eq=False)
class Hop:
    """An atom that leads from another variable, which some entity must fill, to this one."""

    atom: Atom
    query: Queries  # Just one, with the slot of the other variable empty too.
    variable: Variable  # The other one,
    source: Node | None  # and what the rest of the query says about it.
    negated: bool = False

    def queries(self, sources: Tensor) -> Queries:
        """What is left to ask once each of these entities fills the other variable."""
        queries = self.query[torch.zeros_like(sources)]
        queries.rows[:, self.atom.terms.index(self.variable)] = sources
        return queries


@dataclass(frozen=True, eq=False)
class Constant:
    entity: int


@dataclass(frozen=True, eq=False)
class Intersection:
    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Union:
    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Complement:
    formula: Formula  # What is negated, as written.
    part: Node


type Node = Lookup | Hop | Constant | Intersection | Union | Complement


def walk(node: Node) -> Iterator[Node]:
    yield node
    match node:
        case Intersection(parts) | Union(parts):
            for part in parts:
                yield from walk(part)
        case Complement(part=inner) | Hop(source=inner) if inner is not None:
            yield from walk(inner)


def has_negation(tree: Node) -> bool:
    return any(
        isinstance(node, Complement) or (isinstance(node, Hop) and node.negated)
        for node in walk(tree)
    )
