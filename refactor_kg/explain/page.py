"""Explanations as HTML that needs no script, font or network."""

from collections.abc import Iterable, Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from refactor_kg.errors import InputError
from refactor_kg.explain import ledger, summary
from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.explain.drawing import draw
from refactor_kg.explain.lanes import as_lanes
from refactor_kg.explain.wording import Wording
from refactor_kg.facts.names import quote
from refactor_kg.logic.labels import Labels

_MOST_FOR, _MOST_AGAINST, _MOST_OTHERS = 6, 2, 4
_PER_SUGGESTION = 3


def render(explanation: Breakdown, labels: Mapping[str, str], whole_page: bool) -> str:
    if not isinstance(labels, Mapping):
        raise InputError(f"labels must be a dict from names to labels, not {quote(labels)}.")
    own = explanation.labels
    shown = Labels({**own.entities, **labels}, {**own.relations, **labels}) if labels else own
    wording, sections = Wording(explanation.probabilities, shown), ledger.sections(explanation)
    against = [path for path in summary.objections(explanation) if path.stops]
    drawn = summary.varied(explanation.paths, _MOST_FOR) + against[:_MOST_AGAINST]
    lanes = as_lanes(explanation.fact, drawn, wording)
    others = [reason for reason in explanation.reasons if not reason.stops]
    others.sort(key=lambda reason: [-abs(value) for value in reason.strength])
    return _template("page").render(
        explanation=explanation,
        whole_page=whole_page,
        wording=wording,
        lanes=lanes,
        picture=draw(lanes),
        others=others[:_MOST_OTHERS],
        sections=sections,
        largest=max((abs(t.contribution) for _, terms in sections for t in terms), default=0) or 1,
        summary=summary,
        ledger=ledger,
    )


def render_suggestions(explanations: Iterable[Breakdown]) -> str:
    """One page, with the best paths of each."""
    suggestions = []
    for explanation in explanations:
        lanes = as_lanes(explanation.fact, explanation.paths[:_PER_SUGGESTION], explanation.wording)
        suggestions.append((explanation, lanes, draw(lanes)))
    return _template("suggestions").render(
        suggestions=suggestions, summary=summary, most=_PER_SUGGESTION
    )


@cache
def _template(name: str) -> Template:
    loader = PackageLoader("refactor_kg.explain", "")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template(f"{name}.html.jinja")
