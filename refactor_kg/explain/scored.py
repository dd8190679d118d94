"""What a scorer gives an explanation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from refactor_kg.explain.reasons import Part, RuleContribution
from refactor_kg.facts import Fact

# Takes some facts' ids. Its result takes places among them, and gives the change in all entities'
# scores if those are deleted.
type Ablating = Callable[[Tensor], Callable[[list[int]], Tensor]]


@dataclass(frozen=True)
class Reasons:
    """One query's scores, and the terms that sum to its answer's."""

    scores: Tensor  # [entities], on the CPU
    rules: Sequence[RuleContribution] = ()
    parts: Sequence[Part] = ()
    notes: Sequence[str] = ()
    probabilities: Mapping[Fact, float] = field(default_factory=dict)  # Of inferred facts.
    ablations: Sequence[tuple[float, Ablating]] = ()  # Each with a factor.

    def __add__(self, other: Reasons) -> Reasons:
        return Reasons(
            self.scores + other.scores,
            [*self.rules, *other.rules],
            [*self.parts, *other.parts],
            [*self.notes, *other.notes],
            {**self.probabilities, **other.probabilities},
            [*self.ablations, *other.ablations],
        )

    def scaled(self, factor: float) -> Reasons:
        def times(term: Any) -> Any:
            changes = {"contribution": factor * term.contribution}
            if hasattr(term, "groundings"):
                changes["groundings"] = list(map(times, term.groundings))
            if hasattr(term, "weight"):
                changes["weight"] = factor * term.weight
            return replace(term, **changes)

        rules, parts = list(map(times, self.rules)), list(map(times, self.parts))
        ablations = [(factor * own, ablating) for own, ablating in self.ablations]
        scores = factor * self.scores
        return replace(self, scores=scores, rules=rules, parts=parts, ablations=ablations)
