"""Clues from link predictors, each example scored with its fold hidden."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from refactor_kg.evaluation.gaps import query_numbers
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.tasks.audit.embeddings import SampledComplEx
from refactor_kg.tasks.audit.network import Standing, counted, standing
from refactor_kg.tasks.audit.pooling import pooled
from refactor_kg.training import Clock, Run, Scorer
from refactor_kg.training.seeding import seeded
from refactor_kg.training.slow_work import reporting_if_slow

_PARTS, _FACTS_AT_ONCE = 4, 2**12


@dataclass(frozen=True)
class HeldOut:
    graph: KnowledgeGraph
    examples: Examples
    run: Run
    device: torch.device

    def embeddings(self, clock: Clock) -> Tensor:
        """`[examples, clues]` from embeddings that never saw the example's fold."""
        generator, found = self.run.generator(), []
        for is_own, end in self._parts(clock):
            with seeded(self.run.seed):
                scorer = SampledComplEx(self.graph).to(self.device)
            self._train(scorer, is_own, end)
            for block in is_own.nonzero()[:, 0].split(_FACTS_AT_ONCE):
                found.append((block, scorer.clues(self.examples.facts[block].queries(), generator)))
        return self._by_example(found)

    def network(self, clock: Clock) -> Standing | None:
        """Of every example's slots, by the default model's network with the other folds counted.

        None as soon as it is clear that the time won't do.
        """
        known, slots, found = AnswerIndex(self.graph.table), [], []
        owner = self.examples.facts.slot_facts()[0]
        with reporting_if_slow("Asking the network") as advance_to:
            for done, (is_own, end) in enumerate(self._parts(clock), 1):
                scorer = counted(self.graph, self._without(is_own), self.device)
                queries = self.examples.facts[is_own].queries()
                found.append(standing(scorer, queries, known, self.examples.displaced(is_own)))
                slots.append(is_own[owner].nonzero()[:, 0])
                if end.is_over and done < _PARTS:
                    return None
                advance_to(done / _PARTS)
        order = torch.cat(slots).argsort()
        return Standing._make(torch.cat(parts)[order] for parts in zip(*found, strict=True))

    def count_queries(self) -> int:
        """How many `network` would ask."""
        parts = (self.examples.facts[is_own] for is_own, _ in self._parts(Clock()))
        return sum(len(query_numbers(facts.queries())[0]) for facts in parts)

    def pooled(self, rows: Tensor) -> Tensor:
        """From a row for each slot of the examples, to one for each example."""
        arity = self.examples.facts.arity
        return pooled(rows, arity, int(arity.max()))

    def _parts(self, clock: Clock) -> Iterator[tuple[Tensor, Clock]]:
        """Groups of folds, each with its time."""
        for part in range(_PARTS):
            yield self.examples.fold % _PARTS == part, clock.share(1 / (_PARTS - part + 1))

    def _train(self, scorer: Scorer, is_hidden: Tensor, clock: Clock) -> None:
        scorer.fit(Split.of_all(self._without(is_hidden)), replace(self.run, clock=clock))

    def _without(self, is_hidden: Tensor) -> FactTable:
        return self.graph.table[~is_hidden[: self.examples.num_real]]

    def _by_example(self, found: list[tuple[Tensor, Tensor]]) -> Tensor:
        """From blocks of examples, each with a row for every slot."""
        example, rows = map(torch.cat, zip(*found, strict=True))
        arity = self.examples.facts.arity
        return pooled(rows, arity[example], int(arity.max()))[example.argsort()]
