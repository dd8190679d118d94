"""The loops that describe a link or a slot by what surrounds it, without one hidden fact.

A description is a row of hashed features with their tallies, and a row of plain measures.
Walks share their budget as those of `rules.chain_kernels` do.
"""

from typing import NamedTuple

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import Links

DEPTH = 3  # From each end, so paths have up to twice as many links.
# Paths and their chance for each length, walks from each end for each depth, and being a loop.
PATH_MEASURES = 4 * DEPTH + 2 * DEPTH + 1
ROLE_MEASURES = 3  # An entity's facts, those in the role asked about, and its roles.
_ENOUGH_PATHS, _MOST_PATHS = 256, 2048  # To skip longer ones, and to stop counting one length.
_RARE = 1e-7  # The chance of a path below which its size no longer matters.
_BASE = 1_000_003  # A path's key has a digit per step, and wraps around.
_NODE, _KEY, _PARENT, _NEXT = range(4)  # The columns of `walks`,
_CHANCE, _SHARE = range(2)  # and of `weights`.


class View(NamedTuple):
    """The graph's sizes without one fact. Even a count that included it would give it away."""

    group_size: Array
    degree: Array  # [entities]: their links,
    groups: Array  # and their groups that have any


class FeatureRows(NamedTuple):
    key: Array  # [rows, width]
    tally: Array  # [rows, width]; 0 where a place is unused
    measure: Array  # [rows, measures]


@compiled
def _add(out: FeatureRows, row: int, key: int) -> int:
    """Returns 1 for a new key. The caller keeps the row from filling up."""
    mixed = np.int32((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33))
    last = out.key.shape[1] - 1
    place = mixed & last
    while out.tally[row, place] and out.key[row, place] != mixed:
        place = (place + 1) & last
    out.key[row, place] = mixed
    out.tally[row, place] += 1
    return 1 if out.tally[row, place] == 1 else 0


@compiled
def describe_roles(graph: Adjacency, asked: Array, out: FeatureRows) -> None:
    """What else the entity of each `asked` (entity, role, hidden fact) is, and how often."""
    for row in range(len(asked)):
        entity, role, hidden = asked[row]
        prefix, degree, same, roles = role * (graph.num_roles + 2), 0, 0, 0
        for group in range(graph.node_groups[entity], graph.node_groups[entity + 1]):
            held = graph.group_role[group]
            count = graph.group_ptr[group + 1] - graph.group_ptr[group]
            for slot in range(graph.ptr[max(hidden, 0)], graph.ptr[hidden + 1]):
                count -= graph.member[slot] == entity and graph.role[slot] == held
            degree, roles = degree + count, roles + (count > 0)
            same = count if held == role else same
            if count and roles < out.key.shape[1] // 4:
                _add(out, row, (prefix + held) * 64)
                if count > 1:
                    _add(out, row, (prefix + held) * 64 + int(np.log2(count)))
        _add(out, row, (prefix + graph.num_roles) * 64 + int(2 * np.log2(1 + same)))
        _add(out, row, (prefix + graph.num_roles + 1) * 64 + int(2 * np.log2(1 + degree)))
        out.measure[row, 0], out.measure[row, 1], out.measure[row, 2] = degree, same, roles


@compiled
def describe_paths(
    links: Links,
    graph: Adjacency,
    asked: Array,
    budget: int,
    out: FeatureRows,
    part: int,
    parts: int,
) -> None:
    """The kinds of path between the ends of each `asked` (source, step, target, hidden fact)."""
    walks = np.empty((2, DEPTH * budget + 1, 4), np.int64)
    weights, levels = np.empty((2, walks.shape[1], 2)), np.zeros((2, DEPTH + 2), np.int64)
    view = _whole_view(links)
    last = np.full((len(links.node_groups) - 1, DEPTH + 1), -1, np.int32)
    for row in range(part, len(asked), parts):
        source, step, target, hidden = asked[row]
        if source == target:
            _add(out, row, step + 1)
            out.measure[row, -1] = 1
            continue
        members = graph.member[graph.ptr[max(hidden, 0)] : graph.ptr[hidden + 1]]
        _hide(links, view, members, hidden)
        if view.degree[source] > view.degree[target]:  # The source walks further.
            source, target, step = target, source, step ^ 1
        _expand(links, view, source, target, hidden, budget, False, walks[0], weights[0], levels[0])
        _expand(links, view, target, source, hidden, budget, True, walks[1], weights[1], levels[1])
        _join(view, step, walks, weights, levels, last, out, row)
        _hide(links, view, members, -1)


