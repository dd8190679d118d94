"""What a graph's own counts say about where it lacks facts."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from refactor_kg.data.answers import distinct_facts
from refactor_kg.data.fact_table import NO_ENTITY, FactTable, Queries, expand_ranges, offsets
from refactor_kg.ops.matching import expand_ids
from refactor_kg.training.evidence import Evidence

_SAMPLE, _SLOTS_AT_ONCE = 2000, 600_000
_MOST_KEPT_SHARES = 2**24
EXPECTED_SHARE = 0.25  # A role is expected of an entity if this share of its peers fill it.


class Gaps:
    """Statistics are computed per role, on first use, from a sample of bounded size."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.first_role = evidence, offsets(evidence.arity)
        self._node_groups = torch.from_numpy(evidence.adjacency.node_groups)
        self._group_role = torch.from_numpy(evidence.adjacency.group_role)
        self._answer_counts: dict[int, Tensor] = {}
        self._fill_shares: dict[int, Tensor] = {}

    def expected_gaps(self, queries: Queries, num_known: Tensor) -> Tensor:
        """How many answers a query with k known ones lacks, per unit of the graph's missing rate.

        It is Robbins' estimate `(k + 1) · n(k + 1) / n(k)`, where n counts the role's queries with
        that many answers, over a window that widens with k.
        """
        estimate = torch.zeros(len(queries))
        asked = self.first_role[queries.relation] + queries.position
        for role in asked.unique().tolist():
            at_least, k = self._queries_with_at_least(role), num_known[asked == role]
            bounds = torch.stack([k, k + 1 + k // 2, k + 1, k + 2 + k // 2])
            tails = at_least[bounds.clamp(max=len(at_least) - 1)]
            as_many, one_more = tails[0] - tails[1], tails[2] - tails[3]
            estimate[asked == role] = (k + 1) * (one_more + 0.25) / (as_many + 1)
        return estimate

    def expectation(self, queries: Queries) -> Tensor:
        """`[queries, 2]`: how usual the given entities' roles in the query are for entities with
        one of their present roles, at the least and at the most. Without any, it is a toss-up."""
        query, position = (queries.given != NO_ENTITY).nonzero().unbind(1)
        index, held = self._roles_of(queries.rows[query, position])
        wanted = (self.first_role[queries.relation[query]] + position)[index]
        shares = torch.zeros(len(held))
        for role in wanted.unique().tolist():
            shares[wanted == role] = self.fill_share(role)[held[wanted == role]]
        toss_up = torch.full((len(queries),), 0.5)
        bounds = [
            toss_up.scatter_reduce(0, query[index], shares, how, include_self=False)
            for how in ("amin", "amax")
        ]
        return torch.stack(bounds, 1)

    def surest_slot(self, relation: int) -> int:
        """The position whose queries have the fewest answers, and so dilute them the least."""
        roles = range(int(self.first_role[relation]), int(self.first_role[relation + 1]))
        queries = [float(self._queries_with_at_least(role)[0]) for role in roles]
        return max(reversed(range(len(roles))), key=queries.__getitem__)

    def fill_share(self, role: int) -> Tensor:
        """For each role, the share of its entities that fill this one too."""
        if role not in self._fill_shares:
            if len(self._fill_shares) * int(self.first_role[-1]) > _MOST_KEPT_SHARES:
                self._fill_shares.clear()
            holders = self.evidence.holders
            entity, counts = holders.entity[holders.of_role(role)], np.diff(holders.ptr)
            stride = 1 + len(entity) // _SAMPLE
            held = self._roles_of(torch.from_numpy(entity[::stride]))[1]
            both = stride * held.bincount(minlength=len(counts))
            self._fill_shares[role] = (both / torch.from_numpy(counts).clamp(min=1)).clamp(max=1)
        return self._fill_shares[role]

    def parts(self, generator: torch.Generator) -> list[Tensor]:
        """The entities in random parts, whose queries are few enough to list at once."""
        count = math.ceil(len(self.evidence.facts.member) / _SLOTS_AT_ONCE)
        if count <= 1:
            return [torch.arange(self.evidence.num_entities)]
        order = torch.randperm(self.evidence.num_entities, generator=generator)
        return [part.sort().values for part in order.tensor_split(count)]

    def answered(self, about: Tensor, relation: int | None = None) -> Queries:
        """Each distinct query about these entities that the graph answers, with one answer.

        A query is about its highest given entity, or about entity 0 if it has none.
        """
        facts = self.evidence.facts
        is_about = torch.zeros(self.evidence.num_entities, dtype=torch.bool)
        is_about[about] = True
        is_near = facts.arity == 1
        is_near[self.evidence.slot_fact[is_about[facts.member]]] = True
        queries = facts[
            is_near if relation is None else is_near & (facts.relation == relation)
        ].queries()
        if len(queries):
            queries = queries[is_about[queries.given.amax(1).clamp(min=0)]]
        return queries[distinct_queries(queries)]

    def expected(self, about: Tensor, relation: int | None = None) -> Queries:
        """Queries about triples that have no answer, although their entity's peers have one."""
        relations = (self.evidence.arity == 2).nonzero().flatten().tolist()
        index, held = self._roles_of(about)
        ptr = offsets(held.bincount(minlength=int(self.first_role[-1])))
        by_role = index[held.argsort(stable=True)]
        found = [torch.zeros(0, 3, dtype=torch.long)]
        for chosen in relations if relation is None else {relation} & set(relations):
            for position in (0, 1):
                role = int(self.first_role[chosen]) + 1 - position
                alike = (self.fill_share(role) >= EXPECTED_SHARE).nonzero().flatten()
                is_lacking = torch.zeros(len(about), dtype=torch.bool)
                is_lacking[by_role[expand_ranges(ptr[alike], ptr.diff()[alike])[1]]] = True
                is_lacking[by_role[ptr[role] : ptr[role + 1]]] = False
                kind = torch.tensor([[chosen], [position]])
                found.append(torch.cartesian_prod(about[is_lacking], *kind))
        return triple_queries(*torch.cat(found).unbind(1))

    def _roles_of(self, entity: Tensor) -> tuple[Tensor, Tensor]:
        start = self._node_groups[entity].long()
        index, group = expand_ranges(start, self._node_groups[entity + 1] - start)
        return index, self._group_role[group].long()

    def _slots_of(self, role: int) -> Tensor:
        graph, holders = self.evidence.adjacency, self.evidence.holders
        group = holders.group[holders.of_role(role)]
        start = graph.group_ptr[group]
        first = graph.ptr[
            graph.entry_fact[expand_ids(start, graph.group_ptr[group + 1] - start)[1]]
        ]
        return torch.from_numpy(np.sort(first + role - graph.role[first])).long()

    def _queries_with_at_least(self, role: int) -> Tensor:
        """For k = 0, 1, …: how many of the role's queries have k answers or more."""
        if role not in self._answer_counts:
            slots = self._slots_of(role)
            stride = 1 + len(slots) // _SAMPLE
            counts = self.evidence.known.count(self.evidence.facts.queries(slots[::stride]))
            exactly = counts.bincount(stride / counts, minlength=1)  # k answers count it k times.
            at_least = exactly.float().flip(0).cumsum(0).flip(0)
            self._answer_counts[role] = torch.cat([at_least, torch.zeros(2)])
        return self._answer_counts[role]


def triple_queries(entity: Tensor, relation: Tensor, position: Tensor) -> Queries:
    return Queries(
        relation, entity[:, None].repeat(1, 2).scatter(1, position[:, None], NO_ENTITY), position
    )


def distinct_queries(queries: Queries) -> Tensor:
    """The index of the first of each set of queries that ask the same."""
    keys = torch.cat([queries.position[:, None], queries.given + 1], 1)
    return distinct_facts(FactTable.from_rows(queries.relation, keys))
