"""From a query's formula to its tree, or to the reason why it has none."""

from collections.abc import Iterator

import torch

from refactor_kg.errors import InputError, LimitError, Remedy, UnknownNameError
from refactor_kg.facts.fact_table import NO_ENTITY, Queries
from refactor_kg.facts.names import quote
from refactor_kg.facts.syntax import NEGATION_ADVICE, OTHER_NEGATION
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic import And, Atom, Equals, Exists, Formula, Iff, Implies, Not, Or, Variable
from refactor_kg.logic.query_tree import (
    Complement,
    Constant,
    Hop,
    Intersection,
    Lookup,
    Node,
    Union,
)

MAX_ATOMS = 64


def plan(formula: Formula, target: Variable, graph: KnowledgeGraph) -> Node:
    """A variable that occurs only inside a negation belongs to it: there is no such entity."""
    _check_size(sum(isinstance(part, Atom | Equals) for part in formula.walk()))
    if any(isinstance(part, Implies | Iff | Exists) for part in formula.walk()):
        raise InputError(
            "A query is built with &, | and !, and has no =>, <=> or EXIST. Each variable but the "
            "target already stands for some entity."
        )
    if target not in formula.variables:
        others = ", ".join(map(str, formula.variables)) or "none"
        choice = f', or pass target="{list(formula.variables)[-1]}"' if formula.variables else ""
        raise InputError(
            f"The query doesn't mention its target {target}; its variables are: {others}. Call "
            f"the one to answer for {target}{choice}.",
            *([Remedy.TARGET] if choice else []),
        )
    tree = _Planner(graph).node([formula], target)
    _check_safe(tree, target)
    return tree


class _Planner:
    def __init__(self, graph: KnowledgeGraph) -> None:
        self.graph, self.num_atoms = graph, 0

    def node(self, formulas: list[Formula], variable: Variable) -> Node:
        """What all the formulas together say about the variable."""
        conjuncts = list(dict.fromkeys(_conjuncts(formulas)))
        parts = [self._branch(group, variable) for group in _groups(conjuncts, variable)]
        return parts[0] if len(parts) == 1 else Intersection(tuple(parts))

    def _branch(self, group: list[Formula], variable: Variable) -> Node:
        link = _only_link(group, variable)
        rest = [formula for formula in group if formula is not link]
        match link:
            case Or(operands):
                return Union(tuple(self.node([part, *rest], variable) for part in operands))
            case Not(operand) if not rest:
                return Complement(operand, self.node([operand], variable))
            case Atom():
                return self._atom(link, rest, variable, negated=False)
            case Not(Atom() as atom):
                return self._atom(atom, rest, variable, negated=True)
            case Equals((str(name), _) | (_, str(name))):
                self._count_atom()
                return Constant(self.graph.entities.index(name))
        raise InputError(
            f"Can't search {link}: only an atom, with or without !, can join two of a query's "
            "variables."
        )

    def _atom(self, atom: Atom, rest: list[Formula], variable: Variable, negated: bool) -> Node:
        self._count_atom()
        query = self._encode(atom, variable)
        others = [term for term in atom.terms if isinstance(term, Variable)]
        if len(others) > len(atom.variables):
            raise InputError(f"The query is cyclic: {atom} joins a variable to itself.")
        others.remove(variable)
        if len(others) > 1:
            raise InputError(
                f"{atom} has {len(others) + 1} variables, but an atom in a query can have two at "
                "most. Its other slots must name entities."
            )
        if not others:
            return Lookup(atom, query)
        source = self.node(rest, others[0]) if rest else None
        if negated and source is not None:
            _check_safe(source, others[0])
        return Hop(atom, query, others[0], source, negated)

    def _encode(self, atom: Atom, variable: Variable) -> Queries:
        relation, entities = self._relation(atom.relation), self.graph.entities
        if len(atom.terms) != (arity := int(self.graph.arity[relation])):
            raise InputError(f"{atom}: {quote(atom.relation)} has {arity} entities per fact.")
        row = [entities.index(term) if isinstance(term, str) else NO_ENTITY for term in atom.terms]
        return Queries(
            *(torch.tensor([ids]) for ids in (relation, row, atom.terms.index(variable)))
        )

    def _relation(self, name: str) -> int:
        # The nearest name would be the relation itself, which drops the negation.
        if name not in self.graph.relations and OTHER_NEGATION.match(name):
            raise UnknownNameError(f"Unknown relation {quote(name)}. {NEGATION_ADVICE}")
        return self.graph.relations.index(name)

    def _count_atom(self) -> None:
        self.num_atoms += 1
        _check_size(self.num_atoms)


def _conjuncts(formulas: list[Formula]) -> Iterator[Formula]:
    for formula in formulas:
        yield from _conjuncts(list(formula.parts)) if isinstance(formula, And) else [formula]


def _groups(conjuncts: list[Formula], variable: Variable) -> Iterator[list[Formula]]:
    """The sets of conjuncts that hang together without the variable."""
    while conjuncts:
        group, conjuncts = conjuncts[:1], conjuncts[1:]
        for member in group:  # It grows meanwhile.
            shared = set(member.variables) - {variable}
            group += [other for other in conjuncts if shared.intersection(other.variables)]
            conjuncts = [other for other in conjuncts if shared.isdisjoint(other.variables)]
        yield group


def _only_link(group: list[Formula], variable: Variable) -> Formula:
    links = [formula for formula in group if variable in formula.variables]
    if not links:
        raise InputError(
            f"The query is unsafe: nothing joins {And.of(*group)} to {variable}. Every part, and "
            "each side of a |, must lead to the target."
        )
    if len(links) > 1:
        raise InputError(f"The query is cyclic: {_cycle(links[0], links[1], variable)}")
    return links[0]


def _cycle(first: Formula, second: Formula, variable: Variable) -> str:
    shared = [other for other in first.variables if other != variable and other in second.variables]
    how = f"lead to {variable}, and are joined through other variables too"
    if shared:
        how = f"join {shared[0]} and {variable}"
    advice = "Only tree-shaped queries can be searched."
    parts = (*first.walk(), *second.walk())
    if any(isinstance(part, Equals) and len(part.variables) == 2 for part in parts):
        advice = (
            "= and != can only compare a variable with a name. Leave the comparison out: each "
            "witness's bindings show what its variables stand for."
        )
    return f"{first} and {second} both {how}. {advice}"


def _is_bounded(node: Node) -> bool:
    match node:
        case Intersection(parts):
            return any(map(_is_bounded, parts))
        case Union(parts):
            return all(map(_is_bounded, parts))
        case Hop(negated=True) | Complement():
            return False
    return True


def _check_safe(node: Node, variable: Variable) -> None:
    if not _is_bounded(node):
        raise InputError(
            f"The query is unsafe: a negation is all that it asks of {variable}, which nearly "
            f"every entity would satisfy. Add an atom about {variable} without !, joined by &."
        )


def _check_size(num_atoms: int) -> None:
    if num_atoms > MAX_ATOMS:
        raise LimitError(
            f"A query can have at most {MAX_ATOMS} atoms. Those that lead to a | between two "
            "variables count once for each of its sides."
        )
