"""Facts of any arity as links between two of their members, which the network passes messages on.

A *link role* is one end of a kind of link. Link role `s` is the end that step `s` of
`ops.walks.links` leaves, and `s ^ 1` is the other end. For triples, link roles are the roles.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.ops import Adjacency, Frontier, expand_frontier
from refactor_kg.ops.walks.links import Steps


@dataclass(frozen=True, eq=False)
class LinkGraph:
    adjacency: Adjacency
    fact: Tensor  # [links]: the fact that each comes from
    role: Ids  # [link roles]: the role of each
    log_degree: Tensor  # [links, 2]: of each end, among the links where it has that link role
    limits: tuple[int, int, int]  # A query's hops, entities and links

    @classmethod
    def of(cls, graph_index: GraphIndex, steps: Steps, config: CountingConfig) -> LinkGraph:
        fact, adjacency = torch.arange(len(graph_index.facts)), graph_index.adjacency
        if (graph_index.arity != 2).any():
            fact, links = steps.split(graph_index.facts)
            adjacency = Adjacency.of(
                links, graph_index.num_entities, torch.full((steps.count // 2,), 2)
            )
        widening = min(max(len(graph_index.facts) / config.small_graph, 1), config.max_widening)
        budgets = round(widening * config.max_pairs), round(widening * config.max_links)
        limits = _hops(adjacency, config), *budgets
        return cls(
            adjacency, fact, _roles(graph_index.arity, steps), _log_degrees(adjacency), limits
        )

    def expand(self, given: Tensor, condition: Tensor, visible: Tensor | None) -> Frontier:
        """`visible` is a mask over facts, and the frontier's `fact` holds links."""
        shown = None if visible is None else visible[self.fact]
        return expand_frontier(self.adjacency, given, condition, *self.limits, shown)


def _roles(arity: Tensor, steps: Steps) -> Ids:
    """By splitting one fact of each relation, whose members are its own roles."""
    first_role = offsets(arity)
    facts = FactTable(torch.arange(len(arity)), first_role, torch.arange(int(first_role[-1])))
    return steps.split(facts)[1].member.numpy()


def _log_degrees(graph: Adjacency) -> Tensor:
    size = np.diff(graph.group_ptr)
    degree = np.empty((graph.num_facts, 2), np.float32)
    degree[graph.entry_fact, (graph.group_role & 1).repeat(size)] = size.repeat(size)
    return torch.from_numpy(degree).log_()


def _hops(graph: Adjacency, config: CountingConfig) -> int:
    # The geometric mean of a neighbour's degree: a few hubs don't make a graph dense.
    degree = graph.degree[graph.degree > 0]
    branching = math.exp(degree @ np.log(degree) / max(1, int(degree.sum()))) - 1
    hops = math.ceil(math.log(config.walks_to_reach, max(branching, 2)))
    return min(max(hops, config.min_hops), config.max_hops)
