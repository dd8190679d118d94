"""What large graphs do differently, tried on small ones that are treated as large."""

import itertools
import logging
import math
import random

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.errors import LimitError
from refactor_kg.models.conditional.encoder import EntityEncoder
from refactor_kg.probability.gaps import Gaps
from refactor_kg.tasks.link_prediction import open_queries

GRAPH, HIDDEN = rk.datasets.generate_world(60).graph.split(0.1, seed=0)
METHODS = {
    "conditional": models.Conditional(3, steps=80),
    "rules": models.Rules(max_length=2),
    "complex": models.ComplEx(32, batch_size=32, epochs=20),
    "ram": models.RAM(16, batch_size=32, epochs=25),
}


@pytest.fixture(scope="module", params=[False, True], ids=["triples", "n-ary with features"])
def model(request, short_rule_training):
    graph = rk.datasets.generate_world(40, nary=request.param).graph
    if request.param:
        graph = graph.with_features({name: [len(name), ord(name[0])] for name in graph.entities})
    method = models.Hybrid(models.Conditional(3, steps=20), models.Rules(2), embeddings=None)
    with short_rule_training():
        return rk.LinkPredictor(method).fit(graph)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", METHODS)
def test_sampled_training_is_about_as_good_as_exact_training(name, as_if_large):
    exact = rk.LinkPredictor(METHODS[name]).fit(GRAPH)
    as_if_large()
    sampled = rk.LinkPredictor(METHODS[name]).fit(GRAPH)
    assert sampled.history.checks != exact.history.checks
    assert sampled.evaluate(HIDDEN).mrr > 0.85 * exact.evaluate(HIDDEN).mrr


@pytest.mark.usefixtures("uncorrected")
def test_sampling_gives_no_answer_away(as_if_large):
    as_if_large()
    chance = random.Random(0)
    facts = [(chance.randrange(400), "r", chance.randrange(400)) for _ in range(3000)]
    history = rk.LinkPredictor(models.Conditional(3, steps=80)).fit(facts).history
    assert history.checks[-1][1] > math.log(100)  # A step has more negatives than that.
    assert history.validation_mrr < 0.035  # Chance is 0.016.


@torch.no_grad()
def test_from_all_their_facts_the_encoder_gives_entities_their_exact_states(model):
    network = model.scorer.parts["network"]
    hidden = torch.tensor([1, 7, 20, 7])  # Asked both ways.
    gate = torch.ones(model.graph.num_facts).index_fill(0, hidden, 0)
    entity = torch.cat([model.graph.table[hidden].member, torch.arange(9)])
    states = network.encoder.estimate(network.graph_index, entity, hidden, 999, torch.Generator())
    assert_close(states, network.encoder(network.graph_index, gate)[entity], atol=1e-4, rtol=1e-4)


def test_answers_and_reasons_are_the_same_without_graph_wide_work(model, as_if_large, monkeypatch):
    facts = model.graph.facts()[::40]
    queries = [rk.Fact(fact.relation, *fact.entities[:-1], None) for fact in facts]

    def ask(model):
        reasons = [model.explain(fact) for fact in facts]
        parts = [sum(part.contribution for part in each.parts) for each in reasons]
        return model.scores(queries), torch.tensor(parts), [each.probability for each in reasons]

    expected = ask(model)
    as_if_large()
    as_large = model.transfer(model.graph, adapt=False)
    monkeypatch.delattr(EntityEncoder, "forward")
    found = ask(as_large)
    assert_close(found[:2], expected[:2], atol=1e-3, rtol=1e-4)
    assert found[2] == pytest.approx(expected[2], abs=0.02)


def test_completing_part_by_part_finds_the_same_facts(model, as_if_large):
    whole = model.complete(k=30)
    as_if_large()
    assert len(Gaps(model.scorer.graph_index).parts(torch.Generator())) > 1
    assert list(model.complete(k=30)["probability"]) == pytest.approx(
        list(whole["probability"]), abs=1e-4
    )


