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
    """Arrays for kernels that walk the graph. Build one with `of`.

    A role is a relation and a position in it. A slot is one position of one fact. A group is the
    facts in which one entity has one role.

    Attributes:
        ptr: `[facts + 1]`. Where each fact's slots start.
        member: `[slots]`. Each slot's entity.
        role: `[slots]`. Each slot's role.
        node_groups: `[entities + 1]`. Where each entity's groups start. They are in order of role.
        group_role: `[groups]`. Each group's role.
        group_ptr: `[groups + 1]`. Where each group starts in `entry_fact`.
        entry_fact: `[slots]`. The facts, by entity and then by role.
        degree: `[entities]`. How many slots each entity fills.
        num_roles: The number of roles.
        max_arity: The most entities that a relation takes.

    Example:
        >>> graph = rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"])
        >>> adjacency = rk.ops.Adjacency.of(graph.table, len(graph.entities), graph.arity)
        >>> adjacency.facts_of(graph.entities.index("bob")).tolist()
        [1, 0]
        >>> import numpy as np
        >>> adjacency.role_matrix(np.diff(adjacency.group_ptr)).toarray().tolist()
        [[1, 0], [1, 1], [0, 1]]
    """

    ptr: Index
    member: Index
    role: Index
    node_groups: Index
    group_role: Index
    group_ptr: Index
    entry_fact: Index
    degree: Index
    num_roles: int
    max_arity: int

    @classmethod
    def of(cls, facts: FactTable, num_entities: int, arity: Tensor) -> Adjacency:
        """Index a graph's facts. Their ids are checked here, since the kernels check none.

        Args:
            facts: The facts as ids, such as a graph's `table`.
            num_entities: The number of entities.
            arity: `[relations]`. The number of entities in each relation's facts.

        Returns:
            The index, on the CPU.
        """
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
        """The number of entities, with those that have no facts."""
        return len(self.node_groups) - 1

    @property
    def num_facts(self) -> int:
        """The number of facts."""
        return len(self.ptr) - 1

    def role_matrix(self, values: Array) -> csr_array:
        """Lay out one value for each group by entity and role.

        Args:
            values: `[groups]`.

        Returns:
            A sparse `[entities, roles]`. It shares this index's arrays, so change only a copy.
        """
        shape = self.num_entities, self.num_roles
        return csr_array((values, self.group_role, self.node_groups), shape)

    def facts_of(self, entity: int) -> Index:
        """Look up one entity's facts.

        Args:
            entity: Its id.

        Returns:
            The facts' ids in order of role, once for each slot that the entity fills.
        """
        if not 0 <= entity < self.num_entities:
            raise IndexError(f"entity {entity} is out of range: there are {self.num_entities}")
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
