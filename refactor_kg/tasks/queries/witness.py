"""Why an entity answers a query: the search's maxima, followed back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from refactor_kg.facts import Fact, Vocabulary
from refactor_kg.logic import Atom, Equals, Formula, Not, Term, Variable
from refactor_kg.logic.labels import Labels
from refactor_kg.logic.query_tree import Complement, Hop, Intersection, Lookup, Node, Union
from refactor_kg.tasks.queries.search import Search


class Step(NamedTuple):
    """A fact of a witness. What is `absent` is negated, and is a `Formula` if it has variables."""

    fact: Fact | Formula
    status: Literal["known", "predicted", "absent"]
    truth: float  # For what is absent, of its absence.

    def __str__(self) -> str:
        return self.text(Labels())

    def text(self, labels: Labels) -> str:
        note = self.status if self.truth == 1 else f"{self.status}, {self.truth:.3g}"
        if self.status != "absent":
            return f"{labels.text(self.fact)} [{note}]"
        if isinstance(self.fact, Formula):
            return f"{labels.text(Not(self.fact))} [{note}]"
        return f"!{labels.text(self.fact)} [{note}]"


@dataclass(frozen=True)
class Witness:
    """The entities that fill a query's variables, and the facts that then make it true."""

    proved: bool  # Whether the graph's own facts give the answer.
    bindings: dict[str, str]  # Such as {"?x": "acme", "?y": "london"}.
    steps: tuple[Step, ...]
    labels: Labels = field(default=Labels(), repr=False, compare=False)  # For `str`.

    def __str__(self) -> str:
        # A query of equalities alone takes no fact.
        equalities = (Equals(Variable(v[1:]), name) for v, name in self.bindings.items())
        parts = [step.text(self.labels) for step in self.steps] or map(self.labels.text, equalities)
        return f"{'proved' if self.proved else 'predicted'}: {' & '.join(parts)}"

    def to_dict(self) -> dict[str, Any]:
        steps = [{**step._asdict(), "fact": str(step.fact)} for step in self.steps]
        return {"proved": self.proved, "bindings": dict(self.bindings), "steps": steps}


def witness(
    search: Search, tree: Node, target: Variable, entity: int, names: Vocabulary, labels: Labels
) -> Witness:
    trail = _Trail(search, names)
    steps = tuple(trail.follow(tree, target, entity))
    bindings = {str(variable): str(name) for variable, name in trail.bound.items()}
    return Witness(not search.beam, bindings, steps, labels)


class _Trail:
    def __init__(self, search: Search, names: Vocabulary) -> None:
        self.search, self.names = search, names
        self.bound: dict[Variable, Term] = {}

    def follow(self, node: Node | None, variable: Variable, entity: int) -> Iterator[Step]:
        self.bound[variable], truth = self.names[entity], self._value(node, entity)
        match node:
            case Lookup(atom):
                yield self._step(atom, truth, negated=False)
            case Hop():
                source = int(self.search.sources[node][entity])
                yield from self.follow(node.source, node.variable, source)
                before = self._value(node.source, source)
                yield self._step(node.atom, truth / before, node.negated)
            case Intersection(parts):
                for part in parts:
                    yield from self.follow(part, variable, entity)
            case Union(parts):
                best = max(parts, key=lambda part: self._value(part, entity))
                yield from self.follow(best, variable, entity)
            case Complement(formula) if not isinstance(formula, Equals):
                yield self._step(formula, truth, negated=True)

    def _value(self, node: Node | None, entity: int) -> float:
        return float(self.search.values[node][entity])

    def _step(self, formula: Formula, truth: float, negated: bool) -> Step:
        fact: Fact | Formula = formula.substitute(self.bound)
        if isinstance(fact, Atom) and not fact.variables:
            fact = Fact(fact.relation, *map(str, fact.terms))
        return Step(fact, "absent" if negated else "known" if truth == 1 else "predicted", truth)
