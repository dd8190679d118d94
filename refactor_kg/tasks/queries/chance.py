"""The chance that an entity answers a query, from the probabilities of its facts."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.logic.query_tree import (
    Complement,
    Constant,
    Hop,
    Intersection,
    Lookup,
    Node,
    Union,
)
from refactor_kg.probability.probabilities import Probabilities
from refactor_kg.tasks.queries.search import TreeSearch


class StepPlace(NamedTuple):
    """One step of a witness: an entity at a node, and for a hop the entity that it came from."""

    node: Node
    entity: int
    source: int = -1


def step_chances(
    probabilities: Probabilities, search: TreeSearch, places: Iterable[StepPlace]
) -> dict[StepPlace, float]:
    """The chance that each step holds by itself. The steps of one node are asked together."""
    by_node, found = defaultdict(list), dict[StepPlace, float]()
    for place in dict.fromkeys(places):
        by_node[place.node].append(place)
    for node, own in by_node.items():
        entity, source = torch.tensor([place[1:] for place in own]).t().contiguous()
        if isinstance(node, Hop):
            chances = _of_steps(probabilities, node, source, entity)
        else:
            chances = chance(probabilities, search, node, entity)
        found.update(zip(own, chances.tolist(), strict=True))
    return found


def chance(
    probabilities: Probabilities, search: TreeSearch, node: Node | None, entities: Tensor
) -> Tensor:
    """Facts count as independent. A hop starts from the beam and from the entity's best source."""

    def of_part(part: Node) -> Tensor:
        return chance(probabilities, search, part, entities)

    match node:
        case Constant(entity):
            return (entities == entity).double()
        case Lookup(query=query):
            return probabilities.of(query[torch.zeros_like(entities)].answered_by(entities))
        case Intersection(parts):
            return torch.stack(list(map(of_part, parts))).prod(0)
        case Union(parts):
            return _any(torch.stack(list(map(of_part, parts)), 1))
        case Complement(part=part):
            return 1 - of_part(part)
        case Hop():
            return _over_hop(probabilities, search, node, entities)
    return torch.ones(len(entities), dtype=torch.double)


def _over_hop(
    probabilities: Probabilities, search: TreeSearch, hop: Hop, entities: Tensor
) -> Tensor:
    beam, own = search.beams[hop], search.sources[hop][entities, None]
    source = torch.cat([beam.expand(len(entities), -1), own], 1)
    distinct, place = source.unique(return_inverse=True)
    step = _of_steps(
        probabilities, hop, source.flatten(), entities.repeat_interleave(source.size(1))
    )
    ways = chance(probabilities, search, hop.source, distinct)[place] * step.view_as(source)
    ways[:, -1] *= ~torch.isin(own[:, 0], beam)
    return _any(ways)


def _of_steps(probabilities: Probabilities, hop: Hop, source: Tensor, entity: Tensor) -> Tensor:
    holds = probabilities.of(hop.queries(source).answered_by(entity))
    return 1 - holds if hop.negated else holds


def _any(chances: Tensor) -> Tensor:
    """Over the last dimension, in a form that loses no small values."""
    return 0 - (-chances).log1p().sum(-1).expm1()
