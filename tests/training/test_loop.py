import itertools
import math
import time

import pytest
import torch

import refactor_kg as rk
from refactor_kg.evaluation.split import Split
from refactor_kg.training import Clock, Plan, Run, Trainable
from refactor_kg.training.interrupts import graceful_interrupts

GRAPH = rk.KnowledgeGraph.from_facts([(f"a{i}", "r", f"b{i}") for i in range(6)])
SPLIT = Split(GRAPH.table[torch.arange(4)], GRAPH.table[torch.arange(4, 6)], GRAPH.table)


class Counter(Trainable):
    """Its one weight counts the steps, and it knows the answers only at the step `peak`."""

    def __init__(self, plan, peak, on_step=lambda step: 1.0):
        super().__init__(GRAPH)
        self.count = torch.nn.Parameter(torch.zeros(()))
        self.budget, self.peak, self.on_step, self.trained_on = plan, peak, on_step, []

    def forward(self, queries):
        assert (queries.answer == -1).all()
        partner = queries.rows.amax(1) ^ 1
        return torch.eye(self.num_entities)[partner] * (self.count == self.peak)

    def plan(self, facts):
        return self.budget

    def optimizer(self):
        return torch.optim.SGD(self.parameters(), 1.0)

    def losses(self, facts, batches):
        for step in itertools.count(1):
            self.trained_on.append(len(facts))
            yield -self.count * self.on_step(step)

    def observe(self, facts):
        self.observed = len(facts)


def train(scorer, split, seed, deadline=math.inf, adapting=False):
    with graceful_interrupts():
        history, put_back = scorer.fit(split, Run(seed, Clock(deadline), adapting=adapting))
        assert scorer.observed == len(split.train)
        put_back()
    return history


def test_the_best_checkpoint_is_kept_and_sees_all_facts():
    scorer = Counter(Plan(steps=20, checks=10), peak=6)
    history = train(scorer, SPLIT, seed=0)
    assert (scorer.count, history.selected_step, history.validation_mrr) == (6, 6, 1.0)
    assert [step for step, _, _ in history.checks] == list(range(2, 21, 2))
    assert (set(scorer.trained_on), scorer.observed) == ({4}, 6)


def test_an_embedding_trains_on_the_withheld_facts_afterwards():
    scorer = Counter(Plan(steps=20, checks=10), peak=8)
    scorer.memorises = True
    train(scorer, SPLIT, seed=0)
    assert scorer.trained_on == [4] * 20 + [6] * 2


def test_adapting_can_keep_the_starting_weights():
    scorer = Counter(Plan(steps=4, checks=2), peak=0)
    assert train(scorer, SPLIT, seed=0, adapting=True).selected_step == scorer.count == 0


def test_patience_ends_training():
    history = train(Counter(Plan(100, 50, patience=3), peak=4), SPLIT, seed=0)
    assert (history.stopped_by, history.checks[-1][0]) == ("patience", 10)


@pytest.mark.parametrize("patience", [None, 3])
def test_adapting_that_must_gain_ends_at_a_first_check_without_gain(patience):
    scorer = Counter(Plan(20, 10, patience=patience, must_gain=True), peak=6)
    history = train(scorer, SPLIT, seed=0, adapting=True)
    assert (history.stopped_by, len(scorer.trained_on), scorer.count) == ("patience", 2, 0)


def test_the_deadline_ends_training(monkeypatch):
    scorer = Counter(Plan(10**6, 5), peak=-1)
    monkeypatch.setattr(time, "monotonic", lambda: len(scorer.trained_on))
    history = train(scorer, SPLIT, seed=0, deadline=50)
    assert (history.stopped_by, len(scorer.trained_on), len(history.checks)) == (
        "max_minutes",
        50,
        5,
    )


def test_ctrl_c_keeps_the_best_model_so_far(ctrl_c):
    scorer = Counter(Plan(20, 10), peak=4, on_step=lambda step: (step == 9 and ctrl_c()) or 1.0)
    assert train(scorer, SPLIT, seed=0).stopped_by == "interrupt"
    assert (scorer.count, len(scorer.trained_on), scorer.observed) == (4, 9, 6)


@pytest.mark.parametrize("presses", [{1: 1}, {5: 2}], ids=["before any step", "twice"])
def test_ctrl_c_can_abort(ctrl_c, presses):
    def press(step):
        for _ in range(presses.get(step, 0)):
            ctrl_c()
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        train(Counter(Plan(20, 10), peak=4, on_step=press), SPLIT, seed=0)


def test_divergence_keeps_the_best_model_or_raises():
    scorer = Counter(Plan(20, 10), peak=2, on_step=lambda step: math.nan if step == 7 else 1.0)
    assert (train(scorer, SPLIT, seed=0).stopped_by, scorer.count) == ("divergence", 2)
    with pytest.raises(rk.RefactorKGError, match="diverged"):
        train(Counter(Plan(20, 10), peak=2, on_step=lambda step: math.nan), SPLIT, seed=0)
