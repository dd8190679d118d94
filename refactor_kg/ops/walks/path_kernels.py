"""Compiled walks over a graph's links, which are sorted by source. No index is checked here."""

from typing import Any

import numpy as np

from refactor_kg.ops.compiling.threads import compiled


@compiled
def spread(ptr: Any, target: Any, weight: Any, starts: Any, steps: int, first_inner: int) -> Any:
    mass = np.zeros((steps + 1, len(ptr) - 1), np.float32)
    for node in starts:
        mass[0, node] = 1
    for step in range(steps):
        before, after = mass[step], mass[step + 1]
        for node in range(first_inner if step else 0, len(before)):
            arrived = before[node]
            if arrived:
                for edge in range(ptr[node], ptr[node + 1]):
                    after[target[edge]] += arrived * weight[edge]
    return mass


@compiled
def arrivals(ptr: Any, target: Any, starts: Any, blocked: int, steps: int) -> Any:
    """A random walk's chance to be at each node after each step, and the running sums of that
    chance over the edges that it may have come by."""
    size = len(ptr) - 1
    chance, running = np.zeros((steps + 1, size)), np.empty((steps, len(target)))
    for node in starts:
        chance[0, node] = 1 / len(starts)
    leaving = np.empty(size)
    for step in range(steps):
        for node in range(size):
            leaving[node] = chance[step, node] / max(1, ptr[node + 1] - ptr[node])
        for node in range(size):
            total = 0.0
            for edge in range(ptr[node], ptr[node + 1]):
                total += leaving[target[edge]]
                running[step, edge] = total
            chance[step + 1, node] = 0 if node == blocked else total
    return chance, running


@compiled
def _trace_back(
    ptr: Any, target: Any, running: Any, end: int, steps: int, point: float, edges: Any, nodes: Any
) -> bool:
    """The walk at `point` when all walks to `end` lie side by side on [0, 1), each as wide as its
    chance. False if it visits a node twice."""
    nodes[steps] = end
    for step in range(steps - 1, -1, -1):
        first = ptr[nodes[step + 1]]
        sums = running[step, first : ptr[nodes[step + 1] + 1]]
        wanted = min(point, 1 - 1e-12) * sums[-1]
        chosen = np.searchsorted(sums, wanted, side="right")
        below = sums[chosen - 1] if chosen else 0.0
        point = (wanted - below) / (sums[chosen] - below)
        edges[step], nodes[step] = first + chosen, target[first + chosen]
        for later in range(step + 1, steps + 1):
            if nodes[later] == nodes[step]:
                return False
    return True


@compiled
def sample(
    ptr: Any, target: Any, chance: Any, running: Any, ends: Any, draws: int, offset: float
) -> Any:
    most_steps = len(running)
    most = len(ends) * most_steps * draws
    owner, length, weight = np.empty(most, np.int64), np.empty(most, np.int64), np.zeros(most)
    edges, nodes = (
        np.zeros((most, most_steps), np.int64),
        np.zeros((most, most_steps + 1), np.int64),
    )
    count = 0
    for index, end in enumerate(ends):
        for steps in range(1, most_steps + 1):
            first = count
            for draw in range(draws if chance[steps, end] > 0 else 0):
                point = (draw + offset) / draws
                if _trace_back(ptr, target, running, end, steps, point, edges[count], nodes[count]):
                    is_new = count == first  # Equal draws follow each other.
                    for step in range(0 if is_new else steps):
                        is_new |= edges[count, step] != edges[count - 1, step]
                    if is_new:
                        owner[count], length[count] = index, steps
                        count += 1
                    weight[count - 1] += chance[steps, end] / draws
    return owner[:count], length[:count], weight[:count], edges[:count], nodes[:count]
