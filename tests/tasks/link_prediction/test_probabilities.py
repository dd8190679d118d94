import pytest

import refactor_kg as rk


def slot_queries(fact):
    return [
        rk.Fact(fact.relation, fact.entities[0], None),
        rk.Fact(fact.relation, None, fact.entities[1]),
    ]


def filled(query, entity):
    return rk.Fact(query.relation, *(name or entity for name in query.entities))


def test_probabilities_match_how_often_top_answers_are_true(hybrid, world, hidden):
    queries = list(
        dict.fromkeys(query for fact in world.graph.facts() for query in slot_queries(fact))
    )
    best, truth = hybrid.predict(queries, k=1), set(hidden.facts())
    best["true"] = [
        filled(*pair) in truth for pair in zip(best["query"], best["entity"], strict=True)
    ]
    bins = best.groupby((10 * best["probability"]).astype(int))[["probability", "true"]].sum()
    assert (bins["probability"] - bins["true"]).abs().sum() / len(best) < 0.05
    assert best["true"][best["probability"] > 0.5].mean() > 0.6


@pytest.mark.parametrize("relation", ["born_in", "lives_in", "married_to"])
def test_a_relation_with_one_answer_gets_no_confident_second(hybrid, relation):
    known = [slot_queries(fact)[0] for fact in hybrid.graph.facts() if fact.relation == relation]
    assert hybrid.predict(known, k=1)["probability"].max() < 0.25


def test_a_question_that_makes_no_sense_gets_no_confident_answer(hybrid):
    cities = [fact.entities[0] for fact in hybrid.graph.facts() if fact.relation == "city_of"]
    assert hybrid.predict([(city, "born_in", None) for city in cities])["probability"].max() < 0.1


def test_complete_finds_withheld_facts(hybrid, hidden):
    found = hybrid.complete(k=50)
    assert list(found) == ["fact", "probability"]
    assert found["probability"].is_monotonic_decreasing
    assert len(set(found["fact"])) == 50
    assert not any(fact in hybrid.graph for fact in found["fact"])
    assert sum(fact in hidden for fact in found["fact"]) >= 35


def test_complete_agrees_with_predict_for_the_slot_with_fewest_answers(hybrid):
    found = hybrid.complete(k=8, relation="lives_in")
    answers = hybrid.predict([(name, "lives_in", None) for name in hybrid.graph.entities], k=8)
    best = answers.nlargest(8, "probability")
    assert set(found["fact"]) == set(map(filled, best["query"], best["entity"]))
    assert list(found["probability"]) == pytest.approx(list(best["probability"]), abs=1e-4)


@pytest.mark.filterwarnings("ignore:The facts to exclude")
def test_complete_leaves_out_what_it_is_told_to(hybrid):
    found = list(hybrid.complete(k=10)["fact"])
    assert set(hybrid.complete(k=5, exclude=[*found[:5], "r(unknown, names)"])["fact"]) == set(
        found[5:]
    )
    with pytest.raises(rk.RefactorKGError, match="born_in"):
        hybrid.complete(relation="bornin")
