"""The axioms as counts that a curator can check. Every count is over the whole graph."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import torch

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.loops import is_loop, is_usual_loop
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.ops.walks.links import MAX_POSITIONS
from refactor_kg.tasks.audit.cooccurrence import Cooccurrence
from refactor_kg.tasks.audit.findings import Findings, conflicting_rows, exceptions, oddness, tally
from refactor_kg.tasks.audit.link_checks import LinkChecks
from refactor_kg.tasks.audit.pair_checks import PairChecks
from refactor_kg.tasks.audit.words import Words

_WIDE_LOOP_SWAY = 0.6  # The learned odds are too low, because the fact's other links look right.


def run_checks(graph: KnowledgeGraph, graph_index: GraphIndex, words: Words) -> list[Findings]:
    """What is worth telling. The rest goes at once, since it would fill the memory."""
    kinds: list[Callable[[], Iterable[Findings]]] = [
        partial(PairChecks, graph, words),
        partial(_Checks, graph, graph_index, words),
    ]
    if graph.arity.max() <= MAX_POSITIONS:  # Or links would miss some neighbours.
        kinds.append(partial(LinkChecks, graph, graph_index, words))
    return [found.where(found.oddness > 0) for kind in kinds for found in kind()]


class _Checks:
    def __init__(self, graph: KnowledgeGraph, graph_index: GraphIndex, words: Words) -> None:
        self.graph, self.words, self.relation = graph, words, graph.table.relation.numpy()
        self.adjacency = graph_index.adjacency
        self.member, self.role = graph.table.member.numpy(), self.adjacency.role.astype(np.int64)
        self.slot_fact = graph.table.slot_facts()[0].numpy()

    def __iter__(self) -> Iterator[Findings]:
        yield from self._repeated()
        yield from self._second_answers()
        yield self._odd_roles()

    def _repeated(self) -> Iterator[Findings]:
        """Irreflexivity."""
        fact = np.flatnonzero(is_loop(self.graph.table) & ~is_usual_loop(self.graph.table))
        relation = self.relation[fact]
        alike, total = np.bincount(relation)[relation], np.bincount(self.relation)[relation]

        def text(relation: int, alike: int, total: int) -> str:
            name = self.words.relations[relation]
            if alike == 1:
                return f"{name} never joins an entity to itself elsewhere"
            return f"only {alike:,} of {total:,} facts of {name} join an entity to itself"

        # A loop is odd in itself, so a bare majority of other facts is enough.
        odd = np.log(100 * total / alike) * (2 * alike < total)
        found = Findings(fact, odd, [relation, alike, total], text)
        is_wide = self.graph.arity.numpy()[relation] > 2
        yield found.where(~is_wide)
        yield found.where(is_wide)._replace(sway=_WIDE_LOOP_SWAY)

    def _second_answers(self) -> Iterator[Findings]:
        """A slot that the fact's other entities usually determine."""
        table = self.graph.table
        for arity in set(table.arity.unique().tolist()) - {1}:
            fact = torch.arange(len(table))[table.arity == arity]
            rows = table[fact].rows().numpy()
            for position in range(arity):
                yield self._conflicts_at(fact.numpy(), position, np.delete(rows, position, 1))

    def _conflicts_at(self, fact: Ids, position: int, given: Ids) -> Findings:
        role = self.role[self.adjacency.ptr[fact] + position]
        first, query, answers = distinct_rows([role, *given.T])
        conflicting = fact[conflicting_rows(query, first, fact)]
        total, alike = tally(role[first], answers > 1, role)

        def text(role: int, conflicting: int, alike: int, total: int) -> str:
            fillers, name = self.words.role(role)
            if given.shape[1] == 1:
                owners = f"{self.words.role(role + 1 - 2 * position)[0]} of {name}"
            else:
                owners = f"ways to fill the other slots of {name}"
            return (
                f"conflicts with {self.words.fact(conflicting)}: only {alike:,} of {total:,} "
                f"{owners} have several {fillers}"
            )

        # Few queries may have several answers, and yet hold most of the facts.
        odd = oddness(alike, total, weight=2) * exceptions(role, answers[query] > 1)
        return Findings(fact, odd, [role, conflicting, alike, total], text)

    def _odd_roles(self) -> Findings:
        """Domain and range: the entity also has a role that hardly goes with this one."""
        adjacency, count = self.adjacency, np.diff(self.adjacency.group_ptr)
        member = self.member.copy()  # SciPy can't index with an array that a tensor owns.
        entry = adjacency.role_matrix(np.arange(len(count)))[member, self.role]
        cooccurrence = Cooccurrence(adjacency.role_matrix(np.ones_like(count)))
        size, entities = cooccurrence.size, np.count_nonzero(adjacency.degree)
        oddest = cooccurrence.oddest(lambda role, held: size[role] * size[held] / entities)
        other, alike = (values[entry] for values in oddest)
        held, total = cooccurrence.kind[other], size[self.role]

        def text(entity: int, role: int, held: int, alike: int, total: int) -> str:
            (fillers, name), (others, other_name) = map(self.words.role, (role, held))
            return (
                f"only {alike:,} of {total:,} {fillers} of {name} are also {others} of "
                f"{'it' if other_name == name else other_name}, as {self.words.entity(entity)} is"
            )

        # Many facts in one role vouch for each other.
        odd = oddness(alike, np.minimum(total, size[held])) / count[entry] * (other >= 0)
        return Findings(self.slot_fact, odd, [self.member, self.role, held, alike, total], text)
