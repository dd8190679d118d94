"""A network's score, attributed to facts through their gates and arranged as paths."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from refactor_kg.explain import Grounding
from refactor_kg.explain.via import Via
from refactor_kg.facts.fact_table import NO_ENTITY, Queries
from refactor_kg.graph import KnowledgeGraph

_LEVELS = 8
_MOST_FACTS, _MOST_SINGLE_FACTS, _LEAST_SHARE = 100, 24, 0.01
_MOST_HOPS = 4
_MOST_FACTS_VIA, _MOST_PATHS_VIA = 10_000, 20


def gate_levels() -> tuple[Tensor, Tensor]:
    """Points from 0 to 1 and their widths, for integrating the gates' gradients.

    The gradient at 1 alone would miss facts that another makes up for. Normalisation puts most of
    the change near 0, so the points are closest there.
    """
    edges = torch.linspace(0, 1, _LEVELS + 1).square()
    return (edges[1:] + edges[:-1]) / 2, edges.diff()


def as_paths(
    graph: KnowledgeGraph, query: Queries, fact: Tensor, credit: Tensor, via: Via | None = None
) -> list[Grounding]:
    """Paths from the query's entities to its answer, shortest first; then the facts on none.

    A fact's credit is divided among the paths through it, and what remains is its own. Paths
    through `via` are then sought in what remains, among the weaker facts too.
    """
    fact, index = fact.cpu().unique(return_inverse=True)
    credit = torch.zeros(len(fact)).index_add_(0, index, credit.cpu())
    order = credit.abs().argsort(descending=True, stable=True)
    order = order[: _MOST_FACTS if via is None else _MOST_FACTS_VIA]
    table = graph.table[fact[order]]
    flows = _Flows(table.rows().tolist(), credit[order].tolist(), query)
    smallest = _LEAST_SHARE * max(map(abs, flows.left), default=0)
    leading = set(range(min(len(order), _MOST_FACTS)))
    found = list(flows.take(leading, leading, smallest))
    if via is not None:
        wanted = set(via.mask(graph, table).nonzero().flatten().tolist())
        found += islice(flows.take(set(range(len(order))), wanted, 0), _MOST_PATHS_VIA)
    singles = sorted(leading, key=lambda index: -abs(flows.left[index]))[:_MOST_SINGLE_FACTS]
    found += [((i,), flows.left[i]) for i in singles if abs(flows.left[i]) > smallest]
    names = graph.with_table(table).facts()
    return [Grounding(tuple(names[index] for index in path), value) for path, value in found]


class _Flows:
    """Facts' credit, to be taken out path by path. A path is a tuple of places among the facts."""

    def __init__(self, rows: list[list[int]], credit: list[float], query: Queries) -> None:
        self.left, self.members = credit, [frozenset(row) - {NO_ENTITY} for row in rows]
        self.given = frozenset(query.given[0].tolist()) - {NO_ENTITY}
        self.answer = int(query.answer)
        self.facts_of: dict[int, set[int]] = defaultdict(set)
        for index, entities in enumerate(self.members):
            for entity in entities:
                self.facts_of[entity].add(index)

    def take(
        self, usable: set[int], wanted: set[int], smallest: float
    ) -> Iterator[tuple[tuple[int, ...], float]]:
        """Paths of `usable` facts with a `wanted` one, each with the credit that it took."""
        while path := self._widest({i for i in usable if self.left[i] > smallest}, wanted):
            flow = min(self.left[index] for index in path)
            for index in path:
                self.left[index] -= flow
            yield path, flow * len(path)

    def _widest(self, usable: set[int], wanted: set[int]) -> tuple[int, ...]:
        """Of the shortest paths, the one whose weakest fact has the most credit left.

        A detour would otherwise use up the credit of facts that also form a direct path.
        """
        heap, seen = [(0, -math.inf, tuple[int, ...](), self.given, self.given)], set()
        while heap:
            hops, negated_width, path, here, visited = heapq.heappop(heap)
            is_wanted, has_arrived = not wanted.isdisjoint(path), bool(path) and self.answer in here
            if has_arrived and is_wanted:
                return path
            if has_arrived or hops == _MOST_HOPS or (here, hops, is_wanted) in seen:
                continue
            seen.add((here, hops, is_wanted))
            for index in usable.intersection(i for entity in here for i in self.facts_of[entity]):
                if new := self.members[index] - visited:
                    narrowed = max(negated_width, -self.left[index])
                    heapq.heappush(heap, (hops + 1, narrowed, (*path, index), new, visited | new))
        return ()
