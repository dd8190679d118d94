"""What the graph says of each slot of an example, when the example's own fact is hidden."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch_geometric.utils import segment

from refactor_kg.facts.arrays import Array, Ids, expand_ids
from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.ops import Adjacency
from refactor_kg.ops.walks.links import MAX_POSITIONS
from refactor_kg.probability.role_statistics import FillShares
from refactor_kg.tasks.audit.blocks import looked_up

_COMMON_ROLES, _MOST_ROLES = 24, 64  # Of the graph, and of one entity.
HOPS, _NEAR_HOPS = 3, 2  # From each end.
_RARE = 1e-7  # The chance of meeting below which its size no longer matters.


class RoleClues:
    """How many facts the slot's entity has, in which roles, and whether those suit the slot."""

    def __init__(self, graph_index: GraphIndex) -> None:
        self.graph_index, self.shares = graph_index, FillShares(graph_index)
        graph = graph_index.adjacency
        self.count, self.num_held = np.diff(graph.group_ptr), np.diff(graph.node_groups)
        self.keys = np.arange(graph.num_entities).repeat(self.num_held) * graph.num_roles
        self.keys += graph.group_role
        self.holders = np.bincount(graph.group_role, minlength=graph.num_roles)
        self.common = _common_roles(graph)
        self.in_common = graph.role_matrix(self.count)[:, self.common]
        self.width = 9 + len(self.common)

    def __call__(self, facts: FactTable, hidden: Tensor) -> Tensor:
        """`hidden` is the fact itself, one that differs from it in one entity, or -1."""
        real, graph = self.graph_index.facts, self.graph_index.adjacency
        fact, position = facts.slot_facts()
        hides = hidden[fact] >= 0
        is_own = hides & (real.member[(real.ptr[hidden[fact]] + position) * hides] == facts.member)
        others = fact[is_own].bincount(minlength=len(facts))[fact] - is_own.long()
        answers = self.graph_index.known.count(facts.queries()).numpy()
        answers = answers - (hides & (others == facts.arity[fact] - 1)).numpy()
        entity, own = facts.member.numpy().copy(), is_own.numpy()
        role = facts.slot_roles(offsets(self.graph_index.arity)).numpy()
        in_role = looked_up(self.keys, self.count, entity * graph.num_roles + role, 0)
        lift = self._lifts(entity, role, in_role > 0)
        in_common = self.in_common[entity].toarray() - (
            own[:, None] & (role[:, None] == self.common)
        )
        num_held, in_role = self.num_held[entity] - (own & (in_role == 1)), in_role - own
        counts = [answers, in_role, graph.degree[entity] - own, num_held, *in_common.T]
        columns = [*np.log1p(counts), answers == 0, in_role == 0, *lift]
        return torch.from_numpy(np.stack(columns, 1, dtype=np.float32))

    def _lifts(self, entity: Ids, role: Ids, fills_it: Array) -> list[Array]:
        """The least, greatest and mean log of how much likelier the entity's other roles make this
        one, going by the other entities."""
        graph = self.graph_index.adjacency
        num_held = self.num_held[entity].clip(max=_MOST_ROLES)
        slot, group = expand_ids(graph.node_groups[entity], num_held)
        is_other = graph.group_role[group] != role[slot]
        slot, held = slot[is_other], graph.group_role[group[is_other]].astype(np.int64)
        share = self.shares.between(torch.from_numpy(role[slot]), torch.from_numpy(held)).numpy()
        both = (share * self.holders[held] - fills_it[slot]).clip(0)
        usual = self.holders[role[slot]] / graph.num_entities
        lift = torch.from_numpy(np.log((both + usual) / self.holders[held] / usual))
        ptr = offsets(torch.from_numpy(np.bincount(slot, minlength=len(entity))))
        return [segment(lift, ptr, how).numpy() for how in ("min", "max", "mean")]


