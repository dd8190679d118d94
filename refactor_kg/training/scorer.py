"""What a method gives the training loop and the evaluator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from refactor_kg.errors import InputError
from refactor_kg.facts import Fact
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.training.records import History, Split

if TYPE_CHECKING:
    from refactor_kg.explain import Part, RuleContribution

_MOST_OVERLAP = 0.05


@dataclass(frozen=True)
class Reasons:
    """One query's scores, and the terms that sum to its answer's."""

    scores: Tensor  # [entities], on the CPU
    rules: Sequence[RuleContribution] = ()
    parts: Sequence[Part] = ()
    notes: Sequence[str] = ()
    probabilities: Mapping[Fact, float] = field(default_factory=dict)  # Of inferred facts.

    def __add__(self, other: Reasons) -> Reasons:
        return Reasons(
            self.scores + other.scores,
            [*self.rules, *other.rules],
            [*self.parts, *other.parts],
            [*self.notes, *other.notes],
            {**self.probabilities, **other.probabilities},
        )

    def scaled(self, factor: float) -> Reasons:
        def times(term: Any) -> Any:
            changes = {"contribution": factor * term.contribution}
            if hasattr(term, "groundings"):
                changes["groundings"] = list(map(times, term.groundings))
            if hasattr(term, "weight"):
                changes["weight"] = factor * term.weight
            return replace(term, **changes)

        rules, parts = list(map(times, self.rules)), list(map(times, self.parts))
        return replace(self, scores=factor * self.scores, rules=rules, parts=parts)


class Scorer(nn.Module, ABC):
    """A method's weights for the entities and relations of one graph.

    Its `state_dict` is all that a model file keeps of it. Rows that belong to an entity, a
    relation or a role are in id order, so a graph with more names only appends rows.
    """

    title = "model"  # For the progress bar.
    queries_at_once: int = 2**12  # The most that are worth scoring together.

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.graph, self.num_entities = graph, len(graph.entities)
        self.graph_index = GraphIndex(graph.table, self.num_entities, graph.arity, graph.x)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, queries: Queries) -> Tensor:
        """A new tensor `[queries, entities]`: logits of each query's answer."""

    @abstractmethod
    def trained(
        self, split: Split, seed: int, deadline: float, adapting: bool
    ) -> AbstractContextManager[History]:
        """Train. Within the context it observes `split.train`, so `split.valid` is still unseen
        and can calibrate it; afterwards it has `split.final`.

        When `adapting`, the weights that it starts with are a checkpoint too.
        """

    def observe(self, facts: FactTable) -> None:
        """Reason over these facts from now on, and do the graph-wide work for the weights."""
        self.graph_index = self.graph_index.of(facts)

    def explain(self, query: Queries, hidden: int) -> Reasons:
        """For one query with its answer, as if the observed fact `hidden` (or -1) weren't there."""
        raise InputError(
            "This method keeps all that it knows in a vector per entity, so it can't point to "
            "facts. The methods hybrid, conditional, rules, refactor and hypermln can explain."
        )

    def inherit(self, source: Scorer) -> None:
        """Take the weights of a scorer whose names are the first of this one's."""
        old = source.state_dict()
        for name, tensor in self.state_dict().items():
            if name not in old:
                continue
            if tensor.dim():
                shared = min(len(tensor), len(old[name]))
                tensor[:shared] = old[name][:shared]
            else:
                tensor.copy_(old[name])

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        """Take the weights of a scorer over other entities, whose relations are the first here.

        When `adapting`, training on `facts` comes next.
        """
        self.inherit(source)

    def move_to(self, facts: FactTable, deadline: float) -> None:
        """`observe`, after `transfer_from` and in place of training."""
        self.observe(facts)

    def is_new_to(self, source: Scorer) -> bool:
        """Whether this graph is other evidence than the source's, and not the same facts again."""
        return self._num_facts_shared(source) <= _MOST_OVERLAP * self.graph.num_facts

    def has_all_facts_of(self, source: Scorer) -> bool:
        """If not, what the source knows of particular entities would give the others away."""
        return self._num_facts_shared(source) == source.graph.num_facts

    def extend_from(self, source: Scorer, facts: FactTable) -> None:
        """Become `source`, over the same facts, with further entities that have none."""
        self.inherit(source)
        self.observe(facts)

    def _num_facts_shared(self, source: Scorer) -> int:
        shared = self.graph.encode(source.graph, skip_unknown=True)
        return int(AnswerIndex(self.graph.table).contains(shared).sum())
