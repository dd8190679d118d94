"""Checks of each two entities of a fact, at any arity."""

from collections.abc import Iterator

import numpy as np

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.ops.matching import expand_rows
from refactor_kg.ops.walks.links import SEVERAL_FACTS
from refactor_kg.tasks.audit.blocks import looked_up, runs
from refactor_kg.tasks.audit.findings import Findings, conflicting_rows, exceptions, oddness, tally
from refactor_kg.tasks.audit.words import Words


class LinkChecks:
    """A row is a link: a fact, and a `pair` of its relation's positions."""

    def __init__(self, graph: KnowledgeGraph, graph_index: GraphIndex, words: Words) -> None:
        self.graph_index, self.words, self.steps = graph_index, words, graph_index.steps
        origin, pairs = self.steps.split(graph.table)
        self.fact, self.pair = origin.numpy(), pairs.relation.numpy()
        self.ends = pairs.member.view(-1, 2).numpy()
        self.relation = graph.table.relation.numpy()[self.fact]
        self.is_wide = graph.arity.numpy()[self.relation] > 2
        # An entity without other facts can't be blamed for what it lacks.
        self.can_lack = graph_index.adjacency.degree[self.ends].min(1) > 1

    def __iter__(self) -> Iterator[Findings]:
        yield self._strangers()
        if self.is_wide.any():  # For a triple, other checks say the same.
            yield from (self._first_meetings(), self._second_partners(0), self._second_partners(1))

    def _strangers(self) -> Findings:
        """Each neighbour of the end with fewer links is looked for beside the other end."""
        links, degree = self.graph_index.links, self.graph_index.links.degree
        keys, first, couple = np.unique(links.source * len(degree) + links.other, True, True)
        only_fact = links.fact[first]
        only_fact[couple[links.fact != only_fact[couple]]] = SEVERAL_FACTS
        is_swapped = degree[self.ends[:, :1]] < degree[self.ends[:, 1:]]
        hub, end = np.where(is_swapped, self.ends[:, ::-1], self.ends).T
        is_near, order = hub == end, np.argsort(hub)  # Searches then stay in cache.
        for run in runs(degree[end[order]]):
            index, link = expand_rows(links.ptr, end[order[run]])
            row, node = order[run[index]], links.other[link]
            joining = looked_up(keys, only_fact, hub[row] * len(degree) + node, -1)
            is_shared = (node == hub[row]) | ((joining != -1) & (joining != self.fact[row]))
            is_near[row[is_shared & (links.fact[link] != self.fact[row])]] = True
        return self._lacking(is_near, "no other fact and no neighbour", weight=2)

    def _first_meetings(self) -> Findings:
        _, couple, _ = distinct_rows([self.ends.min(1), self.ends.max(1)])
        facts = np.bincount(couple[distinct_rows([couple, self.fact])[0]])
        have_met = (facts[couple] > 1) | (self.ends[:, 0] == self.ends[:, 1])
        return self._lacking(have_met, "no other fact", weight=1).where(self.is_wide)

    def _lacking(self, has_it: np.ndarray, what: str, weight: float) -> Findings:
        total, having = tally(self.pair, has_it, self.pair)

        def text(one: int, other: int, relation: int, having: int, total: int) -> str:
            return (
                f"{self.words.entity(one)} and {self.words.entity(other)} share {what}; "
                f"{having:,} of {total:,} such pairs in {self.words.relations[relation]} do"
            )

        odd = oddness(total - having, total, weight) * (~has_it & self.can_lack)
        return Findings(self.fact, odd, [*self.ends.T, self.relation, having, total], text, sway=0)

    def _second_partners(self, side: int) -> Findings:
        """A position that one other position usually determines."""
        step, fact = 2 * self.pair[self.is_wide] + side, self.fact[self.is_wide]
        given, partner = (self.ends[self.is_wide, end] for end in (side, 1 - side))
        first, query, _ = distinct_rows([step, given])
        conflicting = conflicting_rows(query, first, partner)
        has_several = partner[conflicting] != partner
        total, alike = tally(step[first], has_several[first], step)
        ends = np.stack(self.steps.ends(np.arange(self.steps.count)), 1).tolist()

        def text(step: int, conflicting: int, alike: int, total: int) -> str:
            relation, *positions = ends[step]
            owners, fillers = (self.words.fillers(relation, position) for position in positions)
            return (
                f"conflicts with {self.words.fact(conflicting)}: only {alike:,} of {total:,} "
                f"{owners} of {self.words.relations[relation]} have several {fillers}"
            )

        # Facts that agree on the partner vouch for each other.
        _, link, count = distinct_rows([query, partner])
        odd = oddness(alike, total) * exceptions(step, has_several) / count[link]
        return Findings(fact, odd, [step, fact[conflicting], alike, total], text)
