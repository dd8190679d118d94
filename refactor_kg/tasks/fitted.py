"""A trained scorer together with the graph that it reasons over."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from refactor_kg.evaluation.calibration import Calibration
from refactor_kg.evaluation.gaps import Gaps
from refactor_kg.evaluation.thresholds import Thresholds
from refactor_kg.evaluation.validation import Validation
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.loops import LoopBan
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.type_ban import TypeBan
from refactor_kg.models.base.protocols import parts_of
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.training import Run, Scorer


@dataclass(frozen=True)
class Fitted:
    recipe: Recipe
    graph: KnowledgeGraph
    scorer: Scorer
    calibration: Calibration
    valid: KnowledgeGraph | None  # True facts outside the graph, which evaluation must filter.
    thresholds: Thresholds | None = None  # From the user's labels.
    validation: Validation | None = None

    @property
    def parts(self) -> dict[str, Scorer]:
        return parts_of(self.scorer, self.recipe.method.name)

    @property
    def known(self) -> AnswerIndex:
        return self.scorer.graph_index.known

    @property
    def loop_ban(self) -> LoopBan:
        return self.scorer.graph_index.loop_ban

    @cached_property
    def type_ban(self) -> TypeBan:
        return TypeBan(self.graph)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.scorer.graph_index)

    def missing(self, queries: Queries, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The scores with -inf for the known answers, and every other answer's probability."""
        scores = self.without_known(queries, scores.clone())
        return scores, self.probability(queries, scores)

    def without_known(self, queries: Queries, scores: Tensor) -> Tensor:
        """In place."""
        return scores.index_put_(self.known.answers(queries), scores.new_tensor(-math.inf))

    def probability(
        self, queries: Queries, missing: Tensor, chosen: Tensor | None = None
    ) -> Tensor:
        """Of all entities, or of `[queries, k]` chosen ones, from `without_known`'s scores."""
        return self.calibration(missing, queries, self.gaps, self.known.count(queries), chosen)

    def trimmed(self) -> Fitted:
        """Without the parts that the scorer has given up."""
        return replace(self, recipe=self.recipe.only(self.parts))

    def with_entities(self, names: list[str]) -> Fitted:
        """With these as further, isolated entities."""
        if not names:
            return self
        return self.rebuilt(self.recipe, self.graph.with_entities(names))

    @torch.no_grad()
    def rebuilt(self, recipe: Recipe, graph: KnowledgeGraph) -> Fitted:
        """The same weights and facts, in a new scorer. The graph may have further entities."""
        scorer = recipe.build(graph, self.scorer.device)
        scorer.rebind(self.scorer, Run(recipe.seed))
        scorer.observe(graph.table)
        return replace(self, recipe=recipe, graph=graph, scorer=scorer).trimmed()

    def true_facts(self, others: list[KnowledgeGraph]) -> FactTable:
        """The facts of the graph, `valid` and `others`, as far as the graph has their names."""
        graphs = others if self.valid is None else [self.valid, *others]
        tables = [self.graph.encode(graph, skip_unknown=True) for graph in graphs]
        return FactTable.cat([self.graph.table, *tables])
