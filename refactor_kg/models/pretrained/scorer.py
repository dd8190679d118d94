"""The pretrained network on one graph: counting it, answering, and adapting to it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.evaluation.split import Split
from refactor_kg.explain import Part
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.changes import Changes
from refactor_kg.graph.overlap import extends
from refactor_kg.models.base.features import match_features
from refactor_kg.models.base.protocols import RuleTable
from refactor_kg.models.pretrained.answer_profiles import answer_profiles
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.counted_rules import MinedRules, RuleEdits
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.episode import Episode
from refactor_kg.models.pretrained.feature_match import FeatureMatch
from refactor_kg.models.pretrained.folds import folds
from refactor_kg.models.pretrained.method import Pretrained
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.models.pretrained.profile_cache import ProfileCache
from refactor_kg.models.pretrained.reasons import network_reasons, weighed
from refactor_kg.models.pretrained.recounting import recounted
from refactor_kg.models.pretrained.screening import sample_scores
from refactor_kg.models.pretrained.weights import load_network
from refactor_kg.probability.screening import ScoreSample
from refactor_kg.rules.formulas import RuleWriter, as_rule, patterns
from refactor_kg.training import History, Plan, ResumableBatches, Run, Scorer, Trainable, Training

_OWN_RATE, _OWN_DECAY = 5, 1.0  # Of the weights that start at zero: a faster rate, and a pull back.
_CHECKS, _PATIENCE = 4, 2
_TARGET_CHECKS, _TARGET_RATE = 2, 3
_MINED = "mined."


class PretrainedScorer(Trainable):
    title = "network"
    queries_at_once = 128  # Their states then stay in cache.
    joined: Tensor  # As in `Counts`. Only validation facts can tell it, so it is a weight here.

    def __init__(self, method: Pretrained, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.method, self.config = method, NetworkConfig.from_dict(method.config)
        self.network, self.features = PretrainedNetwork(self.config), None
        if method.role_vectors:
            self.network.add_role_vectors(graph.arity)
            if graph.x is not None:
                self.features = FeatureMatch(graph, self.config.channels)
        self.register_buffer("joined", torch.zeros(()))
        self.writer = RuleWriter(graph, list(map(as_rule, method.rules.added)))
        added = tuple(patterns(rule, graph) for rule in self.writer.added)
        self._edits = RuleEdits(added, self._unwanted)
        self._counts: Counts | None = None
        self._profiles = ProfileCache()
        self._mined: MinedRules | None = None  # Those of the whole graph, if they are at hand.
        self._folds: tuple[FactTable, list[Episode]] | None = None

    @property
    def counts(self) -> Counts:
        """Of the observed facts."""
        if self._counts is None or self._counts.graph_index.facts.member is not self._member:
            self._counts, self._profiles = None, ProfileCache()  # Frees the old ones first.
            mined = self._mined if self._member is self.graph.table.member else None
            target = tuple(map(self.graph.relations.index, self.method.target))
            counts = Counts.of(self.graph_index, self.config.counting, mined=mined, target=target)
            self._counts = counts.edited(self._edits)
        return replace(self._counts, joined=float(self.joined))

    def forward(self, queries: Queries) -> Tensor:
        counts = self.counts
        if self.method.sampled and len(queries) and not torch.is_grad_enabled():
            scores = self._profiles.scores(self.network, counts, queries)
        else:
            scores = self.network(counts, queries)
        return scores if self.features is None else scores.add_(self.features(queries))

    def screen(self, queries: Queries) -> ScoreSample:
        return sample_scores(self.network, self.counts, queries)

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        self._profiles = ProfileCache()
        self.counts  # noqa: B018  (Counted now, and not in the first question.)

    def rebind(self, source: Scorer, run: Run) -> None:
        assert isinstance(source, PretrainedScorer)
        if source.features is not None:
            own = None if self.features is None else self.features.projection
            match_features(own, source.features.projection)
        super().rebind(source, run)
        if extends(self.graph, source.graph):
            self._mined = source.counts.mined.findings

    def follow(self, source: Scorer, changes: Changes, run: Run) -> None:
        assert isinstance(source, PretrainedScorer)
        self.rebind(source, run)
        old_id = self.graph.entities.ids(source.graph.entities)
        if not old_id.equal(torch.arange(len(old_id))):  # Rules name their constants by id.
            return
        self._mined = recounted(source.counts, self.graph_index, changes)

    def entity_vectors(self) -> Tensor:
        return answer_profiles(self.graph_index)

    def fit(self, split: Split, run: Run) -> Training:
        if not run.adapting:
            self.network.load_state_dict(load_network(self.method.weights).state_dict(), False)
        self.observe(split.train)
        if len(split.valid) and len(split.final) == len(split.train):  # The user chose them.
            self.joined.fill_(self.counts.expecting(split.valid).joined)
        if not self.method.steps:
            return Training(self._untrained_history(split, run), lambda: self.observe(split.final))
        training = super().fit(split, replace(run, adapting=True))
        self._folds = None
        return training

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.steps or 0
        if self.method.target:  # Its few withheld facts can show a clear loss, but seldom a gain.
            return Plan(steps, _TARGET_CHECKS, peak=_TARGET_RATE, warm_up=0.1, cool_down=0.7)
        return Plan(steps, _CHECKS, patience=_PATIENCE, warm_up=0.1, cool_down=0.7, must_gain=True)

    def optimizer(self) -> torch.optim.Optimizer:
        weights, rate = dict(self.named_parameters()), self.method.learning_rate
        own = [name for name in weights if ".role_vectors." in name or name.startswith("features.")]
        groups = [
            {"params": [weights.pop(n) for n in own], "lr": _OWN_RATE * rate},
            {"params": list(weights.values()), "lr": rate, "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, weight_decay=_OWN_DECAY, fused=True)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        episodes = self._episodes(facts, batches)
        for episode in batches.passes(lambda: episodes):
            queries = episode.draw(self.method.batch_size, batches.generator)
            share, generator = batches.own_share(len(queries)), batches.own_generator()
            own, sampling = queries[share.rows], generator if self.method.sampled else None
            loss = episode.loss(self.network, own, sampling, self.features)
            yield share.of_mean(loss)

    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        query = query.to(self.device)
        reasons = network_reasons(self.network, self.counts, self.writer, query, hidden, via)
        if self.features is None:
            return reasons
        scores = self.features(query)[0].cpu()
        return reasons + Reasons(
            scores, parts=[Part("features", float(scores[query.answer.cpu()]))]
        )

    def rule_tables(self) -> list[RuleTable]:
        rules = self.counts.rules
        return [RuleTable(weighed(self.network, rules, np.arange(len(rules.rows))), self.writer)]

    def revise(self, source: Scorer, run: Run) -> None:
        """Nothing is left to train: an added rule is counted, and its record gives its weight."""

    def stored_tensors(self) -> dict[str, Tensor]:
        """With the mined rules, so that a later release's way of mining changes no saved model."""
        mined = self.counts.mined.findings.to_tensors(self.writer.codec)
        return self.state_dict() | {_MINED + name: tensor for name, tensor in mined.items()}

    def load_stored_tensors(self, tensors: dict[str, Tensor]) -> None:
        weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(_MINED)}
        mined = {name.removeprefix(_MINED): tensors[name] for name in tensors.keys() - weights}
        self.load_state_dict(weights)
        self._mined = MinedRules.from_tensors(mined, self.writer.codec)

    @property
    def _member(self) -> Tensor:
        return self.graph_index.facts.member

    def _unwanted(self, rows: Ids) -> Ids:
        """The mined rules that the user has removed, or has added as their own."""
        rules = *map(as_rule, self.method.rules.removed), *self.writer.added
        return np.concatenate([rows[:0, 0], *(self.writer.matches(rows, rule) for rule in rules)])

    def _episodes(self, facts: FactTable, batches: ResumableBatches) -> list[Episode]:
        """Kept, since a forecast asks for them too. The seed decides them, also when resuming."""
        if self._folds is None or self._folds[0] is not facts:
            generator = torch.Generator().manual_seed(batches.generator.initial_seed())
            wanted = self.plan(facts).steps * self.method.batch_size
            self._folds = facts, list(folds(self.counts, batches.asked, wanted, generator))
        return self._folds[1]

    def _untrained_history(self, split: Split, run: Run) -> History:
        if not len(split.valid):
            return History()
        ranks = rank_answers(self, *split.validation(run.generator()), run.shard)
        return History(validation_mrr=float(ranks.reciprocal().mean()))
