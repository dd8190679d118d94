"""The figures of an explanation, from which its text, page and network are made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from refactor_kg.explain.reasons import Grounding, Part, RuleContribution, by_damage
from refactor_kg.facts import Fact

Key = TypeVar("Key")


class Breakdown:
    """A fact's score, taken apart by rule, fact, relation and entity. See `Explanation`."""

    def __init__(
        self,
        fact: Fact,
        probability: float,
        rules: Iterable[RuleContribution] = (),
        parts: Iterable[Part] = (),
        probabilities: Mapping[Fact, float] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.fact, self.probability = fact, float(probability)
        ranked = sorted(rules, key=lambda rule: -abs(rule.contribution))
        self.rules = [rule for rule in ranked if not rule.is_hard]
        self.constraints = [rule for rule in ranked if rule.is_hard]
        self.parts, self.notes = list(parts), list(notes)
        self.probabilities = dict(probabilities or {})

    @property
    def score(self) -> float:
        """The sum of the rules' and the parts' contributions."""
        return float(sum(term.contribution for term in [*self.rules, *self.parts]))  # type: ignore[attr-defined]

    @property
    def shares(self) -> list[tuple[str, float, float]]:
        """For the rules together and for each part: its name, contribution and share by size."""
        terms = [("rules", sum(rule.contribution for rule in self.rules))] if self.rules else []
        terms += [(part.name, part.contribution) for part in self.parts]
        total = sum(abs(value) for _, value in terms) or 1
        return [(name, float(value), float(abs(value) / total)) for name, value in terms]

    @cached_property
    def influence(self) -> dict[Fact, float]:
        """Each fact's signed share of the groundings that it is in, the largest first."""
        return _totals(self._credits())

    @cached_property
    def facts(self) -> list[Fact]:
        """The facts, known or likely, that speak for this one; the most important first."""
        supporting = [g for g in self._groundings() if (g.contribution or 0) > 0]
        return [fact for fact in by_damage(supporting) if self.probabilities.get(fact, 1) > 0.5]

    @cached_property
    def relation_confidence(self) -> dict[str, float]:
        """Each relation's share of the evidence, for or against. Empty if there is none."""
        return _normalised((fact.relation, abs(share)) for fact, share in self._credits())

    @cached_property
    def entity_confidence(self) -> dict[str, float]:
        """The same by entity: a fact's share is split equally among its entities."""
        return _normalised(
            (str(entity), abs(share) / len(fact.entities))
            for fact, share in self._credits()
            for entity in fact.entities
        )

    @property
    def remarks(self) -> list[str]:
        """The notes, after a word on missing support."""
        if any(share > 0 for _, share in self._credits()):
            return self.notes
        return ["Nothing supports this fact directly: no other fact speaks for it.", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """Plain values that `json.dumps` takes."""
        return {
            "fact": str(self.fact),
            "probability": self.probability,
            "score": self.score,
            "facts": list(map(str, self.facts)),
            "rules": [{"weight": float(r.weight), **self._record("rule", r)} for r in self.rules],
            "constraints": [self._record("rule", rule) for rule in self.constraints],
            "parts": [self._record("name", part) for part in self.parts],
            "entity_confidence": dict(self.entity_confidence),
            "relation_confidence": dict(self.relation_confidence),
            "notes": list(self.remarks),
        }

    def _groundings(self) -> Iterator[Grounding]:
        terms: list[RuleContribution | Part] = [*self.constraints, *self.rules, *self.parts]
        return (grounding for term in terms for grounding in term.groundings)

    def _credits(self) -> Iterator[tuple[Fact, float]]:
        for grounding in self._groundings():
            if grounding.contribution:
                share = float(grounding.contribution) / max(1, len(grounding.facts))
                yield from ((fact, share) for fact in grounding.facts)

    def _record(self, key: str, term: RuleContribution | Part) -> dict[str, Any]:
        groundings = list(map(self._grounding_record, term.groundings))
        return {key: term.name, "contribution": float(term.contribution), "groundings": groundings}

    def _grounding_record(self, grounding: Grounding) -> dict[str, Any]:
        return {
            "formula": grounding.formula and str(grounding.formula),
            "contribution": float(grounding.contribution or 0),
            "facts": list(map(str, grounding.facts)),
            "probabilities": [float(self.probabilities.get(fact, 1)) for fact in grounding.facts],
        }


def _totals(pairs: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    totals: dict[Key, float] = defaultdict(float)
    for key, value in pairs:
        totals[key] += value
    return dict(sorted(totals.items(), key=lambda item: -abs(item[1])))


def _normalised(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals = _totals(pairs)
    total = sum(totals.values())
    return {name: value / total for name, value in totals.items() if value}
