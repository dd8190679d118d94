"""What every method must do. A new method adds one line to QUICK."""

import math

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg import models

pytestmark = pytest.mark.usefixtures("few_rule_steps_throughout")

FEW_RULES = models.Rules(max_length=2, max_rules=100)
QUICK = {
    "hybrid": models.Hybrid(models.Pretrained(steps=8), embeddings=models.ComplEx(32, epochs=3)),
    "hybrid, conditional": models.Hybrid(
        models.Conditional(3, steps=20), FEW_RULES, models.ComplEx(32, epochs=3)
    ),
    "pretrained": models.Pretrained(steps=8),
    "rules": models.Rules(),
    "conditional": models.Conditional(steps=30),
    "refactor": models.ReFactor(depth=2, channels=32, steps=30),
    "refactor, complex, exact, sgd": models.ReFactor(
        3, "complex", "sgd", channels=32, global_term="exact", steps=60
    ),
    "refactor, unbounded": models.ReFactor(depth=None, channels=32, steps=30),
    "distmult": models.DistMult(channels=32, epochs=15),
    "complex": models.ComplEx(channels=32, epochs=15),
    "transe": models.TransE(channels=32, epochs=25),
    "transh": models.TransH(channels=32, epochs=25),
    "neuran": models.NeuRAN(channels=32, epochs=25),
    "pyg": models.PyG("DistMult", channels=32, epochs=25),
    "ram": models.RAM(channels=32, batch_size=64, epochs=30),
    "hype": models.HypE(channels=32, batch_size=64, epochs=25),
    "hypergraph": models.HypergraphGNN(channels=32, steps=40),
    "hypermln": models.HyperMLN(models.ComplEx(channels=32, epochs=10), FEW_RULES, rounds=2),
    "query2box": models.Query2Box(32, 8, batch_size=64, learning_rate=0.02, steps=200),
}


def world(population):
    return rk.datasets.generate_world(60, population=population).graph.split(0.1, seed=0)


GRAPH, HIDDEN = world(0)
NEW_GRAPH, NEW_HIDDEN = world(1)


def queries(graph):
    return [
        rk.Fact(fact.relation, *fact.entities[:slot], None, *fact.entities[slot + 1 :])
        for fact in graph.facts()
        for slot in range(len(fact.entities))
    ]


def chance(graph):
    return sum(1 / rank for rank in range(1, len(graph.entities) + 1)) / len(graph.entities)


@pytest.fixture(scope="module", params=QUICK)
def method(request):
    return QUICK[request.param]


@pytest.fixture(scope="module")
def model(method):
    return rk.LinkPredictor(method).fit(GRAPH.with_entities(["hermit"]))


def test_every_method_is_under_contract():
    assert {method.name for method in QUICK.values()} == set(models.METHODS)


def test_it_must_be_fitted_first(method):
    with pytest.raises(rk.RefactorKGError, match="fit"):
        rk.LinkPredictor(method).predict("lives_in(ada, ?)")


def test_it_learns_and_puts_the_withheld_slice_back(model):
    assert model.evaluate(HIDDEN).mrr > 2.5 * chance(GRAPH)
    assert model.graph.facts() == GRAPH.facts()
    assert model.method.name in repr(model)


def test_scores_are_finite_and_independent_of_the_batch(model):
    asked = [*queries(HIDDEN)[:9], rk.Fact("lives_in", "hermit", None)]
    scores = model.scores(asked)
    assert scores.shape == (10, len(GRAPH.entities) + 1)
    assert scores.isfinite().all()
    assert_close(
        torch.cat([model.scores([query]) for query in asked]), scores, atol=1e-4, rtol=1e-4
    )
    assert model.scores([]).shape == (0, len(GRAPH.entities) + 1)


def test_the_seed_decides_the_model_and_nothing_else_does(model, request):
    torch.manual_seed(123)
    state = torch.get_rng_state()
    same = rk.LinkPredictor(model.method, 0).fit(model.graph)
    request.getfixturevalue("uncorrected")
    other = rk.LinkPredictor(model.method, 1).fit(model.graph)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(same.scores(queries(HIDDEN)), model.scores(queries(HIDDEN)))
    has_trained = model.history.selected_step or other.history.selected_step
    is_as_shipped = model.method.name == "pretrained" and not has_trained
    assert (
        torch.equal(other.scores(queries(HIDDEN)), model.scores(queries(HIDDEN))) == is_as_shipped
    )


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model.rkg")
    loaded = rk.load(tmp_path / "model.rkg")
    assert loaded.method == model.method
    assert loaded.graph.entities == model.graph.entities
    assert loaded.predict(queries(HIDDEN)).equals(model.predict(queries(HIDDEN)))
    if model.method.transfers:
        moved, expected = (m.transfer(NEW_GRAPH, adapt=False) for m in (loaded, model))
        assert torch.equal(moved.scores(queries(NEW_HIDDEN)), expected.scores(queries(NEW_HIDDEN)))


def test_an_entity_that_only_the_test_names_is_ranked(model):
    test = HIDDEN + rk.KnowledgeGraph.from_facts([("stranger", "married_to", "hermit")])
    result = model.evaluate(test)
    assert len(result.ranks) == 2 * test.num_facts
    assert result.unseen_entities == ("stranger",)
    assert math.isclose(result.mrr, model.evaluate(HIDDEN).mrr, abs_tol=0.08)
    assert "stranger" not in model.graph.entities


def test_it_transfers_or_says_which_methods_can(model):
    if not model.method.transfers:
        with pytest.raises(rk.RefactorKGError, match="refactor"):
            model.transfer(NEW_GRAPH)
        return
    before = model.scores(queries(HIDDEN))
    for adapt in (False, True):
        moved = model.transfer(NEW_GRAPH, adapt=adapt)
        assert moved.graph.entities == NEW_GRAPH.entities
        assert moved.evaluate(NEW_HIDDEN).mrr > 2 * chance(NEW_GRAPH)
    assert torch.equal(model.scores(queries(HIDDEN)), before)


def test_new_relations_need_adapting_or_pretrained_weights(model):
    if not model.method.transfers:
        pytest.skip("it doesn't transfer")
    couples = [fact.entities for fact in NEW_GRAPH.facts() if fact.relation == "married_to"]
    graph = NEW_GRAPH + rk.KnowledgeGraph.from_facts([(a, "loves", b) for a, b in couples])
    if model.method.is_pretrained:
        lover, loved = couples[0]
        rest = [fact for fact in graph.facts() if fact != rk.Fact("loves", lover, loved)]
        answers = model.transfer(rest, adapt=False).predict(rk.Fact("loves", lover, None), k=1)
        assert answers["entity"].tolist() == [loved]
    else:
        with pytest.raises(rk.RefactorKGError, match=r"'loves'.*adapt=True"):
            model.transfer(graph, adapt=False)
    assert len(model.transfer(graph).predict(rk.Fact("loves", couples[0][0], None), k=3)) == 3


def test_twenty_facts_are_enough(method):
    chain = [(f"n{i}", "next", f"n{i + 1}") for i in range(20)]
    answers = rk.LinkPredictor(method).fit(chain).predict("next(n20, ?)", k=99)
    assert len(answers) == 21
    assert answers["probability"].between(0, 1).all()
