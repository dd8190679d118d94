"""Fitting for some relations, and what `evaluate` and `complete` then report."""

import random
from collections import Counter
from itertools import product
from statistics import mean

import pandas as pd
import pytest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.errors import InputError, RefactorKGError
from refactor_kg.models import Hybrid, Pretrained
from refactor_kg.tasks.link_prediction.withholding import given_split, withhold

QUICK = Hybrid(Pretrained(steps=4), embeddings=None)
DRUGS, DISEASES = [f"drug {n}" for n in range(100)], [f"disease {n}" for n in range(8)]
UNSAFE = "=<script>alert(1)</script>"


@pytest.fixture(scope="module")
def world():
    """Too few drugs have a treatment for one to be expected of the others."""
    draw = random.Random(0)
    facts = [(f"gene {n}", "G", disease) for n, disease in enumerate(DISEASES)]
    facts += [(drug, "B", f"gene {n % 30}") for n, drug in enumerate(DRUGS)]
    facts += [(drug, "E", f"effect {draw.randrange(5)}") for drug in DRUGS]
    treats = [rk.Fact("T", drug, DISEASES[n % 30]) for n, drug in enumerate(DRUGS) if n % 30 < 8]
    draw.shuffle(treats)
    graph = rk.KnowledgeGraph.from_facts(facts + treats[10:])
    graph = graph.with_types({name: name.split()[0] for name in graph.entities})
    labels = {treats[0].entities[0]: UNSAFE}
    return graph.with_labels(labels, relations={"T": "treats"}), treats[:10]


@pytest.fixture(scope="module")
def model(world):
    return rk.LinkPredictor(QUICK).fit(world[0], target="treats")


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.mark.parametrize("seed", range(4))
def test_only_the_target_is_withheld_and_asked(world, seed):
    graph = world[0]
    split = withhold(graph, seed, ("T",))
    train, valid = (graph.with_table(table).facts() for table in (split.train, split.valid))
    assert [fact.relation for fact in valid] == ["T", "T"]
    assert Counter(train + valid) == Counter(graph.facts())
    assert split.asked.tolist() == [fact.relation == "T" for fact in train]


def test_a_mirror_in_another_relation_leaves_with_the_withheld_fact():
    graph = rk.datasets.generate_world(60).graph
    split = withhold(graph, 0, ("parent_of",))
    train, valid = (graph.with_table(table) for table in (split.train, split.valid))
    assert {fact.relation for fact in valid.facts()} == {"parent_of"}
    assert not any(rk.Fact("child_of", *fact.entities[::-1]) in train for fact in valid.facts())


def test_given_validation_facts_are_narrowed_to_the_target(world):
    graph, hidden = world
    other = rk.KnowledgeGraph.from_facts([("drug 0", "B", "gene 9")])
    assert len(given_split(graph, other + hidden, 0, ("T",)).valid) == len(hidden)
    with pytest.raises(InputError, match="of the target"):
        given_split(graph, other, 0, ("T",))


@pytest.mark.parametrize(("target", "message"), [("treat", "Did you mean"), ([], "must name")])
def test_a_bad_target_is_refused(world, target, message):
    with pytest.raises(RefactorKGError, match=message):
        rk.LinkPredictor().fit(world[0], target=target)


@pytest.mark.usefixtures("few_rule_steps")
def test_the_target_outlasts_files_transfers_and_rules(model, world, tmp_path):
    model.save(tmp_path / "model.rkg")
    loaded = rk.load(tmp_path / "model.rkg")
    assert loaded.recipe == model.recipe
    pd.testing.assert_frame_equal(loaded.complete(5), model.complete(5))
    more = world[0] + [("drug 0", "A", "gene 3")]
    ruled = loaded.with_rules(add=["B(?x, ?g) & G(?g, ?y) => T(?x, ?y)"])
    for other in (loaded.transfer(more), loaded.transfer(more, adapt=False), ruled):
        assert {fact.relation for fact in other.complete(30)["fact"]} == {"T"}
    assert {fact.relation for fact in model.complete(5, relation="E")["fact"]} == {"E"}
    without = [fact for fact in world[0].facts() if fact.relation != "T"]
    with pytest.raises(InputError, match="2 facts of the target"):
        model.transfer(without)
    assert set(model.transfer(without, adapt=False).complete(5)["fact"]) == set()


