"""Where the paths' boxes and arrows go on a page.

Each path has a lane of its own between the entities at its ends, so no two cross. An entity that
is on several paths is drawn in each.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from refactor_kg.explain.lanes import Lane, LaneNode

_CELL, _LINE = 7.3, 15  # A character's size in the picture's monospace font
_WIDTH, _END_WIDTH, _PADDING, _LANE_GAP = 960, 150, 8, 16
_INNER_WIDTH = _WIDTH - 2 * _END_WIDTH
_MOST_LINES = 4


class Label(NamedTuple):
    x: float  # Of the centre
    lines: list[tuple[float, str]]  # Each one's middle, and its text
    title: str


class NodeBox(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    label: Label
    style: str


class Arrow(NamedTuple):
    line: str  # As SVG paths
    tip: str
    thickness: float
    label: Label
    style: str


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[NodeBox]
    arrows: list[Arrow]
    captions: list[Label]


class _Band(NamedTuple):
    """The height that a lane takes, and where its arrows run."""

    top: float
    axis: float
    bottom: float


def draw(lanes: Sequence[Lane]) -> Picture:
    picture, bands = Picture(_WIDTH, 0, [], [], []), list[_Band]()
    for lane in lanes:
        bands.append(_add_lane(picture, lane, bands[-1].bottom + _LANE_GAP if bands else 1))
    picture.boxes.extend(_end_boxes([lane.stops[0] for lane in lanes], bands, 0))
    picture.boxes.extend(_end_boxes([lane.stops[-1] for lane in lanes], bands, _WIDTH - _END_WIDTH))
    return picture._replace(height=round(bands[-1].bottom + 1))


def _add_lane(picture: Picture, lane: Lane, top: float) -> _Band:
    """All but the boxes at its two ends, which neighbouring lanes may share."""
    column = _INNER_WIDTH / (2 * len(lane.steps) - 1)  # Arrows and boxes take turns.
    names = [_wrapped(stop.name, column - 2 * _PADDING) for stop in lane.stops[1:-1]]
    edges: list[float] = [_END_WIDTH]
    for place, lines in enumerate(names):
        centre = _END_WIDTH + (2 * place + 1.5) * column
        half = max(map(cell_len, lines)) * _CELL / 2 + _PADDING
        edges += [centre - half, centre + half]
    spans = list(pairwise([*edges, _WIDTH - _END_WIDTH]))
    relations = [
        _wrapped(step.name, right - left - _PADDING)
        for step, (left, right) in zip(lane.steps, spans[::2], strict=True)
    ]
    ends = [_wrapped(lane.stops[end].name, _END_WIDTH - 2 * _PADDING) for end in (0, -1)]
    half_box = max(map(_box_height, names), default=2 * _PADDING) / 2
    half_end = max(map(_box_height, ends)) / 2
    axis = top + max(half_box, half_end, _LINE * max(map(len, relations)) + _PADDING)
    for stop, lines, (left, right) in zip(lane.stops[1:-1], names, spans[1::2], strict=True):
        half = _box_height(lines) / 2
        picture.boxes.append(_box(stop, lines, left, right, axis - half, axis + half))
    for step, lines, (left, right) in zip(lane.steps, relations, spans[::2], strict=True):
        label = _label(lines, (left + right) / 2, axis - _PADDING - _LINE * len(lines), step.title)
        line, tip = _arrow(left, right, axis, lane.thickness, step.direction)
        picture.arrows.append(Arrow(line, tip, lane.thickness, label, step.style))
    caption, below = _wrapped(lane.caption, _INNER_WIDTH - 2 * _PADDING), axis + half_box + 3
    picture.captions.append(_label(caption, _WIDTH / 2, below, lane.caption))
    return _Band(top, axis, max(below + _LINE * len(caption), axis + half_end))


def _end_boxes(stops: list[LaneNode], bands: list[_Band], left: float) -> Iterator[NodeBox]:
    for stop, run in groupby(zip(stops, bands, strict=True), key=lambda pair: pair[0]):
        own = [band for _, band in run]
        lines = _wrapped(stop.name, _END_WIDTH - 2 * _PADDING)
        half = _box_height(lines) / 2
        yield _box(stop, lines, left, left + _END_WIDTH, own[0].axis - half, own[-1].axis + half)


def _arrow(
    left: float, right: float, y: float, thickness: float, direction: int
) -> tuple[str, str]:
    start, end = (right, left) if direction < 0 else (left, right)
    neck, spread = end - direction * (8 + thickness), 4 + thickness / 2
    tip = f"M{end:.1f},{y:.1f} L{neck:.1f},{y - spread:.1f} v{2 * spread:.1f} Z"
    return f"M{start:.1f},{y:.1f} H{neck:.1f}", tip if direction else ""


def _box(
    stop: LaneNode, lines: list[str], left: float, right: float, top: float, bottom: float
) -> NodeBox:
    label = _label(lines, (left + right) / 2, (top + bottom - _LINE * len(lines)) / 2, stop.name)
    sizes = (round(size, 1) for size in (left, top, right - left, bottom - top))
    return NodeBox._make([*sizes, label, stop.style])


def _box_height(lines: list[str]) -> float:
    return _LINE * len(lines) + 1.5 * _PADDING


def _label(lines: list[str], x: float, top: float, title: str) -> Label:
    placed = [(round(top + (row + 0.5) * _LINE, 1), line) for row, line in enumerate(lines)]
    return Label(round(x, 1), placed, title)


def _wrapped(text: str, width: float) -> list[str]:
    """Too long a text keeps both ends, because ids tend to differ in the last few characters."""
    cells = max(2, int(width / _CELL))
    plain = Text("".join(char if char.isprintable() else " " for char in text))
    lines = [line.plain.strip() for line in plain.wrap(Console(), cells, overflow="fold")]
    if len(lines) <= _MOST_LINES:
        return lines
    end = set_cell_size(plain.plain[::-1], cells - 1)[::-1]
    return [*lines[: _MOST_LINES - 1], f"…{end.strip()}"]