class WalkClues:
    """The chance that random walks from the slot's entity meet those from the fact's others, and
    the roles of the entities that they pass.

    A hop goes from an entity to one of its facts, and on to one of that fact's entities. A walk
    stops where its chance falls below one in `walks`.
    """

    def __init__(self, graph_index: GraphIndex, walks: int) -> None:
        graph, self.walks = graph_index.adjacency, walks
        holds = graph.role_matrix(np.ones(len(graph.group_role), np.float32))
        self.holds = holds[:, _common_roles(graph)].toarray()
        self.width = 1 + 3 * HOPS + self.holds.shape[1]
        cells = np.ones(len(graph.member), np.float32), graph.member, graph.ptr
        self.members = csr_array(cells, (graph.num_facts, graph.num_entities))
        self.facts, self.degree = self.members.T.tocsr(), graph.degree
        self.num_others = np.diff(graph.ptr) - 1

    def __call__(self, facts: FactTable, hidden: Tensor) -> Tensor:
        fact, size = facts.slot_facts()[0], len(facts.member)
        without, slots = hidden[fact].numpy(), np.arange(size)
        first, arity = facts.ptr[fact].numpy(), facts.arity[fact].numpy()
        slot, other = expand_ids(first, arity.clip(max=MAX_POSITIONS))
        partners = _ones(slot[slot != other], other[slot != other], (size, size))
        hiding = slots[without >= 0]
        gain = _ones(hiding, without[hiding], (size, len(self.num_others))) @ self.members
        degree = self.degree[gain.indices]
        gain.data = (1 / (degree - gain.data).clip(1) - 1 / degree).astype(np.float32)

        def per_fact(walk: csr_array) -> csr_array:
            """Even a degree that counted the hidden fact would give it away."""
            return _divided(walk, self.degree) + walk.multiply(gain)

        reached = _ones(slots, facts.member.numpy(), (size, len(self.degree)))
        weighed = leaving = per_fact(reached)  # To meet at a hub says little.
        of_others = partners @ reached
        columns = [reached.multiply(of_others).sum(1)]
        is_own = (reached + of_others).astype(bool)
        for hop in range(1, HOPS + 1):
            at_facts = self._likely(leaving) @ self.facts
            at_facts.data[at_facts.indices == without.repeat(np.diff(at_facts.indptr))] = 0
            walk = self._likely(_divided(at_facts, self.num_others)) @ self.members
            walk -= walk.multiply(reached.astype(bool))  # No walk turns back.
            reached, leaving = reached + walk, per_fact(walk)
            weighed = weighed + leaving
            columns.append(weighed.multiply(of_others).sum(1))
            of_others = partners @ reached
            columns += [weighed.multiply(of_others).sum(1), _RARE * np.diff(walk.indptr)]
            if hop == _NEAR_HOPS:
                near = reached - reached.multiply(is_own)
        roles = np.sqrt(near @ self.holds / near.sum(1)[:, None].clip(_RARE))
        return torch.from_numpy(np.hstack([np.log1p(np.stack(columns, 1) / _RARE), roles])).float()

    def _likely(self, walk: csr_array) -> csr_array:
        walk = walk.copy()
        walk.data[walk.data * self.walks < 1] = 0
        walk.eliminate_zeros()
        return walk


def _common_roles(graph: Adjacency) -> Ids:
    holders = np.bincount(graph.group_role, minlength=graph.num_roles)
    return np.argsort(-holders, kind="stable")[:_COMMON_ROLES]


def _ones(row: Ids, column: Ids, shape: tuple[int, int]) -> csr_array:
    cells = row.astype(np.int32), column.astype(np.int32)
    return csr_array((np.ones(len(row), np.float32), cells), shape)


def _divided(walk: csr_array, by_column: Array) -> csr_array:
    data = (walk.data / by_column[walk.indices].clip(1)).astype(np.float32)
    return csr_array((data, walk.indices, walk.indptr), walk.shape)
