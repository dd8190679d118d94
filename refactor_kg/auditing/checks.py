"""The axioms as counts that a curator can check. Every count is over the whole graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from refactor_kg.auditing.company import Company
from refactor_kg.auditing.findings import Findings, Words, oddness
from refactor_kg.auditing.nearness import find_near
from refactor_kg.auditing.pair_checks import PairChecks
from refactor_kg.data import KnowledgeGraph
from refactor_kg.data.arrays import Ids
from refactor_kg.ops import Adjacency
from refactor_kg.rules.links import MAX_POSITIONS, Links, Steps
from refactor_kg.rules.table import distinct_rows

_LAST_RESORT = 1e-6  # The oddness of what is common, and is told only for want of anything else.


def run_checks(graph: KnowledgeGraph, words: Words) -> list[Findings]:
    return [*PairChecks(graph, words), *_Checks(graph, words)]


class _Checks:
    def __init__(self, graph: KnowledgeGraph, words: Words) -> None:
        self.graph, self.words, self.relation = graph, words, graph.table.relation.numpy()
        self.adjacency = Adjacency.of(graph.table, graph.num_nodes, graph.arity)
        self.member, self.role = graph.table.member.numpy(), self.adjacency.role.astype(np.int64)
        self.slot_fact = graph.table.slot_facts()[0].numpy()

    def __iter__(self) -> Iterator[Findings]:
        yield self._repeated()
        yield from self._second_answers()
        yield self._odd_roles()
        if self.adjacency.max_arity <= MAX_POSITIONS:  # Or links would miss some neighbours.
            yield self._strangers()

    def _repeated(self) -> Findings:
        """Irreflexivity."""
        first, _, count = distinct_rows([self.slot_fact, self.member])
        fact = np.unique(self.slot_fact[first[count > 1]])
        relation = self.relation[fact]
        alike, total = np.bincount(relation)[relation], np.bincount(self.relation)[relation]

        def text(relation: int, alike: int, total: int) -> str:
            name = self.words.relations[relation]
            if alike == 1:
                return f"{name} never joins an entity to itself elsewhere"
            return f"only {alike:,} of {total:,} facts of {name} join an entity to itself"

        return Findings(fact, oddness(alike, total, weight=100), [relation, alike, total], text)

    def _second_answers(self) -> Iterator[Findings]:
        """A slot that the fact's other entities usually determine."""
        table = self.graph.table
        for arity in set(table.arity.unique().tolist()) - {1}:
            fact = torch.arange(len(table))[table.arity == arity]
            rows = table[fact].rows().numpy()
            for position in range(arity):
                yield self._rivals(fact.numpy(), position, np.delete(rows, position, 1))

    def _rivals(self, fact: Ids, position: int, given: Ids) -> Findings:
        role, index = self.role[self.adjacency.ptr[fact] + position], np.arange(len(fact))
        first, query, answers = distinct_rows([role, *given.T])
        last = np.zeros_like(first)
        np.maximum.at(last, query, index)
        rival = fact[np.where(first[query] == index, last[query], first[query])]
        total, alike = _tally(role[first], answers > 1, role)

        def text(role: int, rival: int, alike: int, total: int) -> str:
            fillers, name = self.words.role(role)
            if given.shape[1] == 1:
                owners = f"{self.words.role(role + 1 - 2 * position)[0]} of {name}"
            else:
                owners = f"ways to fill the other slots of {name}"
            return (
                f"conflicts with {self.words.facts[rival]}: only {alike:,} of {total:,} {owners} "
                f"have several {fillers}"
            )

        odd = oddness(alike, total, weight=2) * (answers[query] > 1)
        return Findings(fact, odd, [role, rival, alike, total], text)

    def _odd_roles(self) -> Findings:
        """Domain and range: the entity also has a role that hardly goes with this one."""
        first, entry, count = distinct_rows([self.member, self.role])
        company = Company(self.member[first], self.role[first], self.adjacency.num_roles)
        other, alike = (values[entry] for values in company.oddest())
        held, total = company.kind[other], company.size[self.role]

        def text(entity: int, role: int, held: int, alike: int, total: int) -> str:
            (fillers, name), (others, other_name) = map(self.words.role, (role, held))
            return (
                f"only {alike:,} of {total:,} {fillers} of {name} are also {others} of "
                f"{'it' if other_name == name else other_name}, as {self.words.entity(entity)} is"
            )

        # Many facts in one role vouch for each other.
        odd = oddness(alike, np.minimum(total, company.size[held])) / count[entry] * (other >= 0)
        return Findings(self.slot_fact, odd, [self.member, self.role, held, alike, total], text)

    def _strangers(self) -> Findings:
        """Entities with nothing else in common. One without other facts can't be blamed for it."""
        graph, steps = self.graph, Steps(self.graph.arity)
        origin, pairs = steps.split(graph.table)
        fact, step, ends = origin.numpy(), pairs.relation.numpy(), pairs.member.view(-1, 2).numpy()
        is_near = find_near(Links.of(graph.table, graph.num_nodes, steps), ends, fact)
        total, near = _tally(step, is_near, step)

        def text(one: int, other: int, relation: int, near: int, total: int) -> str:
            return (
                f"{self.words.entity(one)} and {self.words.entity(other)} share no other fact and "
                f"no neighbour; {near:,} of {total:,} such pairs in "
                f"{self.words.relations[relation]} do"
            )

        is_stranger = ~is_near & (self.adjacency.degree[ends].min(1) > 1)
        odd = np.maximum(oddness(total - near, total, weight=2), _LAST_RESORT) * is_stranger
        return Findings(
            fact, odd, [*ends.T, self.relation[fact], near, total], text, is_absence=True
        )


def _tally(group: Ids, is_so: NDArray[Any], asked: Ids) -> tuple[Ids, Ids]:
    """For each group asked about: its size, and how many of its members are so."""
    size = np.bincount(group)
    return size[asked], np.bincount(group[is_so], minlength=len(size))[asked]
