"""Why an entity answers a query: the search's maxima, followed back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from refactor_kg.facts import Fact, Vocabulary
from refactor_kg.logic import Atom, Equals, Formula, Not, Term, Variable
from refactor_kg.logic.labels import Labels
from refactor_kg.logic.query_tree import Complement, Hop, Intersection, Lookup, Node, Union
from refactor_kg.tasks.queries.chance import StepPlace
from refactor_kg.tasks.queries.search import TreeSearch


class Step(NamedTuple):
    """A fact of a witness. What is `absent` is negated, and is a `Formula` if it has variables."""

    fact: Fact | Formula
    status: Literal["known", "predicted", "absent"]
    truth: float  # The search's value, which only ranks. For what is absent, of its absence.

    def __str__(self) -> str:
        return self.text(Labels())

    def text(self, labels: Labels, probability: float | None = None) -> str:
        note: str = self.status
        if probability is not None and self.status != "known":
            note += f", probability {probability:.3g}"
        if self.status != "absent":
            return f"{labels.text(self.fact)} [{note}]"
        if isinstance(self.fact, Formula):
            return f"{labels.text(Not(self.fact))} [{note}]"
        return f"!{labels.text(self.fact)} [{note}]"


@dataclass(frozen=True)
class Witness:
    """The entities that fill a query's variables, and the facts that then make it true.

    Args:
        proved: Whether the graph's own facts give the answer.
        bindings: Such as `{"?x": "acme", "?y": "london"}`.
        steps: A `(fact, status, truth)` for each atom on the way.
        labels: What `str` shows in place of names.
        probabilities: The chance that each step holds, if the query asked for probabilities.

    Example:
        >>> from refactor_kg.tasks.queries.witness import Step, Witness
        >>> step = Step(rk.Fact("born_in", "ada", "london"), "predicted", 0.7)
        >>> print(Witness(False, {"?y": "london"}, (step,), probabilities=(0.4,)))
        predicted: born_in(ada, london) [predicted, probability 0.4]
    """

    proved: bool
    bindings: dict[str, str]
    steps: tuple[Step, ...]
    labels: Labels = field(default=Labels(), repr=False, compare=False)
    probabilities: tuple[float, ...] = ()

    def __str__(self) -> str:
        # A query of equalities alone takes no fact.
        equalities = (Equals(Variable(v[1:]), name) for v, name in self.bindings.items())
        steps = zip_longest(self.steps, self.probabilities)
        texts = [step.text(self.labels, probability) for step, probability in steps]
        parts = texts or map(self.labels.text, equalities)
        return f"{'proved' if self.proved else 'predicted'}: {' & '.join(parts)}"

    def to_dict(self) -> dict[str, Any]:
        """Give the witness as plain values that `json.dumps` takes.

        Returns:
            `proved`, `bindings` and `steps`. A step has its `probability`, if the query asked.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.query("knows(ada, ?y)", k=1)["witness"][0].to_dict()["bindings"]
            {'?y': 'bob'}
        """
        steps = [{**step._asdict(), "fact": str(step.fact)} for step in self.steps]
        for step, probability in zip(steps, self.probabilities, strict=False):
            step["probability"] = probability
        return {"proved": self.proved, "bindings": dict(self.bindings), "steps": steps}


def witness(
    search: TreeSearch, tree: Node, target: Variable, entity: int, names: Vocabulary, labels: Labels
) -> tuple[Witness, list[StepPlace]]:
    """With the place of each of its steps in the search."""
    trail = _Trail(search, names)
    steps = tuple(trail.follow(tree, target, entity))
    bindings = {str(variable): str(name) for variable, name in trail.bound.items()}
    return Witness(not search.beam, bindings, steps, labels), trail.places


class _Trail:
    def __init__(self, search: TreeSearch, names: Vocabulary) -> None:
        self.search, self.names = search, names
        self.bound: dict[Variable, Term] = {}
        self.places: list[StepPlace] = []

    def follow(self, node: Node | None, variable: Variable, entity: int) -> Iterator[Step]:
        self.bound[variable], truth = self.names[entity], self._value(node, entity)
        match node:
            case Lookup(atom):
                self.places.append(StepPlace(node, entity))
                yield self._step(atom, truth, negated=False)
            case Hop():
                source = int(self.search.sources[node][entity])
                yield from self.follow(node.source, node.variable, source)
                before = self._value(node.source, source)
                self.places.append(StepPlace(node, entity, source))
                yield self._step(node.atom, truth / before, node.negated)
            case Intersection(parts):
                for part in parts:
                    yield from self.follow(part, variable, entity)
            case Union(parts):
                best = max(parts, key=lambda part: self._value(part, entity))
                yield from self.follow(best, variable, entity)
            case Complement(formula) if not isinstance(formula, Equals):
                self.places.append(StepPlace(node, entity))
                yield self._step(formula, truth, negated=True)

    def _value(self, node: Node | None, entity: int) -> float:
        return float(self.search.values[node][entity])

    def _step(self, formula: Formula, truth: float, negated: bool) -> Step:
        fact: Fact | Formula = formula.substitute(self.bound)
        if isinstance(fact, Atom) and not fact.variables:
            fact = Fact(fact.relation, *map(str, fact.terms))
        return Step(fact, "absent" if negated else "known" if truth == 1 else "predicted", truth)
