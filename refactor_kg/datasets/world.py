"""A readable, generated world, whose facts follow known rules with exceptions."""

from dataclasses import dataclass, field
from itertools import permutations
from math import isqrt
from numbers import Integral
from random import Random

from refactor_kg.datasets.invented_names import FIRST_NAMES, invented_words
from refactor_kg.errors import InputError
from refactor_kg.facts.fact import Fact
from refactor_kg.facts.names import quote
from refactor_kg.graph.knowledge_graph import KnowledgeGraph

MAX_PEOPLE = 10_000_000

# Each rule's text, and the chance that it is followed where the generator applies it.
_RULES = {
    "marriage": ("married_to(?x, ?y) => married_to(?y, ?x)", 0.97),
    "child": ("parent_of(?x, ?y) => child_of(?y, ?x)", 0.97),
    "parent": ("married_to(?x, ?y) & parent_of(?x, ?z) => parent_of(?y, ?z)", 0.9),
    "sibling": ("parent_of(?x, ?y) & parent_of(?x, ?z) => sibling_of(?y, ?z)", 0.95),
    "commute": ("works_at(?x, ?y) & located_in(?y, ?z) => lives_in(?x, ?z)", 0.9),
    "home": ("married_to(?x, ?y) & lives_in(?x, ?z) => lives_in(?y, ?z)", 0.92),
    "birth": ("parent_of(?x, ?y) & lives_in(?x, ?z) => born_in(?y, ?z)", 0.85),
    "citizen": ("born_in(?x, ?y) & city_of(?y, ?z) => citizen_of(?x, ?z)", 0.9),
    "alumnus": ("degree(?x, ?y, ?subject, ?year) => studied_at(?x, ?y)", 0.95),
    "job": ("works_at(?x, ?y) & hires_in(?y, ?z) => job(?x, ?y, ?z)", 0.9),
}
_INDUSTRIES = ("Bank", "Foods", "Labs", "Motors", "Press", "Studios")
_SUBJECTS = ("art", "biology", "history", "law", "music", "physics")
_YEARS = range(2000, 2012)


@dataclass(frozen=True)
class PlantedRule:
    """A rule that the generator applied.

    Attributes:
        text: The rule, as `Formula.parse` reads it.
        premises: Each fact that the rule produced, with the facts that it followed from.
        exceptions: The facts that it would have produced where the generator made an exception.

    Example:
        >>> rule = rk.datasets.generate_world(20).rules[0]
        >>> rule.text
        'married_to(?x, ?y) => married_to(?y, ?x)'
        >>> len(rule.premises[rule.facts[0]])
        1
    """

    text: str
    premises: dict[Fact, tuple[Fact, ...]] = field(default_factory=dict, repr=False)
    exceptions: list[Fact] = field(default_factory=list, repr=False)

    @property
    def facts(self) -> list[Fact]:
        """The facts of the world's graph that it produced."""
        return list(self.premises)


@dataclass(frozen=True)
class World:
    """A generated graph with the rules behind it, as `generate_world` returns them.

    Attributes:
        graph: All the facts.
        rules: The rules that produced some of them.

    Example:
        >>> world = rk.datasets.generate_world(20)
        >>> world.rules[0].facts[0] in world.graph
        True
    """

    graph: KnowledgeGraph
    rules: tuple[PlantedRule, ...]


def generate_world(
    num_people: int = 300, seed: int = 0, population: int = 0, nary: bool = False
) -> World:
    """Make up families, with their employers, cities and countries. It needs no network.

    Args:
        num_people: From 1 to ten million.
        seed: The same seed gives the same world.
        population: Worlds with different numbers share their relations, and no entity.
        nary: Whether to add `degree(person, school, subject, year)`, `job(person, employer,
            subject)` and the binary facts that go with them.

    Returns:
        The `graph`, and the `rules` that its facts follow.

    Example:
        >>> "married_to" in rk.datasets.generate_world(20).graph.relations
        True
    """
    for name, value in {"num_people": num_people, "seed": seed, "population": population}.items():
        if not isinstance(value, Integral) or value < 0:
            raise InputError(f"{name} must be a whole number from 0 up, not {quote(value)}.")
    if not 1 <= num_people <= MAX_PEOPLE:
        raise InputError(f"num_people must be from 1 to {MAX_PEOPLE:,}, not {num_people}.")
    builder = _Builder(int(num_people), Random(f"{seed} {population}"), int(population), nary)
    remaining = int(num_people)
    while remaining:
        size = min(remaining, builder.random.choice((1, 2, 3, 4, 4, 5)))
        builder.add_family(size)
        remaining -= size
    rules = tuple(rule for rule in builder.rules.values() if rule.premises)
    return World(KnowledgeGraph.from_facts(builder.facts), rules)


