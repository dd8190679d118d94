"""Whether missing facts join entities that are joined already, as often as known facts do.

Some graphs were split so that they never do. The graph can't show that, but validation facts can.
"""

import math

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids, expand_ids
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.rules.engine import RuleGraph

_PRIOR_LINKS = 1
_STANDARD_ERRORS = 3  # A difference that chance explains changes no score.


def joined_log_odds(graph: RuleGraph, valid: FactTable) -> float:
    """The log of the odds that a link of `valid` is joined already, over the odds for a link of
    the graph among the others, relation by relation. It is the lower end of its interval."""
    relation, pair = _links(graph, graph.facts)
    valid_relation, valid_pair = _links(graph, valid)
    pairs, index, count = np.unique(pair, return_inverse=True, return_counts=True)
    size = graph.steps.count // 2
    share = np.bincount(relation, count[index] > 1, size) / np.bincount(relation, None, size).clip(
        1
    )
    found, expected = int(np.isin(valid_pair, pairs).sum()), share[valid_relation].sum()
    total = len(valid_pair)
    margin = _STANDARD_ERRORS * math.sqrt(expected * (1 - expected / max(1, total)) + _PRIOR_LINKS)
    if abs(found - expected) <= margin:
        return 0.0
    expected += math.copysign(margin, found - expected)
    return _log_odds(found, total) - _log_odds(expected, total)


def joined_entities(graph: RuleGraph, queries: Queries, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """(query, entity) for each other entity that shares a fact with one of a query's own."""
    links, starts = graph.links, graph.steps.starts(queries, hidden)
    first, end = links.group_ptr[links.node_groups[[starts.entity, starts.entity + 1]]]
    start, link = expand_ids(first, end - first)
    kept = (links.fact[link] != starts.hidden[start]) & (links.other[link] != starts.entity[start])
    query, entity = starts.query[start[kept]], links.other[link[kept]].astype(np.int64)
    distinct = distinct_rows([query, entity])[0]
    return torch.from_numpy(query[distinct]), torch.from_numpy(entity[distinct])


def _links(graph: RuleGraph, facts: FactTable) -> tuple[Ids, Ids]:
    """The kind of each link between two different entities, and a code for the two."""
    links = graph.steps.split(facts)[1]
    low, high = np.sort(links.member.numpy().reshape(-1, 2), 1).T
    codes = low * graph.adjacency.num_entities + high
    return links.relation.numpy()[low != high], codes[low != high]


def _log_odds(count: float, total: int) -> float:
    return math.log((count + _PRIOR_LINKS) / (total - count + _PRIOR_LINKS))
