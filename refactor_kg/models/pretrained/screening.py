"""The network's scores with a narrow frontier, for the entities that it reaches and a sample."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import Queries, expand_ranges, offsets
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.probability.screening import ScoreSample, is_among

_HOPS, _PAIRS, _LINKS = 2, 16, 64
_FILLERS, _OTHERS = 48, 48  # The sizes of a role's two samples.


def sample_scores(network: PretrainedNetwork, counts: Counts, queries: Queries) -> ScoreSample:
    links = replace(counts.links, limits=(_HOPS, _PAIRS, _LINKS))
    inputs = Inputs.of(replace(counts, links=links, rules=counts.rules.narrowed), queries)
    terms = network.terms(inputs, whole=False)
    query, entity = inputs.candidates.query, inputs.candidates.entity
    score = (terms.proposals.score + terms.candidate_profiles).cpu()
    reached = ScoreSample(query, entity, score, torch.ones(len(query)))
    rest = _background(network, inputs)
    rest.weight.masked_fill_(is_among((rest.query, rest.entity), (query, entity)), 0)
    is_kept = rest.weight > 0
    sample = ScoreSample._make(
        torch.cat([own, other[is_kept]]) for own, other in zip(reached, rest, strict=True)
    )
    if counts.joined:
        joined = inputs.joined.query, inputs.joined.entity
        sample.score.add_(is_among((sample.query, sample.entity), joined), alpha=counts.joined)
    return sample


def _background(network: PretrainedNetwork, inputs: Inputs) -> ScoreSample:
    """Each query gets the sample of its role, scored by the profiles alone."""
    samples = [_role_sample(inputs.counts.graph_index, role) for role in inputs.overlaps.asked]
    entity, weight = (
        torch.from_numpy(np.concatenate(column)) for column in zip(*samples, strict=True)
    )
    sizes = torch.tensor([len(entities) for entities, _ in samples])
    distinct, place = entity.unique(return_inverse=True)
    scores: Tensor = network.role_profiles(inputs, distinct).cpu()
    score = scores[torch.repeat_interleave(sizes), place]
    condition = inputs.condition
    query, item = expand_ranges(offsets(sizes)[condition], sizes[condition])
    return ScoreSample(query, entity[item], score[item], weight.float()[item])


def _role_sample(graph_index: GraphIndex, role: int) -> tuple[Ids, np.ndarray]:
    """Evenly spaced draws with their weights: of the fillers by their facts, and of the rest."""
    holders, group_ptr = graph_index.holders, graph_index.adjacency.group_ptr
    fillers, group = (ids[holders.of_role(role)] for ids in (holders.entity, holders.group))
    facts = group_ptr[group + 1] - group_ptr[group]
    rate = facts * (_FILLERS / max(1, facts.sum()))
    is_drawn = np.diff(np.floor(np.minimum(rate, 1).cumsum() + 0.5), prepend=0) > 0
    # Steps of the golden ratio fall in with no regular order of the entities.
    points = np.arange(_OTHERS) * (np.sqrt(5) - 1) / 2 % 1
    spread = np.unique((points * graph_index.num_entities).astype(np.int64))
    others = spread[~np.isin(spread, fillers)]
    weights = (
        1 / np.minimum(rate[is_drawn], 1),
        np.full(len(others), graph_index.num_entities / len(spread)),
    )
    return np.concatenate([fillers[is_drawn], others]), np.concatenate(weights)
