"""The groundings of all terms, merged by their facts and read as paths."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from refactor_kg.explain.reasons import Grounding, Part, RuleContribution
from refactor_kg.explain.routes import find_route
from refactor_kg.explain.wording import Wording
from refactor_kg.facts import Fact
from refactor_kg.logic import Formula

Cited = tuple[RuleContribution | Part, Grounding]


@dataclass(frozen=True)
class Path:
    """Facts that together speak for or against the explained one.

    Attributes:
        facts: In order from the explained fact's first entity. Any that lead nowhere come last.
        contribution: What they add to the score, through the rules and the network together.
        text: The path in words.
        rule: The rule that it is an instance of, if any.
        hits: How many of the `cases` are known facts.
        cases: How many pairs of entities were found joined by such a path.
        stops: The entities along it. Empty if the facts don't join the explained fact's entities.
        violations: Those of hard rules that the explained fact avoids, given these facts.

    Example:
        >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
        >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
        >>> model = rk.LinkPredictor().fit(facts, adapt=False)
        >>> path = model.explain("child_of(c0, p0)").paths[0]
        >>> path.facts, path.stops
        ((Fact('parent_of', 'p0', 'c0'),), ('c0', 'p0'))
    """

    facts: tuple[Fact, ...]
    contribution: float
    text: str
    rule: Formula | None = None
    hits: int | None = None
    cases: int | None = None
    stops: tuple[str, ...] = field(default=(), repr=False)
    violations: float = field(default=0.0, repr=False)

    @property
    def strength(self) -> tuple[float, float]:
        """For sorting: a hard rule outweighs any other."""
        return self.violations, self.contribution

    @property
    def speaks_for(self) -> bool:
        """Whether it makes the explained fact likelier."""
        return self.strength > (0, 0)

    def __str__(self) -> str:
        return self.text


def merged(fact: Fact, terms: Iterable[RuleContribution | Part], wording: Wording) -> list[Path]:
    """One for each set of facts that the terms cite, from the most for to the most against."""
    by_facts: dict[frozenset[Fact], list[Cited]] = defaultdict(list)
    for term in terms:
        for grounding in () if term.is_prior else term.groundings:
            if grounding.facts:
                by_facts[frozenset(grounding.facts)].append((term, grounding))
    paths = (_as_path(fact, cited, wording) for cited in by_facts.values())
    counting = (path for path in paths if any(path.strength))
    return sorted(counting, key=lambda path: path.strength, reverse=True)


def is_path_rule(rule: Formula) -> bool:
    """Whether the groundings of this mined rule join the entities of its head."""
    *body, head = rule.atoms
    return find_route(head.terms, [atom.terms for atom in body]) is not None


def _as_path(fact: Fact, cited: list[Cited], wording: Wording) -> Path:
    facts, stops = _in_order(fact, cited[0][1].facts)
    violations, contribution = map(math.fsum, zip(*map(_strength, cited), strict=True))
    text = wording.path(facts, stops)
    # Of several rules, the one named pulls hardest the way that all pull together.
    choose = max if (violations, contribution) > (0, 0) else min
    rules = [(_strength(pair), pair[0]) for pair in cited if isinstance(pair[0], RuleContribution)]
    if not rules:
        return Path(facts, contribution, text, stops=stops)
    _, term = choose(rules, key=lambda pair: pair[0])
    return Path(facts, contribution, text, term.rule, term.hits, term.cases, stops, violations)


def _strength(cited: Cited) -> tuple[float, float]:
    term, value = cited[0], float(cited[1].contribution or 0)
    return (value, 0.0) if isinstance(term, RuleContribution) and term.is_hard else (0.0, value)


def _in_order(fact: Fact, facts: tuple[Fact, ...]) -> tuple[tuple[Fact, ...], tuple[str, ...]]:
    route = find_route(fact.entities, [other.entities for other in facts])
    if route is None:
        return facts, ()
    ordered = dict.fromkeys([*(facts[place] for place in route.steps), *facts])
    return tuple(ordered), tuple(map(str, route.stops))
