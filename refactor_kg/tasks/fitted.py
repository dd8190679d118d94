"""A trained scorer together with the graph that it reasons over."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch

from refactor_kg.data import FactTable, KnowledgeGraph
from refactor_kg.data.answers import AnswerIndex
from refactor_kg.training import Method, Scorer
from refactor_kg.training.calibration import GapEstimator


@dataclass(frozen=True)
class Fitted:
    method: Method
    seed: int
    graph: KnowledgeGraph
    scorer: Scorer
    valid: KnowledgeGraph | None  # True facts outside the graph, which evaluation must filter.

    @cached_property
    def known(self) -> AnswerIndex:
        return AnswerIndex(self.graph.table)

    @cached_property
    def gaps(self) -> GapEstimator:
        return GapEstimator(self.graph.table, self.known)

    def with_entities(self, names: list[str]) -> Fitted:
        """With these as further, isolated entities."""
        if not names:
            return self
        graph = self.graph.with_entities(names)
        scorer = self.method.build(graph, self.seed, self.scorer.device)
        with torch.no_grad():
            scorer.extend_from(self.scorer, graph.table)
        return Fitted(self.method, self.seed, graph, scorer, self.valid)

    def true_facts(self, others: list[KnowledgeGraph]) -> FactTable:
        """The facts of the graph, `valid` and `others`, as far as the graph has their names."""
        graphs = others if self.valid is None else [self.valid, *others]
        tables = [self.graph.encode(graph, skip_unknown=True) for graph in graphs]
        return FactTable.cat([self.graph.table, *tables])
