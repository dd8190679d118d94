"""The explained fact and its paths as rows of entities and arrows, for a page of any width."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from refactor_kg.explain.paths import Path
from refactor_kg.explain.summary import record
from refactor_kg.explain.wording import Wording
from refactor_kg.facts import Fact

_THINNEST, _THICKEST = 1.2, 7


class LaneNode(NamedTuple):
    name: str
    style: str


class LaneEdge(NamedTuple):
    name: str
    title: str
    direction: int  # 1 if the fact reads along the lane, -1 if against it, 0 for a plain line
    style: str


class Lane(NamedTuple):
    stops: list[LaneNode]
    steps: list[LaneEdge]
    thickness: float
    caption: str


def as_lanes(fact: Fact, paths: Sequence[Path], wording: Wording) -> list[Lane]:
    names = list(dict.fromkeys(map(str, fact.entities)))
    ends = names[:1] + names[1:][-1:]
    lanes = [_lane(fact, (fact,), ends, "asked", wording)]
    largest = max((abs(path.contribution) for path in paths), default=0) or 1
    for path in paths:
        lane = _lane(fact, path.facts, path.stops, "for" if path.speaks_for else "against", wording)
        share = min(1, abs(path.violations)) or abs(path.contribution) / largest
        thickness = round(_THINNEST + share * (_THICKEST - _THINNEST), 1)
        caption = lane.caption + record(path, wording)
        lanes.append(lane._replace(thickness=thickness, caption=caption))
    return lanes


def _lane(
    asked: Fact, facts: Sequence[Fact], names: Sequence[str], style: str, wording: Wording
) -> Lane:
    stops = [LaneNode(wording.label(n), "main" if n in asked.entities else "entity") for n in names]
    pairs = zip(facts, pairwise(names), strict=False)
    steps = [_step(fact, here, there, style, wording) for fact, (here, there) in pairs]
    if not (others := facts[len(steps) :]):
        return Lane(stops, steps, _THINNEST, "")
    text = wording.facts(others)
    if len(set(asked.entities)) > 1:
        return Lane(stops, steps, _THINNEST, f"With {text}. ")
    # With no entity to arrive at, the lane ends in the facts that lead nowhere.
    line = LaneEdge("", text, 0, _styled(style, others, wording))
    return Lane([*stops, LaneNode(text, f"fact {line.style}")], [*steps, line], _THINNEST, "")


def _step(fact: Fact, here: str, there: str, style: str, wording: Wording) -> LaneEdge:
    others = [wording.label(str(name)) for name in fact.entities if name not in (here, there)]
    name = wording.relation_label(fact.relation) + (
        f", with {' and '.join(others)}" if others else ""
    )
    direction = 1 if fact.entities.index(here) < fact.entities.index(there) else -1
    style = _styled(style, [fact], wording)
    return LaneEdge(name + wording.doubt(fact), wording.fact(fact), direction, style)


def _styled(style: str, facts: Sequence[Fact], wording: Wording) -> str:
    is_likely = all(wording.probabilities.get(fact, 1) > 0.5 for fact in facts)
    return style if is_likely else f"{style} unlikely"
