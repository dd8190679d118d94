"""The short form of an explanation, which its text and its page both open with."""

from collections import defaultdict

from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.explain.paths import Path, is_path_rule
from refactor_kg.explain.reasons import USUAL_ANSWER, Part, RuleContribution
from refactor_kg.explain.sentences import counted
from refactor_kg.explain.wording import Wording
from refactor_kg.terminal import printable

_MOST_LINES, _MOST_PATHS, _MOST_SOURCES = 15, 5, 4
_SINGLE_FACTS = "single facts"
_NEGLIGIBLE_SHARE = 0.1  # Of the contribution of the path that a new kind would displace.
_NOTABLE_AGAINST = 0.2  # Weaker ones are mostly unrelated facts, which only dilute the others.


def summarise(explanation: Breakdown) -> str:
    wording = explanation.wording
    opening = [f"{wording.fact(explanation.fact)}: probability {standing(explanation, wording)}"]
    opening += [" ".join(notes)] if (notes := caveats(explanation, wording)) else []
    asides, closing = _asides(explanation), []
    for title, reason in asides.items():
        closing += [f"{title}: {reason.text}", f"   {record(reason, wording)}"]
    room = min(_MOST_PATHS, (_MOST_LINES - len(opening) - len(closing) - 1) // 2)
    shown = varied(leading(explanation), room)
    rest = _unlisted(explanation, [*shown, *asides.values()]), pathless(explanation, wording)
    closing += filter(None, [" ".join(filter(None, rest))])
    listed = []
    for number, path in enumerate(shown, 1):
        listed += [f"{number}. {path.text}", f"   {record(path, wording)}"]
    return "\n".join(map(printable, [*opening, *listed, *closing]))


def _asides(explanation: Breakdown) -> dict[str, Path]:
    """By their titles: the best reason if that is no path, and the strongest objection."""
    asides = {}
    if explanation.paths and not (best := explanation.reasons[0]).stops:
        asides["Also"] = best
    if against := objections(explanation):
        asides["Against"] = against[0]
    return asides


def objections(explanation: Breakdown) -> list[Path]:
    """The reasons against it that are worth showing."""
    return [reason for reason in explanation.against if reason.strength <= (0, -_NOTABLE_AGAINST)]


def leading(explanation: Breakdown) -> list[Path]:
    """The paths; or if there is none, the other facts that speak for it."""
    return explanation.paths or [reason for reason in explanation.reasons if reason.speaks_for]


def varied(paths: list[Path], count: int) -> list[Path]:
    """The first path, and the strongest of each of the best kinds, in their order.

    Paths with the same relations are of one kind. A second of them tells little that is new, so it
    is taken only in place of a negligible kind. The best count most, and are most often right.
    """
    firsts: dict[frozenset[str], int] = {}
    least = _NEGLIGIBLE_SHARE * min((path.contribution for path in paths[:count]), default=0)
    for index, path in enumerate(paths):
        if path.strength >= (0, least):
            firsts.setdefault(frozenset(fact.relation for fact in path.facts), index)

    def merit(index: int) -> tuple[float, float, float]:
        path = paths[index]
        borne_out = path.contribution * (path.hits or 0) / (path.cases or 1)
        return path.violations, borne_out, path.contribution

    best = sorted(firsts.values(), key=merit, reverse=True)
    chosen = list(dict.fromkeys([0, *best, *range(len(paths))]))[: min(count, len(paths))]
    return [paths[index] for index in sorted(chosen)]


def standing(explanation: Breakdown, wording: Wording) -> str:
    probability, rank = explanation.probability, explanation.rank
    # "0.000" would say that it is ruled out, above paths that speak for it.
    text = "below 0.001" if 0 < probability < 0.0005 else f"{probability:.3f}"
    if rank is None:
        return text
    among = counted(rank.candidates, rank.kind) if rank.kind else f"{rank.candidates:,}"
    return f"{text}, rank {rank.place:,} of {among} for {wording.fact(rank.query)}"


def caveats(explanation: Breakdown, wording: Wording) -> list[str]:
    notes = [*explanation.notes, *explanation.basis]
    if explanation.via is not None:
        which = "Only paths" if explanation.paths else "It has no paths"
        verb = " are listed" if explanation.paths else " in its favour"
        label = wording.label if explanation.via.entities else wording.relation_label
        return [*notes, f"{which} through {label(explanation.via.name)}{verb}."]
    if leading(explanation) and not explanation.paths:
        notes.append("It rests on facts that form no path between its entities.")
    return notes


def record(path: Path, wording: Wording) -> str:
    """What stands behind it, and how much it counts."""
    if path.violations and path.rule is not None:
        amount = f"(violations avoided {_signed(path.violations)})"
        return f"By the hard rule {wording.rule(path.rule)} {amount}."
    amount = f"(score {_signed(path.contribution)})"
    if path.cases:
        subject = "Such paths end in" if path.stops else "This goes with"
        cases = f"{path.cases:,} case{'s' * (path.cases != 1)}"
        return f"{subject} a known fact in {path.hits:,} of {cases} {amount}."
    if path.rule is not None:
        return f"By the rule {wording.rule(path.rule)} {amount}."
    return f"Found by the network {amount}."


def pathless(explanation: Breakdown, wording: Wording) -> str:
    """One sentence for all of the score that cites no path, or "" if all of it does."""
    sources = _pathless_sources(explanation, wording)
    named = [(name, value) for name, value in sources.items() if round(value, 2)]
    if not named:
        return ""
    named.sort(key=lambda source: -abs(source[1]))
    if len(named) > _MOST_SOURCES + 1:
        named[_MOST_SOURCES:] = [("others", sum(value for _, value in named[_MOST_SOURCES:]))]
    listed = "; ".join(f"{name} {_signed(value)}" for name, value in named)
    total, score = _signed(sum(sources.values())), _signed(explanation.score)
    return f"Of the score {score}, {total} comes from no path: {listed}."


def _unlisted(explanation: Breakdown, listed: list[Path]) -> str:
    """All other paths, for or against, so that the figures add up to the score."""
    pathless = sum(_pathless_sources(explanation, explanation.wording).values())
    total = explanation.score - pathless - sum(path.contribution for path in listed if path.stops)
    return f"Other paths add {_signed(total)}." if round(total, 2) else ""


def _pathless_sources(explanation: Breakdown, wording: Wording) -> dict[str, float]:
    sources: dict[str, float] = defaultdict(float)
    sources[_SINGLE_FACTS] = sum(r.contribution for r in explanation.all_reasons if not r.stops)
    terms: list[RuleContribution | Part] = [*explanation.rules, *explanation.parts]
    for term in terms:
        cited = [g.contribution or 0 for g in term.groundings if g.facts]
        rest = term.contribution - sum(cited)
        if term.is_prior:
            sources[USUAL_ANSWER] += term.contribution
        elif isinstance(term, Part):
            sources["the wider neighbourhood" if cited else term.name] += rest
        elif len(cited) < len(term.groundings) or len(term.rule.atoms) < 2:
            sources[wording.rule(term.rule)] += rest
        elif not is_path_rule(term.rule):  # The groundings that aren't listed are like it.
            sources[_SINGLE_FACTS] += rest
    return sources


def _signed(value: float) -> str:
    """A small figure keeps one digit, so that no listed reason seems to count for nothing."""
    return f"{value:+.2f}" if abs(value) >= 0.005 or not value else f"{value:+.1g}"
