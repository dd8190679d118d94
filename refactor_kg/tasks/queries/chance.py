"""The chance that an entity answers a query, from the probabilities of its facts."""

import torch
from torch import Tensor

from refactor_kg.evaluation.probabilities import Probabilities
from refactor_kg.logic.query_tree import (
    Complement,
    Constant,
    Hop,
    Intersection,
    Lookup,
    Node,
    Union,
)
from refactor_kg.tasks.queries.search import Search


def chance(judge: Probabilities, search: Search, node: Node | None, entities: Tensor) -> Tensor:
    """Facts count as independent. A hop starts from the beam and from the entity's best source."""
    match node:
        case Constant(entity):
            return (entities == entity).double()
        case Lookup(query=query):
            return judge.of(query[torch.zeros_like(entities)].answered_by(entities))
        case Intersection(parts):
            return torch.stack([chance(judge, search, part, entities) for part in parts]).prod(0)
        case Union(parts):
            return _any(torch.stack([chance(judge, search, part, entities) for part in parts], 1))
        case Complement(part=part):
            return 1 - chance(judge, search, part, entities)
        case Hop():
            return _over_hop(judge, search, node, entities)
    return torch.ones(len(entities), dtype=torch.double)


def _over_hop(judge: Probabilities, search: Search, hop: Hop, entities: Tensor) -> Tensor:
    beam, own = search.beams[hop], search.sources[hop][entities, None]
    source = torch.cat([beam.expand(len(entities), -1), own], 1)
    distinct, place = source.unique(return_inverse=True)
    facts = hop.queries(source.flatten()).answered_by(entities.repeat_interleave(source.size(1)))
    step = judge.of(facts).view_as(source)
    ways = chance(judge, search, hop.source, distinct)[place] * (1 - step if hop.negated else step)
    ways[:, -1] *= ~torch.isin(own[:, 0], beam)
    return _any(ways)


def _any(chances: Tensor) -> Tensor:
    """Over the last dimension, in a form that loses no small values."""
    return 0 - (-chances).log1p().sum(-1).expm1()
