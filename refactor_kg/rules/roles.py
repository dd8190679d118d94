"""Domain and range rules: whatever fills one role tends to fill another.

They apply to every entity, so they are scored as one sparse product and not as firings.
"""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array
from torch import Tensor

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.mirrors import Units
from refactor_kg.ops import Adjacency, Hypergraph, pass_messages
from refactor_kg.ops.matching import expand_ids, expand_rows
from refactor_kg.rules.table import ROLE, Firings, distinct_rows, rule_rows


def damped(count: Tensor) -> Tensor:
    """A rule's feature: its first grounding counts 1, and further ones ever less."""
    return 1 + count.float().log()


def held_roles(graph: Adjacency, entity: Ids, hidden: Ids, units: Units) -> tuple[Ids, Ids, Ids]:
    """(index, role, number of facts) for each role of each entity, without its hidden unit."""
    index, group = expand_rows(graph.node_groups, entity)
    role = graph.group_role[group].astype(np.int64)
    count = (graph.group_ptr[group + 1] - graph.group_ptr[group]).astype(np.int64)
    hiding = np.flatnonzero(hidden[index] >= 0)
    owner, fact = (ids.numpy() for ids in units.members(torch.from_numpy(hidden[index[hiding]])))
    hiding = hiding[owner]
    slot = graph.ptr[fact] + role[hiding] - graph.role[graph.ptr[fact]]
    inside = (slot >= graph.ptr[fact]) & (slot < graph.ptr[fact + 1])
    is_own = graph.member[slot[inside]] == entity[index[hiding[inside]]]
    count -= np.bincount(hiding[inside][is_own], minlength=len(count))
    return index[count > 0], role[count > 0], count[count > 0]


def mine_roles(
    graph: Adjacency, asked: Ids, answer: Ids, hidden: Ids, units: Units
) -> tuple[Ids, Ids]:
    index, role, _ = held_roles(graph, answer, hidden, units)
    first, _, examples = distinct_rows([asked[index], role])
    return rule_rows(ROLE, asked[index][first], role[first]), examples


class Roles:
    """`rules` must be sorted."""

    def __init__(self, rules: Ids, graph: Adjacency, units: Units) -> None:
        self.units = units
        self.graph, self.rule = graph, np.flatnonzero(rules[:, 0] == ROLE)
        self.asked, self.held = rules[self.rule, 1:3].T
        self.keys = self.asked * graph.num_roles + self.held

    def scores(self, asked: Ids, weight: Tensor, entity: Tensor | None = None) -> Tensor:
        """`[queries, entities]` from a weight per rule; for all entities, or for these."""
        holdings, features = self._all_holdings if entity is None else self._holdings(entity)
        roles, of_query = np.unique(asked, return_inverse=True)
        column, rule = self._rules_for(roles)
        table = weight.new_zeros(self.graph.num_roles, max(2, len(roles)))
        table[self.held[rule], column] = weight.index_select(0, torch.from_numpy(self.rule[rule]))
        unused = table.new_empty(holdings.num_nodes, table.size(1))  # Facts of arity 1.
        by_entity = pass_messages(holdings, unused, table, features)
        return by_entity.t().contiguous().index_select(0, torch.from_numpy(of_query))

    def scores_by_holders(self, asked: Ids, weight: Tensor) -> Tensor:
        """The same without gradients, visiting only the entities that a rule proposes."""
        scores = np.empty((len(asked), self.graph.num_entities), np.float32)
        for role in np.unique(asked):
            rules = slice(*np.searchsorted(self.asked, [role, role + 1]))
            holders = self._features_by_role[:, self.held[rules]]
            scores[asked == role] = holders @ weight.detach().numpy()[self.rule[rules]]
        return torch.from_numpy(scores)

    def _rules_for(self, asked: Ids) -> tuple[Ids, Ids]:
        start, stop = np.searchsorted(self.asked, [asked, asked + 1])
        return expand_ids(start, stop - start)

    @cached_property
    def _features(self) -> Tensor:
        return damped(torch.from_numpy(np.diff(self.graph.group_ptr)))

    @cached_property
    def _features_by_role(self) -> csc_array:
        return self.graph.role_matrix(self._features.numpy()).tocsc()

    @cached_property
    def _all_holdings(self) -> tuple[Hypergraph, Tensor]:
        return self._holdings(torch.arange(self.graph.num_entities))

    def _holdings(self, entity: Tensor) -> tuple[Hypergraph, Tensor]:
        """A fact of one member for each role of each of these entities, and its feature."""
        owner, group = expand_rows(self.graph.node_groups, entity.numpy())
        member, role = map(torch.from_numpy, (owner[:, None], self.graph.group_role[group]))
        holdings = Hypergraph.from_rows(member, role, len(entity), self.graph.num_roles)
        return holdings, self._features[group]

    def fire(self, asked: Ids, entity: Ids, hidden: Ids) -> Firings:
        """For one candidate per query."""
        query, role, count = held_roles(self.graph, entity, hidden, self.units)
        keys = asked[query] * self.graph.num_roles + role
        start, stop = np.searchsorted(self.keys, [keys, keys + 1])
        kept = stop > start
        return Firings(query[kept], entity[query[kept]], 2 * self.rule[start[kept]], count[kept])

    def num_misses(
        self, asked: NDArray[np.integer], hits: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        """For each of these rules, how many other entities it proposes over all the queries."""
        queries = np.bincount(asked, minlength=self.graph.num_roles)
        holders = np.bincount(self.graph.group_role, minlength=self.graph.num_roles)
        return queries[self.asked] * holders[self.held] - hits
