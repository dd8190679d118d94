"""Domain and range rules: whatever fills one role tends to fill another.

They propose the same entities for every query of a role, so they are scored once a role.
"""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids, expand_ids
from refactor_kg.facts.mirrors import Units
from refactor_kg.ops import Adjacency
from refactor_kg.ops.matching import expand_rows
from refactor_kg.rules.table import ROLE, Firings, rule_rows
from refactor_kg.rules.terms import Terms, damped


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
        """`[queries, entities]` from a weight per role rule; for all entities, or for these."""
        holders = self._holders if entity is None else self._features[entity.numpy()].tocsc()
        roles, of_query = np.unique(asked, return_inverse=True)
        start, stop = np.searchsorted(self.asked, [roles, roles + 1])
        row, rule = expand_ids(start, stop - start)
        ranges = holders.indptr[self.held[rule]], holders.indptr[self.held[rule] + 1]
        by_role = Terms(row, *ranges, holders.indices, holders.data).add_to(
            weight.new_zeros(len(roles), holders.shape[0]),
            weight.index_select(0, torch.from_numpy(rule)),
        )
        return by_role.index_select(0, torch.from_numpy(of_query))

    @cached_property
    def _features(self) -> csr_array:
        """`[entities, roles]`"""
        facts = torch.from_numpy(np.diff(self.graph.group_ptr))
        return self.graph.role_matrix(damped(facts).numpy())

    @cached_property
    def _holders(self) -> csc_array:
        return self._features.tocsc()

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
