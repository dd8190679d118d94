"""Rules as formulas of the Markov logic package, by name."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, permutations

import numpy as np
from numpy.typing import NDArray

from refactor_kg.errors import InputError
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import offsets
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic import And, Atom, Equals, Formula, Implies, Term, Variable
from refactor_kg.ops.matching import Pattern, Var
from refactor_kg.ops.walks.links import Steps
from refactor_kg.rules.chains import MAX_LENGTH
from refactor_kg.rules.mapping_kernels import FREE, SHARED
from refactor_kg.rules.mappings import decoded_terms, slots_bound
from refactor_kg.rules.table import (
    CHAIN_1,
    CHAIN_2,
    CHAIN_3,
    CONSTANT,
    JOIN,
    MAPPING,
    NONE,
    ROLE,
    SAME,
    USER,
)

MAX_BODY_ATOMS = 6
_X, _Y = Variable("x"), Variable("y")


def as_rule(value: Formula | str) -> Implies:
    """A conjunction of atoms that implies one atom."""
    if not isinstance(value, Formula | str):
        raise InputError(f"Expected a rule or its text, not {quote(value)}.")
    rule = value if isinstance(value, Formula) else Formula.parse(value)
    if isinstance(rule, Implies) and isinstance(rule.head, Atom):
        body = body_of(rule)
        if len(body) <= MAX_BODY_ATOMS and all(isinstance(part, Atom | Equals) for part in body):
            return rule
    raise InputError(
        f"{quote(str(rule))} isn't a rule. Write up to {MAX_BODY_ATOMS} atoms joined by &, then => "
        "and one atom: works_at(?x, ?y) & located_in(?y, ?z) => lives_in(?x, ?z)."
    )


def body_of(rule: Implies) -> tuple[Formula, ...]:
    return rule.body.operands if isinstance(rule.body, And) else (rule.body,)


def canonical(rule: Implies) -> str:
    """The same text for rules that differ only in their variables' names and their atoms' order."""

    def spelled(body: tuple[Formula, ...]) -> str:
        whole = And(rule.head, *body)
        names = {variable: Variable(f"_{i}") for i, variable in enumerate(whole.variables)}
        return str(whole.substitute(names))

    if isinstance(rule.body, Equals):
        return min(spelled((Equals(*terms),)) for terms in permutations(rule.body.terms))
    return min(map(spelled, permutations(body_of(rule))))


def patterns(rule: Implies, graph: KnowledgeGraph) -> tuple[Pattern, list[Pattern]] | None:
    """The head and the body's atoms in ids, or None if the graph lacks one of their constants."""
    numbers = {variable: Var(number) for number, variable in enumerate(rule.variables)}
    terms = (term for atom in rule.atoms for term in atom.terms)
    if any(isinstance(term, str) and term not in graph.entities for term in terms):
        return None

    def pattern(atom: Atom) -> Pattern:
        relation = graph.relations.index(atom.relation)
        if len(atom.terms) != (arity := int(graph.arity[relation])):
            raise InputError(f"{rule}: {quote(atom.relation)} has {arity} entities per fact.")
        ids = (graph.entities.index(t) if isinstance(t, str) else numbers[t] for t in atom.terms)
        return Pattern(relation, tuple(ids))

    *body, head = map(pattern, rule.atoms)
    return head, body


