"""Clues from link predictors, each example scored with its fold hidden."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models import Conditional
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.tasks.audit.embeddings import SampledComplEx
from refactor_kg.tasks.audit.pooling import pooled
from refactor_kg.training import Clock, Run, Scorer
from refactor_kg.training.seeding import seeded

_EMBEDDING_PARTS, _NETWORK_PARTS, _FACTS_AT_ONCE = 4, 2, 2**12
STEPS_PER_ROOT_SLOT = 4


@dataclass(frozen=True)
class HeldOut:
    graph: KnowledgeGraph
    examples: Examples
    run: Run
    device: torch.device

    def embeddings(self, clock: Clock) -> Tensor:
        """`[examples, clues]` from embeddings that never saw the example's fold."""
        generator, found = self.run.generator(), []
        for is_own, end in self._parts(_EMBEDDING_PARTS, clock):
            with seeded(self.run.seed):
                scorer = SampledComplEx(self.graph).to(self.device)
            self._train(scorer, is_own, end)
            for block in is_own.nonzero()[:, 0].split(_FACTS_AT_ONCE):
                found.append((block, scorer.clues(self.examples.facts[block].queries(), generator)))
        return self._by_example(found)

    @torch.no_grad()
    def network(self, clock: Clock) -> Tensor:
        """`[examples, clues]` from the default model's network. It has no weights per entity, so it
        can learn from half of the facts and then reason over all but the example's fold."""
        steps = round(STEPS_PER_ROOT_SLOT * math.sqrt(len(self.graph.table.member)))
        recipe, found = Recipe.resolve(Conditional(steps=steps), self.graph, self.run.seed), []
        for is_part, end in self._parts(_NETWORK_PARTS, clock):
            scorer = recipe.build(self.graph, self.device)
            self._train(scorer, is_part, end)
            for fold in self.examples.fold[is_part].unique():
                is_own = self.examples.fold == fold
                scorer.observe(self._without(is_own))
                queries = self.examples.facts[is_own].queries()
                found.append((is_own.nonzero()[:, 0], _answer_scores(scorer, queries)))
        return self._by_example(found)

    def _parts(self, count: int, clock: Clock) -> Iterator[tuple[Tensor, Clock]]:
        """Groups of folds, each with the time for its training."""
        for part in range(count):
            yield self.examples.fold % count == part, clock.share(1 / (count - part + 1))

    def _train(self, scorer: Scorer, is_hidden: Tensor, clock: Clock) -> None:
        scorer.fit(Split.of_all(self._without(is_hidden)), replace(self.run, clock=clock))

    def _without(self, is_hidden: Tensor) -> FactTable:
        return self.graph.table[~is_hidden[: self.examples.num_real]]

    def _by_example(self, found: list[tuple[Tensor, Tensor]]) -> Tensor:
        """From blocks of examples, each with a row for every slot."""
        example, rows = map(torch.cat, zip(*found, strict=True))
        arity = self.examples.facts.arity
        return pooled(rows, arity[example], int(arity.max()))[example.argsort()]


def _answer_scores(scorer: Scorer, queries: Queries) -> Tensor:
    """`[queries, 2]`: the answer's score, and its share among all entities."""
    rows = []
    for block, scores in score_blocks(scorer, queries):
        own = scores.gather(1, block.answer[:, None])
        rows.append(torch.cat([own, own - scores.logsumexp(1, keepdim=True)], 1).cpu())
    return torch.cat(rows)
