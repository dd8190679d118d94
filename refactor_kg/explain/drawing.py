"""Where the evidence's boxes and arrows go on a page."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import networkx as nx
from rich.cells import cell_len, set_cell_size

from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.facts import Fact

_CELL, _LONGEST_LABEL = 7.3, 26  # the width of a character in the page's monospace font
_HEIGHT, _ROW, _GAP, _MARGIN = 26, 66, 18, 12
_NUMBER_DISTANCE, _WIDTH_PER_SLOT = 16, 22


class NodeBox(NamedTuple):
    x: float  # of the centre
    y: float
    width: float
    label: str
    title: str
    style: str


class Arrow(NamedTuple):
    path: str
    style: str
    number: str  # The entity's position in a fact that isn't binary.
    x: float
    y: float


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[NodeBox]
    arrows: list[Arrow]


def draw(explanation: Breakdown, facts: list[Fact], label: Callable[[str], str]) -> Picture:
    """Rows by distance from the explained fact. Facts and entities alternate, so none overlap."""
    facts = list(dict.fromkeys([explanation.fact, *facts]))
    rows = _rows(facts)
    boxes: dict[Hashable, NodeBox] = {}
    for depth, row in enumerate(rows):
        left = 0.0
        for node in row:
            name = label(node.relation if isinstance(node, Fact) else node)
            text = _shortened(name)
            slots = len(node.entities) if isinstance(node, Fact) else 0
            width = max(cell_len(text) * _CELL + 20, slots * _WIDTH_PER_SLOT)
            y = _MARGIN + _HEIGHT / 2 + depth * _ROW
            boxes[node] = NodeBox(left + width / 2, y, width, text, name, _style(node, explanation))
            left += width + _GAP
        for node in row:
            boxes[node] = boxes[node]._replace(x=boxes[node].x - (left - _GAP) / 2)
    half = _MARGIN + max(abs(box.x) + box.width / 2 for box in boxes.values())
    boxes = {node: box._replace(x=box.x + half) for node, box in boxes.items()}
    arrows = [arrow for fact in facts for arrow in _arrows(fact, boxes)]
    return Picture(
        2 * half, 2 * _MARGIN + _HEIGHT + (len(rows) - 1) * _ROW, [*boxes.values()], arrows
    )


def _rows(facts: list[Fact]) -> list[list[Any]]:
    graph = nx.Graph([(fact, entity) for fact in facts for entity in fact.entities])
    rows: dict[int, list[Any]] = defaultdict(list)
    placed: set[Any] = set()
    for fact in facts:  # Evidence needn't be connected to the explained fact.
        if fact not in placed:
            for depth, layer in enumerate(nx.bfs_layers(graph, [fact]), 2 if placed else 0):
                rows[depth] += layer
                placed.update(layer)
    for depth in range(1, len(rows)):  # Each node goes below its neighbours, to spare crossings.
        above = {node: place for place, node in enumerate(rows[depth - 1])}
        places = {node: [above[n] for n in graph[node] if n in above] for node in rows[depth]}
        middle = {node: sum(p) / len(p) if p else math.inf for node, p in places.items()}
        rows[depth].sort(key=middle.__getitem__)
    return [rows[depth] for depth in sorted(rows)]


def _arrows(fact: Fact, boxes: dict[Hashable, NodeBox]) -> Iterable[Arrow]:
    """A binary fact reads along its arrows: head → relation → tail."""
    own, seen = boxes[fact], Counter[str | None]()
    # Each slot has a port of its own, in the order that keeps the fact's arrows apart.
    order = sorted(range(len(fact.entities)), key=lambda i: boxes[fact.entities[i]].x)
    ports = {i: own.x + own.width * ((k + 0.5) / len(order) - 0.5) for k, i in enumerate(order)}
    for position, entity in enumerate(fact.entities):
        other, shift = boxes[entity], 16 * seen[entity]
        seen[entity] += 1
        side = math.copysign(_HEIGHT / 2, other.y - own.y)
        ends = [
            (ports[position], own.y + side),
            (_port(other, own) + shift, other.y - side),
        ]
        (x1, y1), (x2, y2) = ends[::-1] if len(fact.entities) == 2 and not position else ends
        number = str(position + 1) if len(fact.entities) > 2 else ""
        path = f"M{x1:.1f},{y1:.1f} L{x2:.1f},{y2:.1f}"
        # A number stands by its fact, where arrows haven't yet crossed or converged.
        along = min(0.5, _NUMBER_DISTANCE / math.hypot(x2 - x1, y2 - y1))
        yield Arrow(path, own.style, number, x1 + along * (x2 - x1), y1 + along * (y2 - y1))


def _port(box: NodeBox, towards: NodeBox) -> float:
    return box.x + math.tanh((towards.x - box.x) / 200) * (box.width / 2 - 10)


def _style(node: Fact | str, explanation: Breakdown) -> str:
    if not isinstance(node, Fact):
        return "entity main" if node in explanation.fact.entities else "entity"
    if node == explanation.fact:
        return "asked"
    side = "for" if explanation.influence[node] >= 0 else "against"
    return side if explanation.probabilities.get(node, 1) > 0.5 else f"{side} unlikely"


def _shortened(name: str) -> str:
    """Both ends are kept, because ids and paths tend to differ in the last few characters."""
    name = "".join(char if char.isprintable() else " " for char in name)
    if cell_len(name) <= _LONGEST_LABEL:
        return name
    half = _LONGEST_LABEL // 2
    return (
        f"{set_cell_size(name, half).rstrip()}…{set_cell_size(name[::-1], half - 1)[::-1].lstrip()}"
    )