@compiled
def _whole_view(links: Links) -> View:
    ptr, first = links.group_ptr, links.node_groups
    return View(ptr[1:] - ptr[:-1], links.ptr[1:] - links.ptr[:-1], first[1:] - first[:-1])


@compiled
def _hide(links: Links, view: View, members: Array, hidden: int) -> None:
    """Measure these entities again without the hidden fact; -1 restores them."""
    for node in members:
        view.degree[node], view.groups[node] = 0, 0
        for group in range(links.node_groups[node], links.node_groups[node + 1]):
            first, end = links.group_ptr[group], links.group_ptr[group + 1]
            size = end - first
            if links.fact[first] <= hidden <= links.fact[end - 1]:  # A group's facts ascend.
                facts = links.fact[first:end]
                size -= np.searchsorted(facts, hidden + 1) - np.searchsorted(facts, hidden)
            view.group_size[group] = size
            view.degree[node] += size
            view.groups[node] += size > 0


@compiled
def _expand(
    links: Links,
    view: View,
    start: int,
    goal: int,
    hidden: int,
    budget: int,
    backwards: bool,
    walks: Array,
    weights: Array,
    levels: Array,
) -> None:
    """Walks that never turn back, by length. Only a first step may reach the goal, and stays."""
    walks[0, _NODE], walks[0, _KEY], walks[0, _PARENT] = start, 0, start
    weights[0, _CHANCE], weights[0, _SHARE] = 1.0, budget
    ptr, size, power = links.group_ptr, 1, 1
    levels[1] = 1
    for depth in range(DEPTH):
        for walk in range(levels[depth], levels[depth + 1]):
            node, key = walks[walk, _NODE], walks[walk, _KEY]
            share = weights[walk, _SHARE] / max(1, view.groups[node])
            if share < 1 or node == goal:
                continue
            chance = weights[walk, _CHANCE] / max(1, view.degree[node])
            for group in range(links.node_groups[node], links.node_groups[node + 1]):
                step, count = links.group_step[group], view.group_size[group]
                longer = key + ((step ^ 1) + 1) * power if backwards else key * _BASE + step + 1
                for link in range(ptr[group], ptr[group + 1] if count <= share else 0):
                    other = links.other[link]
                    is_new = other != node and other != start and other != walks[walk, _PARENT]
                    if is_new and links.fact[link] != hidden and (other != goal or depth == 0):
                        walks[size, _NODE], walks[size, _KEY] = other, longer
                        walks[size, _PARENT], weights[size, _CHANCE] = node, chance
                        weights[size, _SHARE] = share / count
                        size += 1
        levels[depth + 2], power = size, power * _BASE


@compiled
def _join(
    view: View,
    step: int,
    walks: Array,
    weights: Array,
    levels: Array,
    last: Array,
    out: FeatureRows,
    row: int,
) -> None:
    """Shortest paths first, until the row is half full or enough have been seen."""
    for depth in range(DEPTH + 1):
        for walk in range(levels[1, depth], levels[1, depth + 1]):
            node = walks[1, walk, _NODE]
            walks[1, walk, _NEXT], last[node, depth] = last[node, depth], walk
    room, seen, head, power = out.key.shape[1] // 2, 0, step + 1, 1
    for length in range(1, 2 * DEPTH + 1):
        near, far, paths, chance = (length + 1) // 2, length // 2, 0, 0.0
        head, power = head * _BASE, power if length & 1 else power * _BASE
        for walk in range(levels[0, near], levels[0, near + 1] if seen < _ENOUGH_PATHS else 0):
            node = walks[0, walk, _NODE]
            rest = last[node, far]
            while rest >= 0 and paths < _MOST_PATHS:
                if length == 1 or walks[0, walk, _PARENT] != walks[1, rest, _PARENT]:
                    paths += 1
                    both = weights[0, walk, _CHANCE] * weights[1, rest, _CHANCE]
                    chance += both / view.degree[node]
                    if room:
                        key = head + walks[0, walk, _KEY] * power + walks[1, rest, _KEY]
                        room -= _add(out, row, key)
                rest = walks[1, rest, _NEXT]
        seen += paths
        out.measure[row, 2 * length - 2], out.measure[row, 2 * length - 1] = paths, chance / _RARE
    for depth in range(DEPTH + 1):
        for walk in range(levels[1, depth], levels[1, depth + 1]):
            last[walks[1, walk, _NODE], depth] = -1
    for depth in range(1, DEPTH + 1):
        for side in range(2):
            count = levels[side, depth + 1] - levels[side, depth]
            out.measure[row, 4 * DEPTH + 2 * depth - 2 + (side ^ (step & 1))] = count
