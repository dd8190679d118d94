"""Facts and paths in words, with their names or with labels."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from refactor_kg.facts import Fact
from refactor_kg.logic import Atom, Formula, Term
from refactor_kg.logic.labels import Labels
from refactor_kg.logic.syntax.printing import Spelling

_MOST_FACTS = 8


class Wording(Spelling):
    """For reading, not for parsing. A fact that isn't known to be true shows its probability.

    Without `labels`, facts and rules are spelled as the library reads them.
    """

    def __init__(self, probabilities: Mapping[Fact, float], labels: Labels | None = None) -> None:
        self.probabilities, self.labels = probabilities, labels

    def label(self, name: str) -> str:
        return str(self.labels.entities.get(name, name)) if self.labels else name

    def relation_label(self, name: str) -> str:
        return str(self.labels.relations.get(name, name)) if self.labels else name

    def relation(self, name: str) -> str:
        return super().relation(name) if self.labels is None else self.relation_label(name)

    def argument(self, term: Term) -> str:
        is_labelled = self.labels is not None and isinstance(term, str)
        return self.label(str(term)) if is_labelled else super().argument(term)

    def bare_term(self, term: Term) -> str:
        return super().bare_term(term) if self.labels is None else self.argument(term)

    def rule(self, rule: Formula) -> str:
        return rule.spelled(self)

    def fact(self, fact: Fact) -> str:
        if self.labels is None:
            return str(fact)
        return Atom(fact.relation, *(name or "?" for name in fact.entities)).spelled(self)

    def doubt(self, fact: Fact) -> str:
        probability = self.probabilities.get(fact, 1)
        if probability == 1:
            return ""
        return f" [{probability:.2f}]" if probability else " [false]"

    def facts(self, facts: Sequence[Fact]) -> str:
        shown = ", ".join(self.fact(fact) + self.doubt(fact) for fact in facts[:_MOST_FACTS])
        hidden = len(facts) - _MOST_FACTS
        return f"{shown} and {hidden:,} more" if hidden > 0 else shown or "(no other fact)"

    def path(self, facts: Sequence[Fact], stops: Sequence[str]) -> str:
        """As arrows if the first facts, which lead along `stops`, are binary; else as a list."""
        steps, others = facts[: len(stops) - 1], facts[len(stops) - 1 :]
        if len(stops) < 2 or any(len(fact.entities) != 2 for fact in steps):
            return self.facts(facts)
        text = self.label(stops[0])
        for fact, (here, there) in zip(steps, pairwise(stops), strict=True):
            relation = self.relation_label(fact.relation) + self.doubt(fact)
            arrow = f"-{relation}->" if fact.entities[0] == here else f"<-{relation}-"
            text += f" {arrow} {self.label(there)}"
        return f"{text}, with {self.facts(others)}" if others else text
