"""A weighted sum of named scorers, each trained on its own."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from refactor_kg.evaluation.ranking import is_clearly_worse
from refactor_kg.evaluation.split import Split
from refactor_kg.explain import Part
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.changes import Changes
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.graph.overlap import Overlap, extends
from refactor_kg.models.base.protocols import Explains, HasRules, RuleTable, follow
from refactor_kg.models.ensemble.blend import Blend
from refactor_kg.models.ensemble.mixing import fit_mix
from refactor_kg.training import Run, Scorer, Training
from refactor_kg.training.forecast import announce_forecast
from refactor_kg.training.progress import announce

FACTS_WORTH_A_FORECAST = 10_000
_SMALL_GROWTH = 0.05  # Of the facts. Training afresh would withhold about as many.
_WITH, _WITHOUT = "weight", "weight_without_optional"


class Ensemble(Scorer):
    mix: Tensor  # [2, parts]: without the optional part, and with it
    embedded: Tensor  # [entities]: those that the optional part knows,
    embedded_relations: Tensor  # and [relations]
    has_traces: Tensor  # Whether the optional part was trained on facts that have been removed.

    def __init__(self, graph: KnowledgeGraph, parts: dict[str, Scorer], blend: Blend) -> None:
        super().__init__(graph)
        self.blend, self.parts = blend, nn.ModuleDict(parts)
        self.queries_at_once = min(part.queries_at_once for part in parts.values())
        self._share(self.graph_index)
        without = [blend.prior[name] * (name != blend.optional) for name in parts]
        self.register_buffer("mix", torch.tensor([without, [blend.prior[name] for name in parts]]))
        self.register_buffer("embedded", torch.zeros(self.num_entities, dtype=torch.bool))
        self.register_buffer("embedded_relations", torch.ones_like(graph.arity, dtype=torch.bool))
        self.register_buffer("has_traces", torch.tensor(False))

    def named_parts(self) -> dict[str, Scorer]:
        return cast(dict[str, Scorer], dict(self.parts.items()))

    @property
    def weights(self) -> dict[str, float]:
        """For a query about a typical entity."""
        row = self.mix[int(2 * self.embedded.sum() > self.num_entities)]
        return dict(zip(self.parts, row.tolist(), strict=True))

    def forward(self, queries: Queries) -> Tensor:
        weights = self._weights_for(queries).split(1, dim=1)
        (_, first), *others = self.parts.items()
        scores = first(queries).mul_(weights[0])
        for (name, part), weight in zip(others, weights[1:], strict=True):
            if not weight.any():
                continue
            if name == self.blend.optional:
                scores += self._optional_term(part(queries).mul_(weight), queries, scores)
            else:
                scores.addcmul_(part(queries), weight)
        return scores

    def observe(self, facts: FactTable) -> None:
        self._share(self.graph_index.of(facts))
        for part in self.named_parts().values():
            part.observe(facts)

    def fit(self, split: Split, run: Run) -> Training:
        seconds, parts = run.clock.seconds_left, self.named_parts()
        if self.keeps_memory:  # Withheld facts that it has memorised can't select or weigh it.
            del parts[str(self.blend.optional)]
        self._share(self.graph_index.of(split.train))
        is_large = len(split.train) >= FACTS_WORTH_A_FORECAST
        if forecast := is_large and self.blend.forecast_seconds(parts, split, run):
            announce_forecast(forecast, run.clock)
        trainings = {}
        for name in dict.fromkeys([*self.blend.clock_shares, *parts]):
            if name in parts:
                trainings[name] = parts[name].fit(split, self.blend.run_of(name, run, seconds))
        if not self.keeps_memory:
            self.embedded.fill_(self.blend.optional in parts)
        if forecast:
            announce("Mixing the parts, and calibrating.")
        history = trainings[next(iter(parts))].history
        history.cut_short_like(training.history for training in trainings.values())
        if len(parts) > 1 and not self.keeps_memory:
            history.validation_mrr = self.fit_mix(split, run)
            trainings = {name: trainings[name] for name in trainings if name in self.parts}

        def put_back() -> None:
            for training in trainings.values():
                training.put_back()
            self._share(next(iter(parts.values())).graph_index)

        return Training(history, put_back)

    def fit_mix(self, split: Split, run: Run) -> float:
        """Returns the validation MRR. The parts must be observing `split.train`."""
        parts = self.named_parts()
        prior = torch.tensor([self.blend.prior[name] for name in parts])
        sizes = sorted({len(parts.keys() - {self.blend.optional}), len(parts)})
        mixes = fit_mix(list(parts.values()), split, prior, run.seed, sizes)
        without, whole = mixes[0], mixes[-1]
        self.mix.copy_(torch.stack([without.weights, whole.weights]))
        gains = is_clearly_worse(without.log_likelihood, whole.log_likelihood, errors=1)
        if self.blend.must_gain and len(sizes) > 1 and not gains:
            self._drop_optional()
            return without.mrr
        return whole.mrr

    def follow(self, source: Scorer, changes: Changes, run: Run) -> None:
        assert isinstance(source, Ensemble)
        self._take_mix(source)
        for name, part in self.named_parts().items():
            follow(part, source.named_parts()[name], changes, run)
        if self.blend.optional not in self.named_parts():
            self.mix[1] = self.mix[0]
            return
        self._take_embedded(source)
        self.embedded[changes.removed.member] &= self._has_facts()[changes.removed.member]
        self.has_traces |= len(changes.removed) > 0

    def rebind(self, source: Scorer, run: Run) -> None:
        assert isinstance(source, Ensemble)
        if run.adapting and self._has_grown_from(source):
            self.follow(source, Changes.of(source.graph, self.graph), run)
            self.keeps_memory = True
            return
        self._take_mix(source)
        for name, part in self.named_parts().items():
            old = source.named_parts().get(name)
            if old is not None and name != self.blend.optional:
                part.rebind(old, run)
            elif old is not None and type(old) is type(part) and not run.adapting:
                self._rebind_optional(part, old, source, run)

    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        reasons = Reasons(torch.zeros(self.num_entities))
        weights = self._weights_for(query.to(self.device))[0]
        if hidden >= 0 and self.blend.optional in self.named_parts() and weights[-1]:
            weights = self.mix[0]
            name = self.blend.optional
            note = f"The {name} have memorised this fact, so they are left out with it."
            reasons = Reasons(reasons.scores, notes=[note])
        for (name, part), weight in zip(self.named_parts().items(), weights.tolist(), strict=True):
            if not weight:
                continue
            if isinstance(part, Explains) and not part.memorises:
                reasons += part.explain(query, hidden, via).scaled(weight)
            else:
                reasons += self._as_one_term(name, weight, query, reasons.scores, hidden)
        return reasons

    def rule_tables(self) -> list[RuleTable]:
        return [
            table._replace(factor=table.factor * self.weights[name])
            for name, part in self.parts.items()
            if isinstance(part, HasRules)
            for table in part.rule_tables()
        ]

    def stored_tensors(self) -> dict[str, Tensor]:
        """Its own, with the weights by name. The parts are stored as such."""
        flags = "embedded", "embedded_relations", "has_traces"
        return {name: self.get_buffer(name) for name in flags} | {
            f"{kind}.{name}": self.mix[row, place]
            for row, kind in enumerate((_WITHOUT, _WITH))
            for place, name in enumerate(self.parts)
        }

    def load_stored_tensors(self, tensors: dict[str, Tensor]) -> None:
        tensors = {"has_traces": self.has_traces} | tensors  # A file of format 1 has none.
        for name, tensor in self.stored_tensors().items():
            tensor.copy_(tensors[name])

    def _share(self, graph_index: GraphIndex) -> None:
        """One set of indexes serves all parts."""
        for scorer in (self, *self.named_parts().values()):
            scorer.graph_index = graph_index

    def _rebind_optional(self, part: Scorer, old: Scorer, source: Ensemble, run: Run) -> None:
        self._take_embedded(source)
        overlap = Overlap.of(old.graph, self.graph)
        is_enough = 2 * self.embedded.sum() >= self.num_entities  # A few would hold back the rest.
        is_safe = overlap.keeps_all and not source.has_traces
        if extends(self.graph, old.graph) or (is_enough and is_safe and not overlap.is_slight):
            part.rebind(old, run)
        else:
            self._drop_optional()

    def _has_grown_from(self, source: Ensemble) -> bool:
        """By too few facts to be worth training the optional part again, and by no relation."""
        if self.blend.optional not in (names := set(source.parts)) or names != set(self.parts):
            return False
        if (self.graph.entities.ids(source.graph.entities) < 0).any():
            return False
        overlap = Overlap.of(source.graph, self.graph)
        is_small = 0 < overlap.new - overlap.old <= _SMALL_GROWTH * overlap.new
        knows_all = len(source.graph.arity) == len(self.graph.arity)
        knows_all &= bool(source.embedded_relations.all())
        knows_all &= int(source.embedded.sum()) >= (1 - _SMALL_GROWTH) * self.num_entities
        return is_small and knows_all and overlap.keeps_all and not source.has_traces

    def _take_mix(self, source: Ensemble) -> None:
        shared = [place for place, name in enumerate(self.parts) if name in source.parts]
        self.mix[:, shared] = source.mix[:, shared]

    def _take_embedded(self, source: Ensemble) -> None:
        self.embedded = self._entity_rows(source, source.embedded)
        num_new = len(self.graph.arity) - len(source.graph.arity)
        self.embedded_relations = pad(source.embedded_relations, (0, num_new))
        self.has_traces = source.has_traces.clone()

    def _has_facts(self) -> Tensor:
        return self.graph.table.member.bincount(minlength=self.num_entities).to(self.device) > 0

    def _drop_optional(self) -> None:
        del self.parts[str(self.blend.optional)]
        self.mix = self.mix[:1, :-1].repeat(2, 1)
        self.embedded.fill_(False)
        self.has_traces.fill_(False)

    def _as_one_term(
        self, name: str, weight: float, query: Queries, others: Tensor, hidden: int
    ) -> Reasons:
        """For a part that can't point to facts."""
        query = query.to(self.device)
        scores = self.parts[name](query).mul_(weight)
        if name == self.blend.optional:
            scores = self._optional_term(scores, query, others[None].to(scores))
        notes = [f"The {name} were trained on this fact, though."] if hidden >= 0 else []
        term = Part(name, float(scores[0, query.answer]))
        return Reasons(scores[0].cpu(), parts=[term], notes=notes)

    def _optional_term(self, term: Tensor, queries: Queries, others: Tensor) -> Tensor:
        """Candidates without an embedding keep the share that the `others`' scores give them."""
        if self.embedded.all():
            return term
        rest = others.masked_fill(~self.embedded, -math.inf)
        rest[self.graph_index.known.answers(queries)] = -math.inf
        usual = (rest + term).logsumexp(1, keepdim=True) - rest.logsumexp(1, keepdim=True)
        return term.where(self.embedded, usual.nan_to_num())

    def _weights_for(self, queries: Queries) -> Tensor:
        given = queries.given
        is_known = (self.embedded[given] | (given == NO_ENTITY)).all(1)
        return self.mix[(is_known & self.embedded_relations[queries.relation]).long()]
