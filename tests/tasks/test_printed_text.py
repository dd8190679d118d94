"""Whatever is written for people spells out control characters. Columns of names stay exact."""

import pytest

import refactor_kg as rk

ESCAPE = "\x1b[2J\x9b\u202e"


def assert_printable(*values):
    for text in (write(value) for value in values for write in (str, repr)):
        assert text.replace("\n", "").isprintable(), text


def test_a_link_predictors_reasons():
    facts = [
        rk.Fact(fact.relation + ESCAPE, *(name + ESCAPE for name in fact.entities))
        for fact in rk.datasets.generate_world(12).graph.facts()
    ]
    graph = rk.KnowledgeGraph.from_facts(facts)
    model = rk.LinkPredictor("rules").fit(graph)
    asked = str(rk.Fact(facts[0].relation, facts[0].entities[0], None)).replace("?", "?y")
    assert_printable(graph, graph.entities, model, model.explain(facts[0]), model.to_mln(3))
    assert_printable(*model.rules["rule"], *model.query(asked)["witness"], model.complete(3))
    assert_printable(*rk.audit(graph, "quick")["reason"], model.evaluate(facts[:2]))


def test_a_recommendations_path():
    ann, bob, alien, heat, legend, by, scott = (name + ESCAPE for name in "abcdefg")
    pairs, facts = (
        [(ann, alien), (bob, alien), (bob, heat)],
        [(alien, by, scott), (legend, by, scott)],
    )
    shop = rk.Recommender().fit(pairs, facts)
    best = shop.recommend(ann, name_users=True)
    assert set(best["item"]) == {heat, legend}
    assert_printable(*best["path"], *shop.recommend(history=[])["path"])


def test_an_error(tmp_path):
    with pytest.raises(rk.RefactorKGError) as refusal:
        rk.read_facts(tmp_path / f"{ESCAPE}.tsv")
    assert_printable(refusal.value)