@pytest.mark.usefixtures("few_rule_steps")
def test_several_targets_of_any_arity():
    graph = rk.datasets.generate_world(20, nary=True).graph
    model = rk.LinkPredictor(QUICK).fit(graph, target=["job", "lives_in"])
    assert {fact.relation for fact in model.complete(2000)["fact"]} == {"job", "lives_in"}
    found = model.complete(3, relation="job", details=True)
    parts = found[["relation", "entity_1", "entity_2", "entity_3"]].to_numpy()
    assert [rk.Fact(*row) for row in parts] == list(found["fact"])


def test_complete_is_the_best_of_all_pairs_also_for_drugs_without_a_use(model, world):
    graph, hidden = world
    pairs = [rk.Fact("T", *pair) for pair in product(DRUGS, DISEASES)]
    expected = model.classify([fact for fact in pairs if fact not in graph])["probability"]
    found = model.complete(60)
    assert list(found["probability"]) == pytest.approx(list(expected.nlargest(60)), rel=1e-3)
    assert set(found["fact"][:10]) == set(hidden)
    assert list(model.complete(7)["fact"]) == list(found["fact"][:7])


def test_details(model):
    found = model.complete(4, details=True)
    for row in found.itertuples():
        assert rk.Fact(row.relation, row.head, row.tail) == row.fact
        assert row.relation_label == "treats"
        assert row.reason == model.explain(row.fact).paths[0].text
    nothing = model.complete(1, exclude=model.complete(10**4)["fact"].tolist(), details=True)
    assert (len(nothing), list(nothing)) == (0, list(found))


def test_auroc_and_baseline_against_counting(model, world):
    graph, hidden = world
    test = [*hidden, rk.Fact("T", "drug 20", "disease 1")]
    true, shares, reciprocals = {*graph.facts(), *test}, [], []
    for fact, (position, names) in product(test, enumerate([DRUGS, DISEASES])):

        def filled(name, fact=fact, position=position):
            return rk.Fact("T", *fact.entities[:position], name, *fact.entities[position + 1 :])

        def share_ahead(score, names=names, answer=fact.entities[position]):
            rivals = [score[name] for name in names if filled(name) not in true]
            return sum((s > score[answer]) + (s == score[answer]) / 2 for s in rivals), len(rivals)

        scores = model.scores(filled(None))[0].round(decimals=4).tolist()
        ahead, rivals = share_ahead(dict(zip(graph.entities, scores, strict=True)))
        shares.append(1 - ahead / rivals)
        counts = Counter(f.entities[position] for f in graph.facts() if f.relation == "T")
        reciprocals.append(1 / (1 + share_ahead(counts)[0]))
    result = model.evaluate(test)
    assert result.auroc == pytest.approx(mean(shares), abs=2e-3)
    assert result.baseline_mrr == pytest.approx(mean(reciprocals))
    assert model.evaluate(test, negatives=5).auroc == result.auroc
    assert f"AUROC {result.auroc:.3f}" in str(result)
    assert f"popularity has MRR {result.baseline_mrr:.3f}" in str(result)


def test_commands_write_a_review_and_its_page(world, tmp_path):
    facts, path, table, page = (tmp_path / n for n in ("f.parquet", "m.rkg", "r.csv", "r.html"))
    rk.write_facts(world[0], facts)
    assert not run("fit", facts, "--target", "treats", "--no-adapt", "-o", path)
    assert not run("complete", path, "-k", 10, "-o", table, "--html", page)
    review, expected = pd.read_csv(table), rk.load(path).complete(10, details=True)
    assert list(review) == [*expected, "verdict"]
    assert review["verdict"].isna().all()
    assert f"'{UNSAFE}" in set(review["head_label"])
    assert rk.read_facts(table).facts() == list(expected["fact"])
    text = page.read_text("utf-8")
    assert (text.count("<svg"), text.count("<script")) == (10, 0)
    assert "&lt;script&gt;" in text
    page.write_text("my notes")
    assert run("complete", path, "--html", page)
    assert page.read_text() == "my notes"


def test_a_method_that_cannot_explain_has_no_reasons(world):
    method = rk.models.DistMult(4, epochs=1)
    found = rk.LinkPredictor(method).fit(world[0], target="T").complete(3, details=True)
    assert found[["relation", "reason"]].to_numpy().tolist() == [["T", ""]] * 3
