"""HyperMLN: embeddings and a Markov logic network, trained by variational EM."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.explain import Part
from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.embeddings.ram import RAM
from refactor_kg.models.ensemble.mixing import fit_mix
from refactor_kg.models.hypermln.expectation import Rounds
from refactor_kg.models.hypermln.ground_rules import GroundRules
from refactor_kg.models.rules.method import Rules
from refactor_kg.models.rules.scorer import RuleScorer
from refactor_kg.training import History, Method, Reasons, Scorer, Split, Trainable
from refactor_kg.training.interrupts import stop_requested

_PRIOR_MIX = (0.6, 0.3, 0.2)  # The embeddings, the rules that only score, the ground rules.
_CLOCK_SHARES = {"rules": 0.2, "embeddings": 0.4, "rounds": 0.15}  # Of `max_minutes`.


@dataclass(frozen=True)
class HyperMLN(Method):
    """Embeddings and ground rules that teach each other (Chen et al. 2022; Qu and Tang 2019).

    Args:
        embeddings: Any method that learns a vector per entity, or its name.
        rules: How to mine. Rules that aren't ground only score candidates.
        rounds: Of EM, after the embeddings' own training.
        learn_weights: Whether to take M-steps. If not, a weight follows from the rule's confidence.
        min_confidence: Of a rule that is ground, and so makes hidden facts.
        missing: The chance that the graph lacks a true fact.
    """

    name: ClassVar[str] = "hypermln"

    embeddings: Any = field(default_factory=RAM)
    rules: Rules = field(default_factory=lambda: Rules(max_length=2))
    rounds: int = 3
    learn_weights: bool = True
    min_confidence: float = 0.1
    missing: float = 0.25

    def __post_init__(self) -> None:
        from refactor_kg.models import method_from  # The registry lists this class too.

        is_from_file = isinstance(self.embeddings, dict) and "method" in self.embeddings
        if not (is_from_file or isinstance(self.embeddings, Method | str)):
            raise InputError(f"embeddings must be a method or its name, not {self.embeddings!r}.")
        object.__setattr__(self, "embeddings", method_from(self.embeddings))
        self._require_part("rules", Rules)
        self._require_flag("learn_weights")
        self._require_count("rounds", at_least=0)
        self._require_number("min_confidence", "missing", below=1)

    def options(self) -> dict[str, Any]:
        inner = {"method": self.embeddings.name, "options": self.embeddings.options()}
        return {**asdict(self), "embeddings": inner}

    def suited_to(self, graph: KnowledgeGraph) -> HyperMLN:
        return replace(self, embeddings=self.embeddings.suited_to(graph))

    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer:
        return VariationalModel(self, graph, seed)


class VariationalModel(Scorer):
    mix: Tensor

    def __init__(self, method: HyperMLN, graph: KnowledgeGraph, seed: int) -> None:
        super().__init__(graph)
        embeddings = method.embeddings.build(graph, seed, torch.device("cpu"))
        if not (isinstance(embeddings, Trainable) and embeddings.memorises):
            raise InputError(
                f"embeddings must learn a vector per entity, as ram does, but "
                f"{method.embeddings.name} doesn't."
            )
        self.method, self.embeddings = method, embeddings
        self.network = GroundRules(graph, method.min_confidence)
        self.rules = RuleScorer(method.rules, graph)
        self.queries_at_once = self.rules.queries_at_once
        self.register_buffer("mix", torch.tensor(_PRIOR_MIX))

    @property
    def parts(self) -> list[Scorer]:
        return [self.embeddings, self.rules, self.network]

    def forward(self, queries: Queries) -> Tensor:
        weights = self.mix.tolist()
        scores = self.embeddings(queries).mul_(weights[0])
        for part, weight in zip(self.parts[1:], weights[1:], strict=True):
            if weight:
                scores.add_(part(queries), alpha=weight)
        return scores

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        for part in self.parts:
            part.observe(facts)

    def explain(self, query: Queries, hidden: int) -> Reasons:
        embeddings, rules, network = self.mix.tolist()
        scores = embeddings * self.embeddings(query.to(self.device))[0].cpu()
        part = Part("embeddings", float(scores[query.answer]))
        notes = ["The embeddings were trained on this fact, though."] if hidden >= 0 else []
        return (
            Reasons(scores, parts=[part], notes=notes)
            + self.network.explain(query.to(self.device), hidden).scaled(network)
            + self.rules.explain(query, hidden).scaled(rules)
        )

    def inherit(self, source: Scorer) -> None:
        assert isinstance(source, VariationalModel)
        self.mix.copy_(source.mix)
        for part, old in zip(self.parts, source.parts, strict=True):
            part.inherit(old)

    @contextmanager
    def trained(
        self, split: Split, seed: int, deadline: float, adapting: bool
    ) -> Iterator[History]:
        seconds, self.rules.claimant = deadline - time.monotonic(), self.network.adopt

        def end_of(stage: str) -> float:
            return time.monotonic() + _CLOCK_SHARES[stage] * seconds

        with ExitStack() as later:
            histories = [
                later.enter_context(part.trained(split, seed, end_of(stage), adapting))
                for stage, part in (("rules", self.rules), ("embeddings", self.embeddings))
            ]
            later.enter_context(self.network.trained(split, seed, deadline, adapting))
            self.graph_index = self.rules.graph_index
            history = histories[-1]
            history.validation_mrr = self.take_rounds(split, seed, end_of("rounds"))
            yield history.cut_short_like(histories)
        if len(split.final) > len(split.train):
            self.observe(split.final)
            Rounds(self.method, self.embeddings, self.network).consult_rules()

    def take_rounds(self, split: Split, seed: int, deadline: float) -> float:
        """Run EM from the trained parts, and mix them. Returns the validation MRR."""
        rounds = Rounds(self.method, self.embeddings, self.network)
        if self.method.rounds and len(self.network.hidden) and not stop_requested():
            with rounds.trained(replace(split, final=split.train), seed, deadline, adapting=True):
                pass
        rounds.consult_rules()
        (weights,), mrr = fit_mix(self.parts, split, torch.tensor(_PRIOR_MIX), seed, sizes=[3])
        self.mix.copy_(weights)
        return mrr
