"""Every method that takes n-ary facts, on one graph of mixed arities."""

from functools import cache

import pytest

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.cli import main

pytestmark = pytest.mark.usefixtures("few_rule_steps_throughout")

SMALL_RAM = models.RAM(channels=32, batch_size=64, epochs=15)
FEW_RULES = models.Rules(max_length=2, max_rules=100)
QUICK = {
    "hybrid": models.Hybrid(models.Pretrained(steps=4), ram=SMALL_RAM),
    "hybrid, conditional": models.Hybrid(models.Conditional(3, steps=30), FEW_RULES, ram=SMALL_RAM),
    "distmult": models.DistMult(channels=32, batch_size=64, epochs=30),
    "ram": SMALL_RAM,
    "hype": models.HypE(channels=32, batch_size=64, epochs=25),
    "refactor": models.ReFactor(depth=2, channels=32, steps=30),
    "hypergraph": models.HypergraphGNN(channels=32, steps=40),
    "hypermln": models.HyperMLN(SMALL_RAM, FEW_RULES, rounds=1),
}


def world(population):
    graph = rk.datasets.generate_world(80, population=population, nary=True).graph
    kept, hidden = graph.split(0.1, seed=0)
    return kept, [fact for fact in hidden.facts() if len(fact.entities) > 2]


GRAPH, WIDE = world(0)
SLOTS = [
    rk.Fact(fact.relation, *fact.entities[:slot], None, *fact.entities[slot + 1 :])
    for fact in WIDE
    for slot in range(len(fact.entities))
]


@cache  # A module's fixture would fit again for each test that chooses among the methods.
def fitted(name):
    return rk.LinkPredictor(QUICK[name]).fit(GRAPH)


@pytest.fixture(params=QUICK)
def model(request):
    return fitted(request.param)


def test_it_answers_every_slot(model):
    result = model.evaluate(WIDE)
    assert len(result.ranks) == len(SLOTS)
    assert result.mrr > 0.15
    assert set(result.by_arity["arity"]) == {len(fact.entities) for fact in WIDE}
    assert result.by_arity["queries"].sum() == len(SLOTS)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model.rkg")
    assert rk.load(tmp_path / "model.rkg").predict(SLOTS).equals(model.predict(SLOTS))


def test_it_completes_wide_facts(model):
    found = model.complete(5, relation="degree")["fact"]
    assert [len(fact.entities) for fact in found] == [4] * 5
    assert not any(fact in GRAPH for fact in found)


@pytest.mark.parametrize(
    "model", ["hybrid", "hybrid, conditional", "hypermln", "refactor"], indirect=True
)
def test_an_explanation_adds_up_to_the_score_of_any_slot(model, tmp_path):
    fact = WIDE[0]
    for position, query in enumerate(SLOTS[: len(fact.entities)]):
        why = model.explain(fact, position)
        score = model.scores([query])[0, GRAPH.entities.index(fact.entities[position])]
        assert why.score == pytest.approx(float(score), abs=1e-3)
    why.to_html(tmp_path / "why.html")
    assert fact.relation in (tmp_path / "why.html").read_text()


@pytest.mark.parametrize("model", ["hybrid", "hybrid, conditional", "refactor"], indirect=True)
def test_it_runs_on_new_entities(model):
    graph, wide = world(1)
    assert model.transfer(graph, adapt=False).evaluate(wide).mrr > 0.15


@pytest.mark.parametrize("name", ["complex", "transe"])
def test_a_method_for_triples_names_those_that_take_any_arity(name):
    with pytest.raises(rk.RefactorKGError, match=r"only triples.*hybrid.*ram"):
        rk.LinkPredictor(name).fit(GRAPH)


@pytest.mark.parametrize("name", ["refactor", "hypergraph"])
def test_the_command_line_fits_the_hypergraph_layers_to_wide_facts(name, tmp_path):
    rows = [["row", *(f"e{(i * j) % 23}" for j in range(1, 11))] for i in range(1, 21)]
    facts, saved = tmp_path / "facts.tsv", str(tmp_path / "model.rkg")
    facts.write_text("".join("\t".join(row) + "\n" for row in rows))
    options = "--layout", "nary", "--method", name, "--set", "steps=2", "--set", "channels=8"
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(facts), "-o", saved, *options])
    assert rk.load(saved).scores(rk.Fact(*rows[0][:-1], None)).isfinite().all()


@pytest.mark.parametrize("network", [models.Pretrained(steps=3), models.Conditional(steps=3)])
def test_very_wide_facts_are_for_the_default_model_but_not_for_ram(network):
    facts = [rk.Fact("row", *(f"e{(i * j) % 23}" for j in range(1, 21))) for i in range(1, 21)]
    with pytest.raises(rk.RefactorKGError, match=r"16 entities.*'row' has 20"):
        rk.LinkPredictor("ram").fit(facts)
    model = rk.LinkPredictor(models.Hybrid(network)).fit(facts)
    assert model.scores(rk.Fact("row", *facts[0].entities[:-1], None)).isfinite().all()
