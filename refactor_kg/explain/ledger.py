"""An explanation's full ledger as text: every term, with figures that sum to the score."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.explain.reasons import Grounding, Part, RuleContribution
from refactor_kg.explain.wording import Wording
from refactor_kg.terminal import printable

_MOST_RULES, _MOST_GROUNDINGS, _MOST_NAMES = 10, 3, 5


def describe(explanation: Breakdown) -> str:
    wording, labels = explanation.wording, explanation.labels
    opening = f"{wording.fact(explanation.fact)}: probability {explanation.probability:.3f}"
    lines = [opening, *explanation.remarks]
    if explanation.shares:
        shares = (f"{name} {value:+.3f} ({share:.0%})" for name, value, share in explanation.shares)
        lines.append(f"Score {explanation.score:+.3f}: {', '.join(shares)}")
    for title, terms in sections(explanation):
        lines += ["", title, *_terms(terms, wording)]
    if any(0 < probability < 1 for probability in explanation.probabilities.values()):
        lines += ["", "A fact that isn't known to be true has its probability in [brackets]."]
    if explanation.entity_confidence:
        lines += [
            "",
            f"Entities: {_confidences(explanation.entity_confidence, labels.argument)}",
            f"Relations: {_confidences(explanation.relation_confidence, labels.relation)}",
        ]
    return "\n".join(map(printable, lines))


def sections(explanation: Breakdown) -> list[tuple[str, Sequence[RuleContribution | Part]]]:
    titled: list[tuple[str, Sequence[RuleContribution | Part]]] = [
        ("Hard rules (violations avoided)", explanation.constraints),
        ("Rules", explanation.rules),
        ("Other parts", explanation.parts),
    ]
    return [(title, terms) for title, terms in titled if terms]


def _terms(terms: Sequence[RuleContribution | Part], wording: Wording) -> Iterator[str]:
    for term in terms[:_MOST_RULES]:
        name = term.name if isinstance(term, Part) else wording.rule(term.rule)
        yield f"  {term.contribution:+.3f}  {name}"
        for grounding in term.groundings[:_MOST_GROUNDINGS]:
            yield f"      {grounding.contribution:+.3f}  {wording.facts(grounding.facts)}"
        yield from (f"      {line}" for line in remainder(term, _MOST_GROUNDINGS))
    yield from rest(terms[_MOST_RULES:], "  {:+.3f}  from {:,} more")


def rest(hidden: Sequence[RuleContribution | Part | Grounding], form: str) -> list[str]:
    """A line for what isn't listed, so that the figures still add up."""
    return [form.format(sum(h.contribution or 0 for h in hidden), len(hidden))] if hidden else []


def remainder(term: RuleContribution | Part, num_shown: int) -> list[str]:
    """Lines for the groundings that aren't shown, and for what no listed grounding accounts for."""
    lines = rest(term.groundings[num_shown:], "{:+.3f}  from {:,} more")
    left = term.contribution - sum(grounding.contribution or 0 for grounding in term.groundings)
    if term.groundings and abs(left) >= 5e-4:
        source = (
            "not due to any one fact" if isinstance(term, Part) else "from groundings not listed"
        )
        lines.append(f"{left:+.3f}  {source}")
    return lines


def _confidences(shares: Mapping[str, float], spelled: Callable[[str], str]) -> str:
    first = islice(shares.items(), _MOST_NAMES)
    shown = ", ".join(f"{spelled(name)} {share:.0%}" for name, share in first)
    return (
        shown if len(shares) <= _MOST_NAMES else f"{shown} and {len(shares) - _MOST_NAMES:,} more"
    )
