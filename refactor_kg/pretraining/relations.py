"""Random relations: some drawn from their entities' hidden traits, some derived from others.

A relation is an array `[facts, arity]` of entity ids.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from refactor_kg.facts.arrays import Array, Ids

NOWHERE = -1
_FEWEST_FACTS = 10


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def follow(rng: Generator, start: Ids, links: Ids) -> Ids:
    """For each start, the far end of a random link from it, or NOWHERE."""
    links = links[links[:, 0].argsort(kind="stable")]
    first, end = np.searchsorted(links[:, 0], [start, start + 1])
    chosen = first + (rng.random(len(start)) * (end - first)).astype(np.int64)
    return np.where(end > first, links[chosen.clip(max=len(links) - 1), 1], NOWHERE)


class Population:
    """Entities with a type, a fame and a taste, and the relations among them so far."""

    def __init__(self, rng: Generator, size: int | np.integer, num_types: int | np.integer) -> None:
        self.rng, self.relations = rng, list[Ids]()
        shares = rng.dirichlet(np.full(num_types, 1.5)) + 0.02
        entity_type = rng.choice(num_types, size, p=shares / shares.sum())
        self.types = [np.flatnonzero(entity_type == kind) for kind in np.unique(entity_type)]
        self.fame = rng.lognormal(0, rng.uniform(0.3, 1.4), size)
        centres = rng.normal(size=(int(log_uniform(rng, 5, 200)), rng.integers(3, 12)))
        taste = centres[rng.integers(len(centres), size=size)]
        taste = taste + rng.uniform(0.1, 0.7) * rng.normal(size=taste.shape)
        self.taste = taste / np.linalg.norm(taste, axis=1, keepdims=True)

    def add(self, links: Ids, noise: float = 0, symmetric: bool = False) -> None:
        """`noise` adds that share of links between random ends. A tiny relation is dropped."""
        links = links[(links != NOWHERE).all(1)]
        if len(links) < _FEWEST_FACTS:
            return
        stray = [self.rng.choice(end, int(noise * len(links))) for end in links.T]
        links = np.concatenate([links, np.stack(stray, 1)])
        if symmetric:
            kept = self.rng.random(len(links)) < self.rng.uniform(0.8, 1.2)
            links = np.concatenate([links, links[kept, ::-1]])
        links = np.unique(links[links[:, 0] != links[:, 1]], axis=0)
        if len(links) >= _FEWEST_FACTS:
            self.relations.append(links)

    def any_type(self) -> Ids:
        return self.types[self.rng.integers(len(self.types))]

    def any_relation(self) -> Ids:
        """Read in either direction."""
        return self.relations[self.rng.integers(len(self.relations))][
            :, :: self.rng.choice([1, -1])
        ]

    def famous(self, among: Ids, size: int | tuple[int, int], power: float = 1) -> Ids:
        chance: Array = self.fame[among] ** power
        return self.rng.choice(among, size, p=chance / chance.sum())


Mechanism = Callable[[Population, float], Ids]  # Takes about how many facts an entity gets.


def tree(world: Population, density: float) -> Ids:
    """A hierarchy over one type, in which early nodes have the most children."""
    rng, nodes = world.rng, world.rng.permutation(world.any_type())
    child = np.arange(1, len(nodes))
    parent = child * rng.random(len(child)) ** rng.uniform(1, 2) / rng.uniform(1, 3)
    return np.stack([nodes[child], nodes[parent.astype(np.int64)]], 1)


def attribute(world: Population, density: float) -> Ids:
    """Entities get one of a few values, such as a country."""
    rng, holders = world.rng, world.any_type()
    heads = rng.permutation(holders)[: _count(holders, density)]
    values = rng.permutation(world.any_type())[: int(log_uniform(rng, 2, 200))]
    return _by_taste(world, heads, values, int(log_uniform(rng, 1, 30)))


def affinity(world: Population, density: float) -> Ids:
    """Many to many, between famous entities of like taste."""
    rng, holders, others = world.rng, world.any_type(), world.any_type()
    holders = holders[: max(20, int(len(holders) * rng.uniform(0.3, 1)))]
    heads = world.famous(holders, _count(holders, 2 * density), rng.uniform(0.3, 1.2))
    others = rng.permutation(others)[: int(log_uniform(rng, 50, 3000))]
    return _by_taste(world, heads, others, int(log_uniform(rng, 4, 120)))


def cliques(world: Population, density: float) -> Ids:
    """Links within small groups, such as a film's cast or words of one root."""
    rng, among = world.rng, world.any_type()
    count, size = _count(among, density), int(log_uniform(rng, 3, 14))
    groups = world.famous(among, (1 + count // int(size**1.5), size), rng.uniform(0, 1))
    group = rng.integers(len(groups), size=(count, 1))
    return groups[group, rng.integers(size, size=(count, 2))]


def copy(world: Population, density: float) -> Ids:
    """A synonym, an inverse or a special case of another relation."""
    links = world.any_relation()
    return links[world.rng.random(len(links)) < world.rng.uniform(0.15, 1)]


def chain(world: Population, density: float) -> Ids:
    """Two or three relations in a row."""
    return _walks(world, density, [None] * world.rng.integers(1, 3))


def nearness(world: Population, density: float) -> Ids:
    """Between entities that a few steps of any kind join."""
    links = np.concatenate(world.relations)
    return _walks(
        world, density, [np.concatenate([links, links[:, ::-1]])] * world.rng.integers(1, 5)
    )


def likeness(world: Population, density: float) -> Ids:
    """Entities that share a neighbour are linked, or one takes after the other."""
    rng, shared = world.rng, world.any_relation()
    heads, middle = _some(world, shared, density).T
    ends = follow(rng, middle, shared[:, ::-1])
    if rng.random() < 0.6:
        ends = follow(rng, ends, _onward(world, ends))
    return np.stack([heads, ends], 1)


def analogy(world: Population, density: float) -> Ids:
    """A few links, which spread to their ends' neighbours: the parts of like wholes are alike."""
    rng, relations = world.rng, (world.any_relation(), world.any_relation())
    count = 5 + len(_some(world, relations[0], density)) // 5
    links = np.stack([rng.choice(relation[:, 0], count) for relation in relations], 1)
    for _ in range(3):
        moved = [
            follow(rng, end, relation) for end, relation in zip(links.T, relations, strict=True)
        ]
        spread = np.where(rng.random(links.shape) < 0.7, np.stack(moved, 1), links)
        links = np.concatenate([links, spread[(spread != NOWHERE).all(1)]])
    return links


def _count(among: Ids, density: float) -> int:
    return max(2 * _FEWEST_FACTS, int(density * len(among)))


def _by_taste(world: Population, heads: Ids, among: Ids, choices: int) -> Ids:
    offered = world.famous(among, (len(heads), choices))
    liking = np.einsum("hd,hcd->hc", world.taste[heads], world.taste[offered])
    liking[offered == heads[:, None]] = -1
    return np.stack([heads, offered[np.arange(len(heads)), liking.argmax(1)]], 1)


def _some(world: Population, links: Ids, density: float) -> Ids:
    count = _count(np.unique(links[:, 0]), 2 * density)
    return links[world.rng.integers(len(links), size=count)]


def _onward(world: Population, entities: Ids) -> Ids:
    """Of a few random relations, the one that most of these entities can follow."""
    tried = [world.any_relation() for _ in range(4)]
    return max(tried, key=lambda links: np.isin(entities, links[:, 0]).sum())


def _walks(world: Population, density: float, steps: list[Ids] | list[None]) -> Ids:
    """A step of None follows one relation."""
    heads, ends = _some(world, world.any_relation(), density).T
    for links in steps:
        ends = follow(world.rng, ends, _onward(world, ends) if links is None else links)
    return np.stack([heads, ends], 1)
