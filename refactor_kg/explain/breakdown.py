"""The figures of an explanation, from which its text, page and network are made."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from refactor_kg.explain.paths import Path, merged
from refactor_kg.explain.reasons import USUAL_ANSWER, Grounding, Part, RuleContribution, by_damage
from refactor_kg.explain.via import Via
from refactor_kg.explain.wording import Wording
from refactor_kg.facts import Fact
from refactor_kg.logic.labels import Labels

_LOW_PROBABILITY = 0.1  # Above it, "nothing supports this" would contradict the figure.


class Rank(NamedTuple):
    """A fact's place among the missing answers to a query."""

    place: int
    candidates: int
    query: Fact
    kind: str | None = None  # The type that all candidates have.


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
        rank: Rank | None = None,
        via: Via | None = None,
        labels: Labels | None = None,
    ) -> None:
        self.fact, self.probability = fact, float(probability)
        ranked = sorted(rules, key=lambda rule: -abs(rule.contribution))
        self.rules = [rule for rule in ranked if not rule.is_hard]
        self.constraints = [rule for rule in ranked if rule.is_hard]
        self.parts, self.notes = list(parts), list(notes)
        self.probabilities = dict(probabilities or {})
        self.rank, self.via = rank, via
        self.labels = labels or Labels()
        self.wording = Wording(self.probabilities, labels or None)
        # With or without a path, for or against, and whatever `via` is.
        self.all_reasons = merged(fact, self._terms(), self.wording)

    @property
    def reasons(self) -> list[Path]:
        """Each set of facts that counts, from the most in favour to the most against."""
        via = self.via
        return [r for r in self.all_reasons if via is None or any(map(via.is_in, r.facts))]

    @property
    def paths(self) -> list[Path]:
        """The reasons that join the fact's entities and speak for it, strongest first."""
        return [reason for reason in self.reasons if reason.stops and reason.speaks_for]

    @property
    def against(self) -> list[Path]:
        """The reasons that speak against it, paths or not, strongest first."""
        return [reason for reason in reversed(self.reasons) if not reason.speaks_for]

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
    def basis(self) -> list[str]:
        """If no particular facts speak for it, a sentence on what its probability rests on."""
        if any(reason.speaks_for for reason in self.all_reasons):
            return []
        raising = [term for term in self._terms() if term.contribution > 0]
        if raising:
            term = max(raising, key=lambda term: term.contribution)
            source = USUAL_ANSWER if term.is_prior else f'the term "{term.name}"'
            return [f"Its score rests mainly on {source}."]
        if self.probability <= _LOW_PROBABILITY:
            return ["Nothing supports this fact directly: no other fact speaks for it."]
        return ["Its probability rests on the base rate, and on how the alternatives score."]

    @property
    def remarks(self) -> list[str]:
        """The notes, with the basis and the rank."""
        if self.rank is None:
            return [*self.basis, *self.notes]
        query = self.wording.fact(self.rank.query)
        rank = f"It ranks {self.rank.place:,} among the missing answers to {query}."
        return [*self.basis, *self.notes, rank]

    def to_dict(self) -> dict[str, Any]:
        """Give the explanation as plain values that `json.dumps` takes.

        Returns:
            `fact`, `probability`, `score`, `paths`, `facts`, `rules`, `constraints`, `parts`,
            `entity_confidence`, `relation_confidence` and `notes`. Labels add `fact_label`.
        """
        return {
            "fact": str(self.fact),
            **({"fact_label": self.labels.text(self.fact)} if self.labels else {}),
            "probability": self.probability,
            "score": self.score,
            "paths": list(map(_path_record, self.paths)),
            "facts": list(map(str, self.facts)),
            "rules": [{"weight": float(r.weight), **self._record("rule", r)} for r in self.rules],
            "constraints": [self._record("rule", rule) for rule in self.constraints],
            "parts": [self._record("name", part) for part in self.parts],
            "entity_confidence": dict(self.entity_confidence),
            "relation_confidence": dict(self.relation_confidence),
            "notes": list(self.remarks),
        }

    def _terms(self) -> list[RuleContribution | Part]:
        return [*self.constraints, *self.rules, *self.parts]

    def _groundings(self) -> Iterator[Grounding]:
        return (grounding for term in self._terms() for grounding in term.groundings)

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


def _path_record(path: Path) -> dict[str, Any]:
    return {
        "text": path.text,
        "facts": list(map(str, path.facts)),
        "contribution": path.contribution,
        "rule": path.rule and str(path.rule),
        "hits": path.hits,
        "cases": path.cases,
    }


def _totals[Key](pairs: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    totals: dict[Key, float] = defaultdict(float)
    for key, value in pairs:
        totals[key] += value
    return dict(sorted(totals.items(), key=lambda item: -abs(item[1])))


def _normalised(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals = _totals(pairs)
    total = sum(totals.values())
    return {name: value / total for name, value in totals.items() if value}