class _Builder:
    def __init__(self, num_people: int, random: Random, population: int, nary: bool) -> None:
        self.random = random
        self.words = invented_words(population, random)
        self.facts: list[Fact] = []
        self.rules = {key: PlantedRule(text) for key, (text, _) in _RULES.items()}
        self.country_of: dict[str, str] = {}
        self.employers_in: dict[str, list[str]] = {}
        self.subject_of: dict[str, str] = {}
        self.schools: list[str] = []
        self._add_places(num_cities=max(3, num_people // 25))
        if nary:
            self._add_education()

    def add_family(self, size: int) -> None:
        surname = next(self.words)
        first, *others = (f"{name} {surname}" for name in self.random.sample(FIRST_NAMES, size))
        home = self._settle(first)
        self._add_origin(first, self.random.choice(self.cities))
        if others:
            spouse, *children = others
            marriage = self._add_spouse(first, spouse, home)
            self._add_children(first, spouse, children, marriage, home)

    def _add_places(self, num_cities: int) -> None:
        self.countries = [f"{next(self.words)} Republic" for _ in range(max(2, isqrt(num_cities)))]
        self.cities = [next(self.words) for _ in range(num_cities)]
        for number, city in enumerate(self.cities):
            self.country_of[city] = self.countries[number % len(self.countries)]
            self._state("city_of", city, self.country_of[city])
            industries = self.random.sample(_INDUSTRIES, self.random.randint(2, 4))
            self.employers_in[city] = [f"{next(self.words)} {kind}" for kind in industries]
            for employer in self.employers_in[city]:
                self._state("located_in", employer, city)

    def _add_education(self) -> None:
        tradition = next(self.words)  # Even subjects and years belong to one population.
        self.subjects = [f"{tradition} {subject}" for subject in _SUBJECTS]
        self.years = [f"{tradition} class of {year}" for year in _YEARS]
        for city in self.cities[::2]:
            self.schools.append(f"{city} University")
            self._state("located_in", self.schools[-1], city)
        for employers in self.employers_in.values():
            for employer in employers:
                self.subject_of[employer] = self.random.choice(self.subjects)
                self._state("hires_in", employer, self.subject_of[employer])

    def _settle(self, person: str) -> str:
        """Give the person work somewhere, and return the city where they then live."""
        city = self.random.choice(self.cities)
        work, employer = self._employ(person, city)
        site = Fact("located_in", employer, city)
        return self._follow_or_stray("commute", "lives_in", person, city, work, site)

    def _add_spouse(self, first: str, spouse: str, home: str) -> Fact:
        marriage = self._state("married_to", first, spouse)
        self._follow("marriage", Fact("married_to", spouse, first), marriage)
        residence = Fact("lives_in", first, home)
        city = self._follow_or_stray("home", "lives_in", spouse, home, marriage, residence)
        if self.random.random() < 0.6:
            self._employ(spouse, city)
        self._add_origin(spouse, self.random.choice(self.cities))
        return marriage

    def _add_children(
        self, first: str, spouse: str, children: list[str], marriage: Fact, home: str
    ) -> None:
        parenthood = {child: self._state("parent_of", first, child) for child in children}
        for child, bond in parenthood.items():
            self._follow("child", Fact("child_of", child, first), bond)
            if self._follow("parent", second := Fact("parent_of", spouse, child), marriage, bond):
                self._follow("child", Fact("child_of", child, spouse), second)
            residence = Fact("lives_in", first, home)
            city = self._follow_or_stray("birth", "born_in", child, home, bond, residence)
            self._add_citizenship(Fact("born_in", child, city), child, city)
            self._settle(child)
        for one, other in permutations(children, 2):
            siblings = Fact("sibling_of", one, other)
            self._follow("sibling", siblings, parenthood[one], parenthood[other])

    def _add_origin(self, person: str, city: str) -> None:
        self._add_citizenship(self._state("born_in", person, city), person, city)

    def _add_citizenship(self, birth: Fact, person: str, city: str) -> None:
        country = self.country_of[city]
        citizenship = Fact("citizen_of", person, country)
        if not self._follow("citizen", citizenship, birth, Fact("city_of", city, country)):
            self._state("citizen_of", person, self._another(self.countries, country))

    def _employ(self, person: str, city: str) -> tuple[Fact, str]:
        employer = self.random.choice(self.employers_in[city])
        work = self._state("works_at", person, employer)
        if self.schools:
            subject, school = self.subject_of[employer], self.random.choice(self.schools)
            hiring = Fact("hires_in", employer, subject)
            if not self._follow("job", Fact("job", person, employer, subject), work, hiring):
                subject = self._another(self.subjects, subject)
                self._state("job", person, employer, subject)
            degree = self._state("degree", person, school, subject, self.random.choice(self.years))
            self._follow("alumnus", Fact("studied_at", person, school), degree)
        return work, employer

    def _state(self, relation: str, *entities: str) -> Fact:
        self.facts.append(Fact(relation, *entities))
        return self.facts[-1]

    def _follow(self, rule: str, conclusion: Fact, *premises: Fact) -> bool:
        """State the conclusion, unless this turns out to be an exception."""
        if self.random.random() >= _RULES[rule][1]:
            self.rules[rule].exceptions.append(conclusion)
            return False
        self.facts.append(conclusion)
        self.rules[rule].premises[conclusion] = premises
        return True

    def _follow_or_stray(
        self, rule: str, relation: str, person: str, city: str, *premises: Fact
    ) -> str:
        """Tie the person to this city or, as an exception, to another. Return which."""
        if not self._follow(rule, Fact(relation, person, city), *premises):
            city = self._another(self.cities, city)
            self._state(relation, person, city)
        return city

    def _another(self, choices: list[str], usual: str) -> str:
        return next(choice for choice in self.random.sample(choices, 2) if choice != usual)
