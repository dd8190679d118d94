"""Families of random graphs. A graph is a list of relations, each `[facts, arity]`."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from refactor_kg.facts.arrays import Ids
from refactor_kg.pretraining.relations import (
    NOWHERE,
    Mechanism,
    Population,
    affinity,
    analogy,
    attribute,
    chain,
    cliques,
    copy,
    follow,
    likeness,
    log_uniform,
    nearness,
    tree,
)

Graph = list[Ids]

_DERIVED = copy, copy, chain, chain, nearness, likeness, analogy


def encyclopedic(rng: Generator) -> Graph:
    """Many relations of every kind and size."""
    world = Population(rng, rng.integers(1000, 5000), rng.integers(2, 9))
    basic = tree, attribute, attribute, affinity, affinity, cliques
    _grow(world, basic, rng.integers(2, 7), (0.2, 1.5))
    _grow(world, basic + _DERIVED * 2, int(log_uniform(rng, 4, 60)), (0.02, 1.5))
    return world.relations


def lexical(rng: Generator) -> Graph:
    """Sparse hierarchies, with symmetric relations across them and a few rare ones."""
    world = Population(rng, rng.integers(1500, 6000), rng.integers(1, 4))
    _grow(world, [tree], rng.integers(1, 4), (1, 1), symmetric=0, noise=0.03)
    _grow(world, [cliques, analogy, nearness], rng.integers(1, 4), (0.1, 0.8), symmetric=0.85)
    rare = nearness, nearness, analogy, likeness, chain, attribute
    _grow(world, rare, rng.integers(2, 8), (0.02, 0.3))
    return world.relations


def biomedical(rng: Generator) -> Graph:
    """A few types and dense relations with hubs, where hidden traits matter more than rules."""
    world = Population(rng, rng.integers(400, 2500), rng.integers(2, 6))
    _grow(world, [affinity], rng.integers(2, 6), (1, 6), symmetric=0.1)
    _grow(world, [affinity, attribute, likeness, chain], rng.integers(2, 8), (0.3, 3))
    return world.relations


def algebraic(rng: Generator) -> Graph:
    """Small and dense: the relation of two entities follows from their places in a group."""
    size, orders = rng.integers(40, 130), rng.integers(2, 6, size=rng.integers(2, 4))
    place = rng.integers(orders, size=(size, len(orders)))
    pairs = np.argwhere(rng.random((size, size)) < rng.uniform(0.2, 0.9))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    signs = rng.choice([-1, -1, 0, 1], len(orders))  # With 0, only the tail's own place counts.
    offset = (place[pairs[:, 1]] + signs * place[pairs[:, 0]]) % orders
    num_relations = rng.integers(6, 30)
    relation = rng.integers(num_relations, size=orders)[tuple(offset.T)]
    is_stray = rng.random(len(pairs)) < rng.uniform(0, 0.25)
    relation = np.where(is_stray, rng.permutation(relation), relation)
    return [pairs[relation == kind] for kind in np.unique(relation)]


def ontological(rng: Generator) -> Graph:
    """Small and dense: a relation holds between all members of some pairs of nested classes."""
    size = rng.integers(60, 250)
    is_under = np.eye(size, dtype=bool)
    for node in range(1, size):
        is_under[node] |= is_under[int(node * rng.random() ** 1.5)]
    classes = [np.flatnonzero(members) for members in is_under.T if 1 < members.sum() <= 40]
    graph = [np.argwhere(is_under & ~np.eye(size, dtype=bool))]
    for _ in range(rng.integers(8, 40) if classes else 0):
        holds = np.zeros((size, size), bool)
        for head, tail in rng.integers(len(classes), size=(rng.integers(1, 6), 2)):
            holds[np.ix_(classes[head], classes[tail])] = True
        np.fill_diagonal(holds, False)
        graph.append(np.argwhere(holds))
    return graph


def enriched(rng: Generator, graph: Graph) -> Graph:
    """A graph of triples with further relations that follow from its own, as in graphs that were
    extracted from text or flattened from tables."""
    world = Population(rng, 1 + max(int(links.max()) for links in graph), 1)
    world.relations = [links for links in graph if len(links) >= 30] or list(graph)
    count = len(world.relations)
    _grow(world, (*_DERIVED, copy, copy, likeness), rng.integers(2, 4 + count), (0.05, 0.7))
    return graph + world.relations[count:]


def widened(rng: Generator, graph: Graph) -> Graph:
    """A graph of triples in which some relations get further slots, some are also seen with a
    slot left out, and some become facts of one entity."""
    world = Population(rng, 1 + max(int(links.max()) for links in graph), 1)
    world.relations, share, wide = graph, rng.uniform(0.3, 0.9), []
    for links in graph:
        if len(links) < 20 or rng.random() > share:
            wide.append(links)
            continue
        facts = links.repeat(rng.geometric(rng.uniform(0.4, 1), len(links)), 0)
        for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
            facts = np.column_stack([facts, _further_slot(world, facts)])
        views = [facts, *(_view(rng, facts) for _ in range(rng.integers(3)))]
        wide += [np.unique(v[rng.random(len(v)) < rng.uniform(0.3, 0.9)], axis=0) for v in views]
    return [facts for facts in wide if len(facts)]


def _grow(
    world: Population,
    mechanisms: Sequence[Mechanism],
    count: int | np.integer,
    densities: tuple[float, float],
    symmetric: float = 0.2,
    noise: float = 0.35,
) -> None:
    """Add `count` relations. `symmetric` is the chance of that, and `noise` the most of it."""
    rng, wanted = world.rng, len(world.relations) + count
    while len(world.relations) < wanted:
        mechanism = mechanisms[int(rng.integers(len(mechanisms)))]
        links = mechanism(world, log_uniform(rng, *densities))
        world.add(links, rng.uniform(0, noise), mechanism is not tree and rng.random() < symmetric)


def _further_slot(world: Population, facts: Ids) -> Ids:
    """A neighbour of one of each fact's members, or else a value that such neighbours take."""
    rng = world.rng
    member = facts[:, rng.integers(facts.shape[1])]
    tried = [world.any_relation() for _ in range(6)]
    links = max(tried, key=lambda links: np.isin(member, links[:, 0]).sum())
    found, stray = follow(rng, member, links), rng.choice(links[:, 1], len(facts))
    usual = rng.choice(links[:, 1], member.max() + 1)[member]
    found = np.where(found == NOWHERE, usual, found)
    return np.where(rng.random(len(facts)) < rng.uniform(0.05, 0.7), stray, found)


def _view(rng: Generator, facts: Ids) -> Ids:
    arity = facts.shape[1]
    return facts[
        :, rng.permutation(arity)[: 1 if rng.random() < 0.1 else rng.integers(2, arity + 1)]
    ]
