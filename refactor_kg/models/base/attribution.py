"""A network's score, attributed to facts through their gates and arranged as paths."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from refactor_kg.explain import Grounding
from refactor_kg.facts.fact_table import NO_ENTITY, Queries
from refactor_kg.graph import KnowledgeGraph

_LEVELS = 8
_MOST_FACTS, _LEAST_SHARE = 24, 0.01


def gate_levels() -> tuple[Tensor, Tensor]:
    """Points from 0 to 1 and their widths, for integrating the gates' gradients.

    The gradient at 1 alone would miss facts that another makes up for. Normalisation puts most of
    the change near 0, so the points are closest there.
    """
    edges = torch.linspace(0, 1, _LEVELS + 1).square()
    return (edges[1:] + edges[:-1]) / 2, edges.diff()


def as_paths(
    graph: KnowledgeGraph, query: Queries, fact: Tensor, credit: Tensor
) -> list[Grounding]:
    """Paths from the query's entities to its answer, strongest first; then the facts on none.

    A fact's credit is divided among the paths through it, and what remains is its own.
    """
    fact, index = fact.cpu().unique(return_inverse=True)
    credit = torch.zeros(len(fact)).index_add_(0, index, credit.cpu())
    order = credit.abs().argsort(descending=True, stable=True)[:_MOST_FACTS]
    order = order[credit[order].abs() > _LEAST_SHARE * credit.abs().max()] if len(order) else order
    table = graph.table[fact[order]]
    names, left = graph.with_table(table).facts(), credit[order].tolist()
    members = [set(row) - {NO_ENTITY} for row in table.rows().tolist()]
    given = set(query.given[0].tolist()) - {NO_ENTITY}
    groundings, smallest = [], _LEAST_SHARE * max(map(abs, left), default=0)
    while True:
        usable = [index for index, value in enumerate(left) if value > smallest]
        paths = _paths(members, usable, given, int(query.answer), given)
        path = max(paths, key=lambda path: min(left[index] for index in path), default=None)
        if path is None:
            break
        flow = min(left[index] for index in path)
        groundings.append(Grounding(tuple(names[index] for index in path), flow * len(path)))
        left = [value - flow * (index in path) for index, value in enumerate(left)]
    rest = zip(names, left, strict=True)
    return groundings + [Grounding((name,), value) for name, value in rest if abs(value) > smallest]


def _paths(
    members: list[set[int]],
    usable: list[int],
    here: set[int],
    target: int,
    visited: set[int],
    hops: int = 4,
) -> Iterator[list[int]]:
    for index in usable if hops else ():
        if members[index] & here and (new := members[index] - visited):
            if target in new:
                yield [index]
            else:
                yield from (
                    [index, *rest]
                    for rest in _paths(members, usable, new, target, visited | new, hops - 1)
                )
