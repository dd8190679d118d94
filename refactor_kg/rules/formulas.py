"""Rules as formulas of the Markov logic package, by name."""

from collections.abc import Iterator, Sequence
from itertools import count, islice, permutations

import numpy as np
from numpy.typing import NDArray

from refactor_kg.errors import InputError
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic import And, Atom, Equals, Formula, Implies, Term, Variable
from refactor_kg.logic.labels import formula_by_name
from refactor_kg.ops.matching import Pattern, Var
from refactor_kg.rules.atoms import ANY, AtomCodec, variable
from refactor_kg.rules.chains import MAX_LENGTH
from refactor_kg.rules.mapping_kernels import SHARED
from refactor_kg.rules.mappings import slots_bound
from refactor_kg.rules.table import CHAIN_1, CHAIN_2, JOIN, MAPPING, NONE, SAME, USER

MAX_BODY_ATOMS = 6
_FIRST_OF_BODY = int(variable(SHARED))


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
    """From rows to formulas. `added` are the user's own rules, which rows refer to by index."""

    def __init__(self, graph: KnowledgeGraph, added: Sequence[Implies] = ()) -> None:
        self.graph, self.codec = graph, AtomCodec(graph.arity)
        self.added = [formula_by_name(rule, graph) for rule in added]

    def formulas(self, rules: Ids) -> Iterator[Implies]:
        kinds, relations, terms = self.codec.atoms(rules)
        unread = iter(terms.tolist())
        arities = self.codec.arity[relations].tolist()
        for place, (kind, relation) in enumerate(zip(kinds, relations.tolist(), strict=True)):
            atoms = [
                (name, list(islice(unread, arity)))
                for name, arity in zip(relation, arities[place], strict=True)
                if name != NONE
            ]
            yield self.added[rules[place, 1]] if kind == USER else self._formula(kind, atoms)

    def matches(self, rules: Ids, rule: Implies) -> Ids:
        """The indices of the mined rules that are this one."""
        rule = formula_by_name(rule, self.graph)
        *body, head = (self.graph.relations.index(atom.relation) for atom in rule.atoms)
        if len(body) > MAX_LENGTH:
            return np.zeros(0, np.int64)
        relations = self.codec.relations(rules)
        near = np.flatnonzero(relations[:, 0] == head)
        wanted, form = [NONE] * (MAX_LENGTH - len(body)) + sorted(body), canonical(rule)
        near = near[(np.sort(relations[near, 1:], 1) == wanted).all(1)]
        is_same = [canonical(other) == form for other in self.formulas(rules[near])]
        return near[np.array(is_same, bool)]

    def head_relations(self, rules: Ids) -> Ids:
        heads, is_added = self.codec.relations(rules)[:, 0], rules[:, 0] == USER
        added = self.graph.relations.ids([rule.atoms[-1].relation for rule in self.added]).numpy()
        heads[is_added] = added[rules[is_added, 1]]
        return heads

    def is_closed(self, rules: Ids) -> NDArray[np.bool_]:
        """Whether each is a mined rule of one or two atoms that bind every slot of its head."""
        arity, kind = self.codec.arity, rules[:, 0]
        bound = np.where((kind == CHAIN_1) | (kind == CHAIN_2), 2, 0)
        is_wide = (kind == MAPPING) | (kind == JOIN)
        bound[is_wide] = slots_bound(rules[is_wide], arity).sum(1)
        return (bound > 0) & (bound == arity[self.head_relations(rules)])

    def _formula(self, kind: int, atoms: list[tuple[int, list[int]]]) -> Implies:
        """From the head's relation and terms, and then the body's."""
        used = sorted({term for _, terms in atoms for term in terms if term < ANY}, reverse=True)
        of_head, of_body = map(Variable, "xyzuvwst"), map(Variable, "abcdefg")
        variables = {term: next(of_head if term > _FIRST_OF_BODY else of_body) for term in used}
        fresh = (Variable(f"_{number}") for number in count(1))

        def named(term: int) -> Term:
            if term == ANY:
                return next(fresh)
            return variables[term] if term < ANY else self.graph.entities[term]

        *body, head = (
            Atom(self.graph.relations[relation], *map(named, terms))
            for relation, terms in (*atoms[1:], atoms[0])
        )
        return Implies(Equals(*variables.values()) if kind == SAME else And.of(*body), head)