class RuleWriter:
    def __init__(self, graph: KnowledgeGraph, steps: Steps, added: list[Implies]) -> None:
        self.graph, self.steps, self.added = graph, steps, added
        self.arity, self.first_role = graph.arity.tolist(), offsets(graph.arity).numpy()
        self.role_relation = np.arange(len(self.arity)).repeat(self.arity)
        self._forms: dict[tuple[int, ...], str] = {}

    def formula(self, row: Ids) -> Implies:
        kind, a, b, c, d, e = row.tolist()
        fresh = (Variable(f"_{number}") for number in count(1))
        if kind == USER:
            return self.added[a]
        if kind == ROLE:
            return Implies(self._in_role(b, fresh), self._in_role(a, fresh))
        if kind == CONSTANT:
            head, body = self.graph.entities[b], self.graph.entities[d]
            return Implies(self._along(c, _X, body, fresh), self._along(a, _X, head, fresh))
        if kind in (MAPPING, JOIN):
            return self._mapped(a, [(b, c), (d, e)] if kind == JOIN else [(b, c)], fresh)
        if kind == SAME:
            return Implies(Equals(_X, _Y), self._along(a, _X, _Y, fresh))
        steps = [step for step in (b, c, d) if step != NONE]
        ends = [_X, *map(Variable, "ab"[: len(steps) - 1]), _Y]
        atoms = [self._along(step, ends[i], ends[i + 1], fresh) for i, step in enumerate(steps)]
        return Implies(And.of(*atoms), self._along(a, _X, _Y, fresh))

    def matches(self, rules: Ids, rule: Implies) -> Ids:
        """The indices of the mined rules that are this one."""
        *body, head = (self.graph.relations.index(atom.relation) for atom in rule.atoms)
        near = np.flatnonzero((self.head_relations(rules) == head) & (rules[:, 0] != USER))
        if len(body) > MAX_LENGTH:
            return near[:0]
        wanted, form = [NONE] * (MAX_LENGTH - len(body)) + sorted(body), canonical(rule)
        near = near[(np.sort(self._body_relations(rules[near]), 1) == wanted).all(1)]
        return near[
            np.array([self._form(tuple(row)) == form for row in rules[near].tolist()], bool)
        ]

    def _form(self, row: tuple[int, ...]) -> str:
        if row not in self._forms:
            self._forms[row] = canonical(self.formula(np.array(row)))
        return self._forms[row]

    def _body_relations(self, rules: Ids) -> Ids:
        """`[rules, 3]`, for mined rules, with NONE for the atoms that a body lacks."""
        kind, relations = rules[:, 0], np.full((len(rules), MAX_LENGTH), NONE)
        of_step = np.append(self.steps.relation, NONE)
        relations[kind <= CHAIN_3] = of_step[rules[kind <= CHAIN_3, 2:5]]
        relations[kind == CONSTANT, 0] = of_step[rules[kind == CONSTANT, 3]]
        relations[kind == ROLE, 0] = self.role_relation[rules[kind == ROLE, 2]]
        relations[kind >= MAPPING, :2] = rules[kind >= MAPPING, 2::2]
        return relations

    def head_relations(self, rules: Ids) -> Ids:
        added = self.graph.relations.ids([rule.atoms[-1].relation for rule in self.added]).numpy()
        relations = np.arange(len(self.arity))
        tables = {ROLE: self.role_relation, USER: added, MAPPING: relations, JOIN: relations}
        heads = np.zeros(len(rules), np.int64)
        for kind in np.unique(rules[:, 0]).tolist():
            of_kind = rules[:, 0] == kind
            heads[of_kind] = tables.get(kind, self.steps.relation)[rules[of_kind, 1]]
        return heads

    def is_closed(self, rules: Ids) -> NDArray[np.bool_]:
        """Whether each is a mined rule of one or two atoms that bind every slot of its head."""
        arity, kind = np.array(self.arity), rules[:, 0]
        bound = np.where((kind == CHAIN_1) | (kind == CHAIN_2), 2, 0)
        is_wide = (kind == MAPPING) | (kind == JOIN)
        bound[is_wide] = slots_bound(rules[is_wide], arity).sum(1)
        is_closed = bound > 0
        is_closed[is_closed] = bound[is_closed] == arity[self.head_relations(rules[is_closed])]
        return is_closed

    def _mapped(self, head: int, body: list[tuple[int, int]], fresh: Iterator[Variable]) -> Implies:
        rows = [decoded_terms(np.array(terms), self.arity[atom]).tolist() for atom, terms in body]
        used = sorted({term for row in rows for term in row} - {FREE})
        slots, shared = map(Variable, "xyzuvwst"), map(Variable, "abcdefg")
        names: dict[int, Term] = {term: next(slots if term < SHARED else shared) for term in used}
        atoms = [
            self._atom(atom, {i: names[term] for i, term in enumerate(row) if term != FREE}, fresh)
            for (atom, _), row in zip(body, rows, strict=True)
        ]
        return Implies(And.of(*atoms), self._atom(head, names, fresh))

    def _along(self, step: int, source: Term, target: Term, fresh: Iterator[Variable]) -> Atom:
        relation, leaves, enters = self.steps.describe(step)
        return self._atom(relation, {leaves: source, enters: target}, fresh)

    def _in_role(self, role: int, fresh: Iterator[Variable]) -> Atom:
        relation = int(self.role_relation[role])
        return self._atom(relation, {role - int(self.first_role[relation]): _X}, fresh)

    def _atom(self, relation: int, terms: dict[int, Term], fresh: Iterator[Variable]) -> Atom:
        filled = (terms.get(position) or next(fresh) for position in range(self.arity[relation]))
        return Atom(self.graph.relations[relation], *filled)
