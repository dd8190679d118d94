"""The default model as users meet it: at once, adapted, and from a file of facts."""

import json
import logging
import random

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg import cli
from refactor_kg.models import ComplEx, Hybrid, Pretrained
from refactor_kg.models.pretrained import weights
from refactor_kg.tasks.link_prediction import fitting
from tests.models.test_contract import GRAPH, HIDDEN, NEW_GRAPH, NEW_HIDDEN, queries


@pytest.fixture(scope="module")
def at_once():
    return rk.LinkPredictor().fit(GRAPH, adapt=False)


def in_other_words(graph):
    facts = [rk.Fact(f.relation.upper(), *map("x{}".format, f.entities)) for f in graph.facts()]
    return rk.KnowledgeGraph.from_facts(facts)


def unlearnable():
    """149 facts in 147 relations."""
    rng = random.Random(0)
    pairs = [rng.sample(range(120), 2) for _ in range(149)]
    facts = [(f"e{head}", f"r{i % 147}", f"e{tail}") for i, (head, tail) in enumerate(pairs)]
    return rk.KnowledgeGraph.from_facts(facts)


def test_it_answers_with_no_optimiser_step(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "backward", lambda *_: pytest.fail("it trained"))
    assert rk.LinkPredictor().fit(GRAPH, adapt=False).evaluate(HIDDEN).mrr > 0.6


def test_a_frozen_transfer_takes_new_relations_and_equals_counting_afresh(at_once):
    graph, asked = in_other_words(NEW_GRAPH), queries(in_other_words(NEW_HIDDEN))
    moved, fresh = at_once.transfer(graph, adapt=False), rk.LinkPredictor().fit(graph, adapt=False)
    assert_close(moved.scores(asked), fresh.scores(asked), atol=2e-3, rtol=1e-4)


def test_a_method_without_pretrained_weights_must_adapt():
    with pytest.raises(rk.RefactorKGError, match="adapt=True"):
        rk.LinkPredictor("complex").fit(GRAPH, adapt=False)


def test_a_saved_model_holds_its_own_weights(at_once, tmp_path, monkeypatch):
    at_once.save(tmp_path / "model.rkg")
    monkeypatch.setattr(weights, "SHIPPED_WEIGHTS", tmp_path / "gone")
    loaded = rk.load(tmp_path / "model.rkg")
    assert torch.equal(loaded.scores(queries(HIDDEN)), at_once.scores(queries(HIDDEN)))
    assert loaded.transfer(NEW_GRAPH, adapt=False).evaluate(NEW_HIDDEN).mrr > 0.5


@pytest.mark.parametrize(
    ("method", "minutes"),
    [
        (Hybrid(), 0.001),
        (Hybrid(Pretrained(steps=12, learning_rate=0.3), embeddings=ComplEx(8, epochs=1)), None),
    ],
    ids=["no time", "a ruinous rate"],
)
def test_adapting_is_never_clearly_worse_than_not_adapting(at_once, method, minutes):
    adapted = rk.LinkPredictor(method).fit(GRAPH, max_minutes=minutes)
    assert adapted.evaluate(HIDDEN).mrr > at_once.evaluate(HIDDEN).mrr - 0.02


def test_a_large_graph_s_cached_profiles_give_the_same_scores_after_training(monkeypatch):
    monkeypatch.setattr("refactor_kg.models.pretrained.profile_cache._MOST_SCORES", 500)
    method = Pretrained(steps=8, sampled=True)
    scorer = rk.LinkPredictor(method).fit(GRAPH, target="lives_in").scorer
    asked = GRAPH.encode(HIDDEN).queries()
    with torch.no_grad():
        for _ in range(2):
            assert_close(scorer(asked), scorer.network(scorer.counts, asked), atol=1e-3, rtol=1e-4)


def test_with_no_time_left_the_probabilities_stay_as_pretrained(at_once):
    hurried = rk.LinkPredictor(Pretrained(steps=0)).fit(GRAPH, max_minutes=1e-6)
    unhurried = rk.LinkPredictor(Pretrained(steps=0)).fit(GRAPH)
    expected, same, other = (
        model.classify(HIDDEN)["probability"].tolist() for model in (at_once, hurried, unhurried)
    )
    assert same == pytest.approx(expected, abs=1e-4)
    assert other != pytest.approx(expected, abs=1e-4)


def test_fit_compares_itself_with_popularity(caplog):
    with caplog.at_level(logging.INFO, "refactor_kg"):
        model = rk.LinkPredictor(Pretrained(steps=2)).fit(GRAPH)
    assert model.validation.mrr > 2 * model.validation.baseline_mrr > 0
    assert f"MRR {model.validation.mrr:.3f}, against" in caplog.text
    assert "guesses" not in caplog.text


@pytest.mark.parametrize("adapt", [False, True])
def test_fit_and_complete_say_when_nothing_can_be_learned(adapt, caplog):
    model = rk.LinkPredictor().fit(unlearnable(), adapt=adapt)
    assert "guesses" in caplog.text
    caplog.clear()
    model.complete(k=3)
    assert "guesses" in caplog.text


@pytest.mark.parametrize("is_large", [False, True])
def test_the_command_always_validates_a_count_but_the_call_waits_on_a_large_graph(
    is_large, tmp_path, monkeypatch, capsys, caplog
):
    monkeypatch.setattr(fitting, "_FACTS_TO_COUNT_TWICE", GRAPH.num_facts - is_large)
    rk.write_facts(GRAPH, facts := tmp_path / "facts.tsv")
    with caplog.at_level(logging.INFO, "refactor_kg"):
        model = rk.LinkPredictor().fit(facts, adapt=False)
    assert ("Validation MRR" not in caplog.text) == is_large
    with pytest.raises(SystemExit, match="0"):
        cli.main(["fit", str(facts), "-o", str(tmp_path / "model.rkg"), "--no-adapt"])
    assert capsys.readouterr().err.count(str(model.validation)) == 1


@pytest.mark.parametrize("command", ["predict", "complete", "explain", "query"])
def test_a_command_takes_facts_in_place_of_a_model(command, at_once, tmp_path, capsys):
    rk.write_facts(GRAPH, facts := tmp_path / "facts.tsv")
    rk.LinkPredictor().fit(rk.read_facts(facts), adapt=False).save(model := tmp_path / "model.rkg")
    fact = HIDDEN.facts()[0]
    asked = f"{fact.relation}({fact.entities[0]}, ?y)"
    arguments = {"complete": ["-k", "3"], "explain": [str(fact)], "query": [asked]}
    printed = []
    for source in (facts, model):
        with pytest.raises(SystemExit, match="0"):
            rest = arguments.get(command, [asked.replace("?y", "?")])
            cli.main([command, str(source), *rest, "--json"])
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] and printed[0] == printed[1]


def test_counting_says_that_it_leaves_features_out(at_once, caplog):
    featured = GRAPH.with_features({name: [len(name), 1] for name in GRAPH.entities})
    model = rk.LinkPredictor().fit(featured, adapt=False)
    assert "features play no part" in caplog.text
    assert model.evaluate(HIDDEN).mrr == at_once.evaluate(HIDDEN).mrr


def test_printing_leaves_out_the_sizes_that_come_with_the_weights(at_once):
    assert "steps=0" in str(at_once)
    assert "counting" not in str(at_once)
