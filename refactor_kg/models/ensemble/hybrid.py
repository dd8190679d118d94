"""The default model: the conditional network, mined rules and embeddings."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast

import torch
from torch import Tensor

from refactor_kg.explain import Part
from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import NO_ENTITY, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.conditional.method import Conditional
from refactor_kg.models.embeddings.factorization import ComplEx
from refactor_kg.models.embeddings.ram import MAX_ARITY, RAM
from refactor_kg.models.ensemble.mixing import fit_mix
from refactor_kg.models.rules.method import Rules
from refactor_kg.training import History, Method, Reasons, Scorer, Split, Trainable
from refactor_kg.training.forecast import training_seconds
from refactor_kg.training.progress import announce, duration

_MOST_EMBEDDED_ENTITIES = 100_000  # A kilobyte each, and several copies while training.
_PRIOR_MIX = (0.7, 0.25, 0.25)  # The network, the rules, the embeddings.
_FACTS_WORTH_A_FORECAST = 10_000
_RULES_COST = 1.3  # The network's time with the rules', which can't be tried before mining.
_CLOCK_SHARES = {"rules": 0.2, "embeddings": 0.25}  # Of `max_minutes`; the network has the rest,
_CLOSING_SHARE = 0.2  # but for this, in which to mix, calibrate and put withheld facts back.


@dataclass(frozen=True)
class Hybrid(Method):
    """A weighted sum of its parts' scores, with weights fitted on withheld facts.

    Args:
        embeddings: Used on graphs of up to 100,000 entities, and only for the entities that they
            were trained on. None leaves out all embeddings.
        ram: Takes their place if some facts aren't triples, with up to 16 entities to a fact.
    """

    name: ClassVar[str] = "hybrid"
    transfers: ClassVar[bool] = True

    network: Conditional = field(default_factory=Conditional)
    rules: Rules = field(default_factory=Rules)
    embeddings: ComplEx | None = field(default_factory=lambda: ComplEx(channels=256, n3=None))
    ram: RAM | None = field(default_factory=RAM)

    def __post_init__(self) -> None:
        self._require_part("network", Conditional)
        self._require_part("rules", Rules)
        if self.embeddings is not None:
            self._require_part("embeddings", ComplEx)
        if self.ram is not None:
            self._require_part("ram", RAM)

    def suited_to(self, graph: KnowledgeGraph) -> Hybrid:
        return replace(self, network=self.network.suited_to(graph))

    def embeddings_for(self, graph: KnowledgeGraph) -> Method | None:
        if self.embeddings is None or graph.num_nodes > _MOST_EMBEDDED_ENTITIES:
            return None
        if (graph.arity == 2).all():
            return self.embeddings
        return self.ram if (graph.arity <= MAX_ARITY).all() else None

    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer:
        return Mixture(self, graph, seed)


class Mixture(Scorer):
    mix: Tensor  # [2, parts]: for a query about entities without embeddings, and with them
    embedded: Tensor  # [entities]

    def __init__(self, method: Hybrid, graph: KnowledgeGraph, seed: int) -> None:
        super().__init__(graph)
        cpu = torch.device("cpu")
        self.network = method.network.build(graph, seed, cpu)
        self.rules = method.rules.build(graph, seed + 1, cpu)
        embeddings = method.embeddings_for(graph)
        self.embeddings = embeddings.build(graph, seed + 2, cpu) if embeddings else None
        for part in self.parts:
            part.graph_index = self.graph_index
        self.queries_at_once = self.network.queries_at_once
        self.register_buffer("mix", torch.tensor([[*_PRIOR_MIX[:2], 0], _PRIOR_MIX]))
        self.register_buffer("embedded", torch.zeros(self.num_entities, dtype=torch.bool))

    @property
    def parts(self) -> list[Scorer]:
        return [part for part in (self.network, self.rules, self.embeddings) if part is not None]

    @property
    def rule_weight(self) -> float:
        """For a query about a typical entity."""
        return float(self.mix[int(2 * self.embedded.sum() > self.num_entities), 1])

    def forward(self, queries: Queries) -> Tensor:
        weights = self._weights(queries)
        scores = self.network(queries).mul_(weights[:, :1])
        if weights[:, 1].any():
            scores.addcmul_(self.rules(queries), weights[:, 1:2])
        if weights[:, 2].any():
            scores += self._embedding_term(queries, weights[:, 2:], scores)
        return scores

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        for part in self.parts:
            part.graph_index = self.graph_index  # One set of indexes serves them all.
            part.observe(facts)

    def explain(self, query: Queries, hidden: int) -> Reasons:
        network, rules, embeddings = self._weights(query.to(self.device))[0].tolist()
        notes = []
        if embeddings and hidden >= 0:
            network, rules, embeddings = self.mix[0].tolist()
            notes = ["The embeddings have memorised this fact, so they are left out with it."]
        reasons = Reasons(torch.zeros(self.num_entities), notes=notes)
        for part, weight in ((self.network, network), (self.rules, rules)):
            if weight:
                reasons += part.explain(query, hidden).scaled(weight)
        if embeddings:
            others = reasons.scores[None].to(self.device)
            scores = self._embedding_term(query.to(self.device), embeddings, others)[0].cpu()
            reasons += Reasons(scores, parts=[Part("embeddings", float(scores[query.answer]))])
        return reasons

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        assert isinstance(source, Mixture)
        self.mix.copy_(source.mix)
        self.network.transfer_from(source.network, facts, adapting)
        self.rules.transfer_from(source.rules, facts, adapting)
        if adapting or self.embeddings is None or source.embeddings is None:
            return
        if type(self.embeddings) is not type(source.embeddings):
            return
        old_id = source.graph.entities.ids(self.graph.entities).to(self.device)
        embedded = source.embedded[old_id] & (old_id >= 0)
        is_enough = 2 * embedded.sum() >= self.num_entities  # A few would hold back the others.
        if is_enough and self.has_all_facts_of(source) and not self.is_new_to(source):
            self.embeddings.transfer_from(source.embeddings, facts, adapting)
            self.embedded = embedded

    def extend_from(self, source: Scorer, facts: FactTable) -> None:
        self.transfer_from(source, facts, adapting=False)
        self.observe(facts)

    @contextmanager
    def trained(
        self, split: Split, seed: int, deadline: float, adapting: bool
    ) -> Iterator[History]:
        seconds, histories = deadline - time.monotonic(), []
        self.graph_index = self.graph_index.of(split.train)
        for part in self.parts:
            part.graph_index = self.graph_index
        if len(split.train) >= _FACTS_WORTH_A_FORECAST:
            self._announce_time(split, deadline)
        with ExitStack() as later:
            for part in (*self.parts[1:], self.network):  # Ctrl-C then costs only the last one.
                end = deadline - _CLOSING_SHARE * seconds if deadline < math.inf else deadline
                if part.title in _CLOCK_SHARES:
                    end = time.monotonic() + _CLOCK_SHARES[part.title] * seconds
                inherits = adapting and part is not self.embeddings
                history = later.enter_context(part.trained(split, seed, end, inherits))
                histories.append(history)
            self.graph_index = self.network.graph_index
            self.embedded.fill_(self.embeddings is not None)
            if len(split.train) >= _FACTS_WORTH_A_FORECAST:
                announce("Mixing the parts, and calibrating.")
            history.validation_mrr = self._fit_mix(split, seed)
            yield history.cut_short_like(histories)
        self.graph_index = self.network.graph_index

    def _announce_time(self, split: Split, deadline: float) -> None:
        start = time.monotonic()
        seconds = _RULES_COST * training_seconds(cast(Trainable, self.network), split)
        if self.embeddings is not None:
            seconds += training_seconds(cast(Trainable, self.embeddings), split)
        text = f"Training takes about {duration(seconds)}"
        if start + seconds > deadline:
            text += f" in full, and will be shortened to {duration(deadline - start)}"
        announce(text + ".")

    def _embedding_term(self, queries: Queries, weight: Tensor | float, others: Tensor) -> Tensor:
        """Candidates without an embedding keep the share that the `others`' scores give them."""
        assert self.embeddings is not None
        term = self.embeddings(queries).mul_(weight)
        if self.embedded.all():
            return term
        rivals = others.masked_fill(~self.embedded, -math.inf)
        rivals[self.graph_index.known.answers(queries)] = -math.inf
        usual = (rivals + term).logsumexp(1, keepdim=True) - rivals.logsumexp(1, keepdim=True)
        return term.where(self.embedded, usual.nan_to_num())

    def _fit_mix(self, split: Split, seed: int) -> float:
        """Returns the validation MRR. The parts must be observing `split.train`."""
        prior = torch.tensor(_PRIOR_MIX)
        weights, mrr = fit_mix(self.parts, split, prior, seed, sizes=sorted({2, len(self.parts)}))
        self.mix.copy_(torch.stack([weights[0], weights[-1]]))
        return mrr

    def _weights(self, queries: Queries) -> Tensor:
        given = queries.given
        return self.mix[(self.embedded[given] | (given == NO_ENTITY)).all(1).long()]
