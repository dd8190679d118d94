"""Mining, counting and weighing rules, and scoring with them."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from refactor_kg.evaluation.split import Split
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.facts.fact_table import Queries, expand_ranges
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.overlap import Overlap
from refactor_kg.models.rules.method import Rules
from refactor_kg.models.rules.reasons import FiredRules, rule_reasons
from refactor_kg.models.rules.rule_holder import RuleHolder
from refactor_kg.rules.conclusions import Conclusions
from refactor_kg.rules.engine import Engine, RuleGraph, stratified_sample
from refactor_kg.rules.formulas import as_rule, patterns
from refactor_kg.rules.mappings import per_fact
from refactor_kg.rules.table import CONSTANT, ROLE, USER, Firings, rule_rows
from refactor_kg.rules.terms import damped
from refactor_kg.rules.weights import RuleWeights
from refactor_kg.training import History, Plan, ResumableBatches, Run, Scorer, Trainable, Training
from refactor_kg.training.negative_sampling import Negatives, Proposals, filtered_loss

_BATCH_SIZES = 16, 128
MIN_STEPS = 40
_MOST_TRAINING_SCORES = 5 * 10**8
_PROPOSED_NEGATIVES, _USUAL_NEGATIVES = 32, 4000  # On a large graph: per query, and in all.
_NEGLIGIBLE_SHARE = 0.01  # So few withheld facts aren't worth learning everything again.


class RuleScorer(RuleHolder, Trainable):
    title = "rules"
    queries_at_once = 256

    def __init__(self, method: Rules, graph: KnowledgeGraph) -> None:
        super().__init__(graph, list(map(as_rule, method.added)))
        self.method = method
        self._added = [patterns(rule, graph) for rule in self.writer.added]
        self._engine: Engine | None = None
        self._examples = torch.zeros(0, dtype=torch.long)  # The slots that the record counts.
        self._features: Tensor | None = None  # Only while training.
        # Shows the counted rules to another part of the model, which returns those that it takes.
        self.hand_over: Callable[[RuleWeights, FactTable], Ids] | None = None

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            graph = self._rule_graph(learning=self._features is not None)
            self._engine = Engine(self.weights.rows, graph, self.method.walk_budget, self._added)
        return self._engine

    def forward(self, queries: Queries) -> Tensor:
        queries = queries.to("cpu")
        sets = self.engine.conclude(queries, torch.full((len(queries),), -1))
        return self._add_terms(self._role_scores(queries), sets).to(self.device)

    def observe(self, facts: FactTable) -> None:
        if self._engine is not None and facts.member is not self._engine.graph.facts.member:
            self._engine = None
        super().observe(facts)
        if self._features is not None:
            self.weights.settle(self._features)

    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        without, scores = torch.tensor([hidden]), self._role_scores(query)
        scores[0, query.answer] = 0
        roles = Conclusions.of(self.engine.fire_roles(query, without))
        sets = Conclusions.cat([self.engine.conclude(query, without), roles])
        firings = sets.firings()
        fired = self._fired(firings.where(firings.entity == int(query.answer)))
        rules = rule_reasons(self.engine.graph, self.writer, fired, query, hidden, via)
        return Reasons(self._add_terms(scores, sets)[0], rules)

    def rebind(self, source: Scorer, run: Run) -> None:
        self._take_rules_of(source)
        self.weights.start_here()
        overlap = Overlap.of(source.graph, self.graph)
        if not overlap.keeps_all:  # A rule with constants tells of particular facts.
            self.weights.keep(np.flatnonzero(self.weights.rows[:, 0] != CONSTANT))
        if run.adapting and not overlap.is_slight:  # Its record would count the same facts twice.
            self.weights.keep(np.zeros(0, int))

    def fit(self, split: Split, run: Run) -> Training:
        """Rules are cheap, so withheld facts are put back by learning them all again."""
        again = len(split.final) > (1 + _NEGLIGIBLE_SHARE) * len(split.train)
        start, seconds = copy.deepcopy(self.weights), run.clock.seconds_left / (1 + again)
        history = self._learn(replace(split, final=split.train), run.within(seconds))
        is_worthwhile = again and history.stopped_by != "max_minutes"

        def put_back() -> None:
            if is_worthwhile and not run.is_interrupted():
                self.weights = start
                self._learn(Split.of_all(split.final), run.within(seconds))
            self.observe(split.final)

        return Training(history, put_back)

    def revise(self, source: Scorer, run: Run) -> None:
        """Repeat the source's training, with this method's added and removed rules."""
        self._take_rules_of(source)
        self.weights.start_again()
        self._learn(Split.of_all(self.graph_index.facts), run, pooled=False)

    def plan(self, facts: FactTable) -> Plan:
        per_pass = math.ceil(len(self._examples) / self._batch_size)
        negatives = _USUAL_NEGATIVES if self.method.sampled else self.num_entities
        affordable = _MOST_TRAINING_SCORES // (self._batch_size * negatives)
        steps = max(MIN_STEPS, min(self.method.epochs * per_pass, affordable))
        return Plan(steps, checks=1, cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        decay = self._batch_size / max(1, len(self._examples))  # A unit normal prior, once a pass.
        own = {"params": [self.weights.own], "lr": 0.15, "weight_decay": decay}
        shared = {"params": [self.weights.shared], "lr": 0.15}
        return torch.optim.Adagrad([own, shared], initial_accumulator_value=1.0)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        for slots in batches.passes(lambda: self._examples.split(self._batch_size)):
            share = batches.own_share(len(slots))
            queries, hidden = self._posed(slots[share.rows])
            yield share.of_sum(len(queries) * self._loss(queries, hidden, batches))

    def _loss(self, queries: Queries, hidden: Tensor, batches: ResumableBatches) -> Tensor:
        engine, graph_index, rows = self.engine, self.graph_index, torch.arange(len(queries))
        sets, held = engine.conclude(queries, hidden), engine.fire_roles(queries, hidden)
        # A rule that proposes the answer has this very fact in its record.
        weight = self._weights_in_training(sets.use >> 1, sets.has(queries.answer.numpy()))
        role_weight = self._weights_in_training(engine.roles.rule, left_out=False)
        terms = self._weights_in_training(held.use >> 1, left_out=True)
        terms = terms * damped(torch.from_numpy(held.groundings))
        answers = terms.new_zeros(len(queries)).index_add(0, torch.from_numpy(held.query), terms)
        asked = engine.graph.asked_roles(queries)
        if not self.method.sampled:
            scores = engine.roles.scores(asked, role_weight)
            scores[rows, queries.answer] = answers
            return filtered_loss(sets.add_to(scores, weight), queries, graph_index.known)
        fired, generator = _proposals(sets, weight.detach()), batches.own_generator()
        negatives = Negatives.of(queries, graph_index, fired, _PROPOSED_NEGATIVES, generator)
        scores = engine.roles.scores(asked, role_weight, negatives.entity)
        scores[rows, negatives.columns(queries.answer)] = answers
        sets = sets.renumbered(negatives.columns(fired.entity).numpy())
        return negatives.loss(sets.add_to(scores, weight), queries, graph_index.known)

    def _weights_in_training(self, rules: Array, left_out: Array | bool) -> Tensor:
        """Where `left_out`, a rule's record is without one of its hits."""
        assert self._features is not None
        rule = rules.astype(np.int64)
        row = torch.from_numpy(rule + len(self.weights.rules) * left_out).to(self.device)
        features = self._features.flatten(0, 1).index_select(0, row)
        return self.weights(features, torch.from_numpy(rule).to(self.device)).cpu()

    def _add_terms(self, scores: Tensor, sets: Conclusions) -> Tensor:
        weight = self.weights.weight.cpu().index_select(0, torch.from_numpy(sets.use >> 1))
        return sets.add_to(scores, weight)

    @property
    def _batch_size(self) -> int:
        return min(max(len(self._examples) // 100, _BATCH_SIZES[0]), _BATCH_SIZES[1])

    def _fired(self, firings: Firings) -> FiredRules:
        """From one candidate's firings."""
        rules, of_firing = np.unique(firings.use >> 1, return_inverse=True)
        weights, feature = self.weights, damped(torch.from_numpy(firings.groundings))
        columns = weights.weight, *weights.best_record
        weight, hits, cases = (column.cpu().numpy()[rules] for column in columns)
        contribution = weight * np.bincount(of_firing, feature, len(rules))
        return FiredRules(weights.rows[rules], weight, contribution, hits, cases)

    def _rule_graph(self, learning: bool) -> RuleGraph:
        units = self.graph_index.hidden_together if learning else None
        return RuleGraph(
            self.graph_index.facts, self.graph_index.adjacency, self.graph.arity, units
        )

    def _posed(self, slots: Tensor) -> tuple[Queries, Tensor]:
        """The queries, each with the fact to hide from it."""
        return self.graph_index.facts.queries(slots), self.graph_index.slot_fact[slots]

    def _role_scores(self, queries: Queries) -> Tensor:
        asked = self.engine.graph.asked_roles(queries)
        weight = self.weights.weight.cpu()[self.engine.roles.rule]
        return self.engine.roles.scores(asked, weight)

    def _take_rules_of(self, source: Scorer) -> None:
        """Constants are matched by name, and their rules go if the graph lacks them."""
        assert isinstance(source, RuleScorer)
        self.weights, self._engine = copy.deepcopy(source.weights), None
        rules, new_id = self.weights.rules, self.graph.entities.ids(source.graph.entities)
        has_constants = torch.zeros_like(rules, dtype=torch.bool)
        has_constants[:, 2::2] = rules[:, :1] == CONSTANT
        rules[has_constants] = new_id.to(rules.device)[rules[has_constants]]
        self.weights.keep(np.flatnonzero(~(has_constants & (rules < 0)).any(1).cpu()))
        self.weights.sort()

    def _learn(self, split: Split, run: Run, pooled: bool = True) -> History:
        counting = run.share(0.5)
        self.observe(split.train)
        if pooled:  # Rules from another graph have examples that no query here leaves out.
            self.weights.needed.clamp_(max=1)
        self.mine(split.asked, run)
        self.weights.record(*self.count(counting), pooled)
        if self.hand_over is not None:
            taken = self.hand_over(self.weights, split.train)
            self.weights.keep(np.delete(np.arange(len(self.weights.rules)), taken))
            self._engine = None
        self._features = self.weights.features(self.num_entities)
        history = super().fit(split, run.afresh()).history
        self._features = None
        if self.graph_index.hidden_together.has_mirrors:  # An explanation hides only its own fact.
            self._engine = None
        return history

    def mine(self, asked: Tensor | None, run: Run) -> None:
        """Add the rules that predict the observed facts, or those that the mask `asked` marks."""
        method, facts, generator = self.method, self.graph_index.facts, run.generator()
        usable = torch.arange(len(facts)) if asked is None else asked.nonzero().flatten()
        sample = usable[stratified_sample(facts[usable], method.max_examples, generator)]
        hidden, slots = expand_ranges(facts.ptr[sample], facts.arity[sample])
        graph = self._rule_graph(learning=True)
        assert method.max_length is not None
        limits = method.max_length, method.walk_budget, method.min_support, method.max_rules
        self.weights.keep(np.flatnonzero(self.weights.rows[:, 0] != USER))
        posed = facts.queries(slots), sample[hidden]
        mined = run.journal.once("rules: mining", lambda: graph.mine(*posed, *limits, run.shard))
        self.weights.add(*mined)
        if asked is not None:
            self._add_negative_rules(
                graph, ~asked & torch.isin(facts.relation, posed[0].relation), run
            )
        is_wanted = np.ones(len(self.weights.rules), bool)
        for rule in (*map(as_rule, method.removed), *self.writer.added):
            is_wanted[self.writer.matches(self.weights.rows, rule)] = False
        self.weights.keep(np.flatnonzero(is_wanted))
        index = np.arange(len(method.added))
        self.weights.add(rule_rows(USER, index), np.zeros_like(index))
        self._engine = Engine(self.weights.rows, graph, method.walk_budget, self._added)
        self._examples = slots[torch.randperm(len(slots), generator=generator)]

    def _add_negative_rules(self, graph: RuleGraph, is_unasked: Tensor, run: Run) -> None:
        """The rules of one atom that predict only facts unlike the validation facts."""
        usable = is_unasked.nonzero().flatten()
        sample = stratified_sample(graph.facts[usable], self.method.max_examples, run.generator())
        rows = graph.one_atom_rules(usable[sample], self.method.walk_budget)
        self.weights.add(rows, np.zeros(len(rows), np.int64))

    def count(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """Each rule's hits and misses on the examples. Other known answers are neither."""
        hits, misses, is_counted = run.journal.once("rules: counting", lambda: self._tally(run))
        self._examples = self._examples[torch.from_numpy(is_counted > 0)]
        asked = self.graph_index.adjacency.role[self._examples]
        is_role = np.flatnonzero(self.weights.rows[:, 0] == ROLE)
        misses[2 * is_role] += self.engine.roles.num_misses(asked, hits[2 * is_role])
        record = hits.reshape(-1, 2), misses.reshape(-1, 2)
        return per_fact(self.weights.rows, *record, self.graph.arity.numpy())

    def _tally(self, run: Run) -> tuple[np.ndarray, ...]:
        """Hits, misses, and which examples there was time for. Processes take them in turn."""
        engine, is_counted = self.engine, np.zeros(len(self._examples))
        hits, misses = np.zeros((2, 2 * len(self.weights.rules)))
        for batch in torch.arange(len(self._examples))[run.shard.turns].split(_BATCH_SIZES[1]):
            queries, hidden = self._posed(self._examples[batch])
            sets = engine.conclude(queries, hidden)
            is_hit, missed = sets.judged(queries, self.graph_index.known, self.num_entities)
            np.add.at(misses, sets.use, missed.astype(float))
            np.add.at(hits, sets.use[is_hit], 1.0)
            np.add.at(hits, engine.fire_roles(queries, hidden).use, 1.0)
            np.add.at(hits, engine.mirror_uses(queries, hidden), 1.0)
            is_counted[batch.numpy()] = 1
            if run.clock.is_over:
                break
        totals = map(torch.from_numpy, (hits, misses, is_counted))
        return tuple(run.shard.summed(total).numpy() for total in totals)


def _proposals(sets: Conclusions, weight: Tensor) -> Proposals:
    """From a weight per set, without gradients."""
    query, entity = sets.query.astype(np.int64).repeat(sets.size), sets.entity.astype(np.int64)
    terms = damped(torch.from_numpy(sets.groundings))
    terms *= torch.from_numpy(weight.numpy().repeat(sets.size))
    return Proposals(torch.from_numpy(query), torch.from_numpy(entity), terms)
