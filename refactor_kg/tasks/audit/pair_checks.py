"""Checks of a triple against the others between its two entities: asymmetry, disjointness, and a
fact that should come with it. Loops have a check of their own, and aren't counted here."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array

from refactor_kg.facts import Fact
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.audit.cooccurrence import Cooccurrence
from refactor_kg.tasks.audit.findings import Findings, oddness
from refactor_kg.tasks.audit.words import Words


class PairChecks:
    """An entry is a triple read forwards, as the step `2r`, or backwards, as `2r + 1`."""

    def __init__(self, graph: KnowledgeGraph, words: Words) -> None:
        triples = torch.arange(graph.num_facts)[graph.table.arity == 2]
        ends = graph.table[triples].member.view(-1, 2).numpy()
        is_proper = ends[:, 0] != ends[:, 1]
        fact, ends = triples.numpy()[is_proper].repeat(2), ends[is_proper]
        step = 2 * graph.table.relation.numpy()[fact] + np.arange(len(fact)) % 2
        _, pair, entries = distinct_rows([ends.ravel(), ends[:, ::-1].ravel()])
        order = np.lexsort((step, pair))
        self.words, self.fact, self.step = words, fact[order], step[order]
        self.relations = graph.relations
        shape = graph.num_nodes, 2 * len(graph.relations)
        self.leaving = csc_array((np.ones(len(step)), (ends.ravel(), step)), shape)  # Counts.
        by_pair = np.ones(len(step), np.int32), self.step, np.append(0, entries.cumsum())
        self.cooccurrence = Cooccurrence(csr_array(by_pair, (len(entries), shape[1])))
        self.total, self.is_forward = self.cooccurrence.size[self.step], self.step % 2 == 0

    def __iter__(self) -> Iterator[Findings]:
        return (check() for check in (self._reversed, self._conflicting, self._unaccompanied))

    def _reversed(self) -> Findings:
        has_reverse = (self.cooccurrence.beside(self.step ^ 1) >= 0) & self.is_forward
        num_steps = len(self.cooccurrence.size)
        alike = np.bincount(self.step[has_reverse], minlength=num_steps)[self.step]

        def text(step: int, alike: int, total: int) -> str:
            relation = self.words.relations[step // 2]
            if alike == 2:
                return f"the reverse fact exists, and {relation} is otherwise asymmetric"
            return (
                f"the reverse fact exists, as for only {alike:,} of {total:,} pairs in {relation}"
            )

        odd = oddness(alike, self.total, weight=40) * has_reverse
        return Findings(self.fact, odd, [self.step, alike, self.total], text)

    def _conflicting(self) -> Findings:
        other, alike = self.cooccurrence.oddest(self._shared_by_chance)
        is_conflicting = (other >= 0) & self.is_forward & (self.step[other] != self.step ^ 1)

        def text(step: int, conflicting: int, way: int, alike: int, total: int) -> str:
            return (
                f"conflicts with {self.words.fact(conflicting)}: only {alike:,} of {total:,} "
                f"pairs in {self.words.relations[step // 2]} {self._are_also(way)}"
            )

        odd = oddness(alike, np.minimum(self.total, self.total[other]), weight=8) * is_conflicting
        columns = [self.step, self.fact[other], self.step[other], alike, self.total]
        return Findings(self.fact, odd, columns, text)

    def _shared_by_chance(self, step: Ids, other: Ids) -> Array:
        """The pairs that two steps would share, if each dealt its ends to its starts at random."""
        size = self.cooccurrence.size
        same_start, same_end = (self._same_start(step ^ way, other ^ way) for way in (0, 1))
        return same_start * same_end / (size[step] * size[other])

    def _same_start(self, step: Ids, other: Ids) -> Array:
        """In how many ways an entry of `step` and one of `other` leave the same entity."""
        others, column = np.unique(other, return_inverse=True)
        return (self.leaving.T @ self.leaving[:, others]).toarray()[step, column]

    def _unaccompanied(self) -> Findings:
        usual, both = (values[self.step] for values in self.cooccurrence.usual())
        is_alone = (self.cooccurrence.beside(usual) < 0) & self.is_forward

        def text(fact: int, step: int, way: int, both: int, total: int) -> str:
            ends = self.words.facts[fact].entities[:: -1 if way % 2 else 1]
            missing = self.words.labels.text(Fact(self.relations[way // 2], *ends))
            return (
                f"{missing} is missing, though {both:,} of {total:,} "
                f"pairs in {self.words.relations[step // 2]} {self._are_also(way)}"
            )

        odd = oddness(self.total - both, self.total, weight=2) * is_alone
        columns = [self.fact, self.step, usual, both, self.total]
        return Findings(self.fact, odd, columns, text, sway=0)

    def _are_also(self, step: int) -> str:
        return f"are also in {self.words.relations[step // 2]}{' reversed' * (step % 2)}"
