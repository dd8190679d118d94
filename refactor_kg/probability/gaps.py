"""What a graph's own counts say about where it lacks facts."""

import math
from functools import cached_property

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import NO_ENTITY, Queries, expand_ranges, offsets
from refactor_kg.facts.queries import distinct_queries, triple_queries
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.probability.role_statistics import AnswerCounts, FillShares

SLOTS_AT_ONCE = 600_000
EXPECTED_SHARE = 0.25  # A role is expected of an entity if this share of its peers fill it.
_USUALLY_MISSING = 0.1


class Gaps:
    """Statistics are computed on first use. Nothing loops over roles: there may be 200,000."""

    def __init__(self, graph_index: GraphIndex) -> None:
        self.graph_index, self.first_role = graph_index, offsets(graph_index.arity)
        self._node_groups = torch.from_numpy(graph_index.adjacency.node_groups)
        self._group_role = torch.from_numpy(graph_index.adjacency.group_role)

    def role(self, queries: Queries) -> Tensor:
        """The one that each query asks for."""
        return self.first_role[queries.relation] + queries.position

    def queries_with(self, role: Tensor, answers: int) -> Tensor:
        """How many of the role's queries have this many answers or more, from 1 up."""
        return self._answer_counts.at_least(role, answers)

    @cached_property
    def relation_sizes(self) -> Tensor:
        return self.graph_index.facts.relation.bincount(minlength=len(self.graph_index.arity))

    def promise(self, queries: Queries) -> Tensor:
        """A guess at how many answers each query lacks, before any score is seen."""
        known = self.graph_index.known.count(queries)
        unanswered = self.expectation(queries).prod(1)
        return torch.where(
            known > 0, _USUALLY_MISSING * self.expected_gaps(queries, known), unanswered
        )

    def expected_gaps(self, queries: Queries, num_known: Tensor) -> Tensor:
        """How many answers a query with k known ones lacks, per unit of the graph's missing rate.

        It is Robbins' estimate `(k + 1) · n(k + 1) / n(k)`, where n counts the role's queries with
        that many answers, over a window that widens with k.
        """
        role, k = self.role(queries), num_known
        bounds = torch.stack([k, k + 1 + k // 2, k + 1, k + 2 + k // 2])
        tails = self._answer_counts.at_least(role, bounds)
        as_many, one_more = tails[0] - tails[1], tails[2] - tails[3]
        return (k + 1) * (one_more + 0.25) / (as_many + 1)

    def expectation(self, queries: Queries, by_other_roles: bool = False) -> Tensor:
        """`[queries, 2]`: how usual the given entities' roles in the query are for entities with
        one of their present roles, at the least and at the most. Without any, it is a toss-up."""
        query, position = (queries.given != NO_ENTITY).nonzero().unbind(1)
        index, held = self._roles_of(queries.rows[query, position])
        wanted = (self.first_role[queries.relation[query]] + position)[index]
        if by_other_roles:
            index, wanted, held = (ids[wanted != held] for ids in (index, wanted, held))
        shares = self._fill_shares.between(wanted, held)
        toss_up = torch.full((len(queries),), 0.5)
        bounds = [
            toss_up.scatter_reduce(0, query[index], shares, how, include_self=False)
            for how in ("amin", "amax")
        ]
        return torch.stack(bounds, 1)

    @cached_property
    def surest_slots(self) -> Tensor:
        """For each relation, the position whose queries have the fewest answers, and so the
        clearest ones. Of equals, the last."""
        arity = self.graph_index.arity
        relation, position = expand_ranges(torch.zeros_like(arity), arity)
        queries = self._answer_counts.at_least(torch.arange(len(relation)), 0)
        most = torch.zeros(len(arity)).scatter_reduce(0, relation, queries, "amax")
        surest = position * (queries == most[relation])
        return torch.zeros_like(arity).scatter_reduce(0, relation, surest, "amax")

    def fill_share(self, role: int) -> Tensor:
        """For each role, the share of its entities that fill this one too."""
        ((_, shares),) = self._fill_shares.of(torch.tensor([role]))
        return torch.from_numpy(shares.toarray()[0])

    def parts(self, generator: torch.Generator) -> list[Tensor]:
        """The entities in random parts, whose queries are few enough to list at once."""
        count = math.ceil(len(self.graph_index.facts.member) / SLOTS_AT_ONCE)
        if count <= 1:
            return [torch.arange(self.graph_index.num_entities)]
        order = torch.randperm(self.graph_index.num_entities, generator=generator)
        return [part.sort().values for part in order.tensor_split(count)]

    def answered(self, about: Tensor, relation: int | None = None) -> Queries:
        """Each distinct query about these entities that the graph answers, with one answer.

        A query is about its highest given entity, or about entity 0 if it has none.
        """
        facts = self.graph_index.facts
        is_about = torch.zeros(self.graph_index.num_entities, dtype=torch.bool)
        is_about[about] = True
        is_near = facts.arity == 1
        is_near[self.graph_index.slot_fact[is_about[facts.member]]] = True
        queries = facts[
            is_near if relation is None else is_near & (facts.relation == relation)
        ].queries()
        if len(queries):
            queries = queries[is_about[queries.given.amax(1).clamp(min=0)]]
        return queries[distinct_queries(queries)[0].sort().values]

    def expected(
        self, about: Tensor, relation: int | None = None, share: float = EXPECTED_SHARE
    ) -> Queries:
        """Queries about triples that have no answer, although this share of peers have one."""
        relations = (self.graph_index.arity == 2).nonzero().flatten()
        if relation is not None:
            relations = relations[relations == relation]
        given = (self.first_role[relations, None] + torch.tensor([1, 0])).flatten()
        holders = self._fill_shares.held[about.numpy()].T.tocsr()
        found = [torch.zeros(2, 0, dtype=torch.long)]
        for roles, shares in self._fill_shares.of(given):
            is_lacking = (shares >= share) @ holders > holders[roles.numpy()]
            row, index = map(torch.from_numpy, is_lacking.sorted_indices().nonzero())
            found.append(torch.stack([about[index], roles[row]]))
        entity, role = torch.cat(found, 1)
        asked = torch.searchsorted(self.first_role, role, right=True) - 1
        return triple_queries(entity, asked, self.first_role[asked] + 1 - role)

    def worth_asking(self, about: Tensor, relation: int | None = None) -> tuple[Queries, Queries]:
        """The `answered` and the `expected` queries for each relation's surest slot."""
        answered, expected = (
            group[group.position == self.surest_slots[group.relation]]
            for group in (self.answered(about, relation), self.expected(about, relation))
        )
        return answered, expected

    def _roles_of(self, entity: Tensor) -> tuple[Tensor, Tensor]:
        start = self._node_groups[entity].long()
        index, group = expand_ranges(start, self._node_groups[entity + 1] - start)
        return index, self._group_role[group].long()

    @cached_property
    def _answer_counts(self) -> AnswerCounts:
        return AnswerCounts(self.graph_index)

    @cached_property
    def _fill_shares(self) -> FillShares:
        return FillShares(self.graph_index)
