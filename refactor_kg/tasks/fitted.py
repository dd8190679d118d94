"""A trained scorer together with the graph that it reasons over."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch

from refactor_kg.evaluation.validation import Validation
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.loops import LoopBan
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.type_ban import TypeBan
from refactor_kg.models.base.protocols import parts_of
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.probability.calibration import Calibration
from refactor_kg.probability.gaps import Gaps
from refactor_kg.probability.probabilities import Probabilities
from refactor_kg.probability.thresholds import Thresholds
from refactor_kg.probability.verdicts import Verdicts
from refactor_kg.tasks.path_records import PathRecords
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
    verdicts: Verdicts | None = None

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

    @cached_property
    def probabilities(self) -> Probabilities:
        is_pretrained = self.recipe.method.is_pretrained
        return Probabilities(self.scorer, self.gaps, self.calibration, is_pretrained, self.verdicts)

    @cached_property
    def path_records(self) -> PathRecords:
        return PathRecords(self.graph, self.scorer.graph_index)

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
