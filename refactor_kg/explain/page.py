"""An explanation as HTML that needs no script, font or network."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from refactor_kg.errors import InputError
from refactor_kg.explain import text
from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.explain.drawing import draw
from refactor_kg.explain.reasons import Part, RuleContribution
from refactor_kg.facts import Fact
from refactor_kg.facts.names import quote
from refactor_kg.logic import Atom, Term
from refactor_kg.logic.syntax.printing import Spelling

_MOST_ARROWS, _MOST_OF_A_RULE = 24, 3


class _Labelled(Spelling):
    """For reading, not for parsing: names are replaced by their labels, and never quoted."""

    def __init__(self, label: Callable[[str], str]) -> None:
        self.label = label

    def relation(self, name: str) -> str:
        return self.label(name)

    def argument(self, term: Term) -> str:
        return self.label(term) if isinstance(term, str) else str(term)

    def bare_term(self, term: Term) -> str:
        return self.argument(term)

    def fact(self, fact: Fact) -> str:
        return Atom(fact.relation, *(name or "?" for name in fact.entities)).spelled(self)

    def remark(self, text: str, fact: Fact) -> str:
        """A remark may quote a query that the explained fact answers."""
        names = fact.entities
        for position in range(len(names)):
            query = Fact(fact.relation, *names[:position], None, *names[position + 1 :])
            if str(query) in text:
                return text.replace(str(query), self.fact(query))
        return text

    def name(self, term: RuleContribution | Part) -> str:
        return term.name if isinstance(term, Part) else term.rule.spelled(self)


def render(explanation: Breakdown, labels: Mapping[str, str], whole_page: bool) -> str:
    if not isinstance(labels, Mapping):
        raise InputError(f"labels must be a dict from names to labels, not {quote(labels)}.")
    spelling = _Labelled(lambda name: str(labels.get(name, name)))
    sections = text.sections(explanation)
    drawn = _drawn_facts(explanation)
    return _template().render(
        explanation=explanation,
        whole_page=whole_page,
        spelling=spelling,
        sections=sections,
        largest=max((abs(t.contribution) for _, terms in sections for t in terms), default=0) or 1,
        picture=draw(explanation, drawn, spelling.label),
        num_drawn=len(drawn),
        facts_of=lambda g: text.grounding_text(g, explanation.probabilities, spelling.fact),
        rest=text.rest,
        remainder=text.remainder,
    )


def _drawn_facts(explanation: Breakdown) -> list[Fact]:
    """The strongest groundings, whole where they fit, so that paths aren't left with gaps."""
    terms = [term for _, listed in text.sections(explanation) for term in listed]
    groundings = [
        grounding
        for term in terms
        for grounding in term.groundings[: None if isinstance(term, Part) else _MOST_OF_A_RULE]
    ]
    drawn: dict[Fact, None] = {}
    for grounding in sorted(groundings, key=lambda grounding: -abs(grounding.contribution or 0)):
        more = drawn | dict.fromkeys(grounding.facts[: _MOST_ARROWS // 2])
        arrows = sum(max(2, len(fact.entities)) for fact in more)
        if grounding.contribution and (arrows <= _MOST_ARROWS or not drawn):
            drawn = more
    return list(drawn)


@cache
def _template() -> Template:
    loader = PackageLoader("refactor_kg.explain", "")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html.jinja")