def test_completing_past_the_limit_is_refused_unless_the_clock_bounds_it(
    model, monkeypatch, caplog
):
    monkeypatch.setattr(open_queries, "MOST_SCORES", 1000)
    with pytest.raises(LimitError, match="max_minutes="):
        model.complete()
    with caplog.at_level(logging.WARNING, "refactor_kg"):
        found = model.complete(k=5, max_minutes=1e-9)
    assert len(found) == 5
    assert "% of the queries" in caplog.text


@pytest.mark.usefixtures("few_rule_steps")
def test_a_forecast_is_shown_first_and_changes_no_weight(monkeypatch, caplog):
    method = models.Hybrid(
        models.Conditional(2, steps=5), models.Rules(1), models.ComplEx(8, epochs=1)
    )
    plain = rk.LinkPredictor(method).fit(GRAPH).scorer.state_dict()
    monkeypatch.setattr("refactor_kg.models.ensemble.ensemble.FACTS_WORTH_A_FORECAST", 0)
    caplog.clear()
    with caplog.at_level(logging.INFO, "refactor_kg"):
        shown = rk.LinkPredictor(method).fit(GRAPH).scorer.state_dict()
    assert caplog.messages[0].startswith("Training takes about")
    assert_close(shown, plain, atol=0, rtol=0)


def test_a_misspelt_fact_to_exclude_gets_a_warning(model):
    first, *others = (fact := model.graph.facts()[0]).entities
    with pytest.warns(UserWarning, match="that the graph lacks"):
        model.complete(1, fact.relation, [rk.Fact(fact.relation, first + "x", *others)])


@pytest.mark.usefixtures("uncorrected")
def test_a_sampled_complex_ranks_about_as_well_as_the_exact_one(monkeypatch):
    monkeypatch.setattr("refactor_kg.training.negative_sampling.UNIFORM_DRAWS", 24)
    train, test = rk.datasets.generate_world(100).graph.split(0.1, seed=0)
    exact, sampled = (
        rk.LinkPredictor(models.ComplEx(32, None, batch_size=32, epochs=15, sampled=choice))
        .fit(train)
        .evaluate(test)
        .mrr
        for choice in (False, True)
    )
    assert sampled != exact
    assert sampled > 0.85 * exact > 0.3


def test_probabilities_make_up_for_a_smaller_share_of_withheld_facts(monkeypatch):
    graph = rk.datasets.generate_world(300).graph.split(0.1, seed=0)[0]

    def expected_finds():
        model = rk.LinkPredictor(models.Rules(1, epochs=1)).fit(graph)
        return model.complete(k=1000)["probability"].sum()

    usual = expected_finds()
    monkeypatch.setattr(
        "refactor_kg.tasks.link_prediction.withholding.MOST_WITHHELD", graph.num_facts // 50
    )
    assert expected_finds() == pytest.approx(usual, rel=0.3)


def test_a_run_resumes_under_a_time_limit_that_shrinks_its_validation(
    tmp_path, monkeypatch, ctrl_c
):
    method, path = models.DistMult(8, batch_size=32, epochs=6), tmp_path / "run.ckpt"
    steps = itertools.count()
    with register_optimizer_step_pre_hook(lambda *_: ctrl_c() if next(steps) == 30 else None):
        first = rk.LinkPredictor(method).fit(GRAPH, checkpoint=path).history
    monkeypatch.setattr("refactor_kg.evaluation.split.ENTITIES_PER_SECOND", 0)
    monkeypatch.setattr("refactor_kg.evaluation.split.LEAST_SHARE", 0.005)
    second = rk.LinkPredictor(method).fit(GRAPH, max_minutes=60, checkpoint=path).history
    assert second.checks[0] == first.checks[0]
    assert len(second.checks) > len(first.checks)
