"""Each entity's facts, grouped by the role that it has in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from refactor_kg.facts.arrays import Array
from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.facts.validation import check_ids
from refactor_kg.ops.messages.hypergraph import MAX_INDEX

Index = NDArray[np.int32]


class Adjacency(NamedTuple):
    """Arrays for kernels that walk the graph. A role is a relation and a position in it."""

    ptr: Index  # [facts + 1]: each fact's slots
    member: Index  # [slots]
    role: Index  # [slots]
    node_groups: Index  # [entities + 1]: each entity's groups, in order of role
    group_role: Index  # [groups]
    group_ptr: Index  # [groups + 1]: each group's entries
    entry_fact: Index  # [slots]: the facts, by entity and then by role
    degree: Index  # [entities]
    num_roles: int
    max_arity: int

    @classmethod
    def of(cls, facts: FactTable, num_entities: int, arity: Tensor) -> Adjacency:
        facts, arity = facts.to("cpu"), arity.cpu()
        check_ids(facts, num_entities, len(arity), arity)
        if len(facts.member) > MAX_INDEX:
            raise ValueError(f"a graph has at most {MAX_INDEX:,} slots")
        first_role = offsets(arity)
        fact, position = facts.slot_facts()
        role, num_roles = first_role[facts.relation][fact] + position, int(first_role[-1])
        keys, order = (facts.member * num_roles + role).sort(stable=True)
        keys, sizes = keys.unique_consecutive(return_counts=True)
        node_groups = offsets((keys // max(1, num_roles)).bincount(minlength=num_entities))
        groups = node_groups, keys % max(1, num_roles), offsets(sizes), fact[order]
        degree = facts.member.bincount(minlength=num_entities)
        arrays = [ids.int().numpy() for ids in (facts.ptr, facts.member, role, *groups, degree)]
        return cls._make([*arrays, num_roles, int(arity.max()) if len(arity) else 0])

    @property
    def num_entities(self) -> int:
        return len(self.node_groups) - 1

    @property
    def num_facts(self) -> int:
        return len(self.ptr) - 1

    def role_matrix(self, values: Array) -> csr_array:
        """`[entities, roles]` from a value per group. Change only copies, as it shares arrays."""
        shape = self.num_entities, self.num_roles
        return csr_array((values, self.group_role, self.node_groups), shape)

    def facts_of(self, entity: int) -> Index:
        first, end = self.group_ptr[self.node_groups[entity : entity + 2]]
        return self.entry_fact[first:end]


class Holders(NamedTuple):
    """An adjacency's groups again, by role and then by entity."""

    ptr: Index  # [roles + 1]
    entity: Index  # [groups]
    group: Index  # [groups]

    @classmethod
    def of(cls, graph: Adjacency) -> Holders:
        groups = graph.role_matrix(np.arange(len(graph.group_role), dtype=np.int32)).tocsc()
        return cls(groups.indptr, groups.indices, groups.data)

    def of_role(self, role: int) -> slice:
        return slice(self.ptr[role], self.ptr[role + 1])
