import pytest
import torch
from pandas.testing import assert_frame_equal

import refactor_kg as rk

GRAPH, HIDDEN = rk.datasets.generate_world(80).graph.split(0.2, seed=0)
VALID, TEST = HIDDEN.split(0.5, seed=0)
METHOD = rk.models.ReFactor(depth=2, channels=32, steps=30)
BIRTH = next(fact for fact in GRAPH.facts() if fact.relation == "born_in")
PERSON, CITY = BIRTH.entities
QUERY = rk.Fact("born_in", PERSON, None)


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor(METHOD).fit(GRAPH, VALID)


def test_predict_lists_the_likeliest_with_their_scores(model):
    answers = model.predict(QUERY, k=5, include_known=True)
    scores = dict(zip(model.graph.entities, model.scores([QUERY])[0].tolist(), strict=True))
    every = model.classify([(PERSON, "born_in", name) for name in scores])["probability"]
    assert list(answers) == ["entity", "score", "probability"]
    assert list(answers["probability"]) == pytest.approx(list(every.nlargest(5)), rel=1e-4)
    assert list(answers["score"]) == [scores[name] for name in answers["entity"]]
    for same in (str(QUERY), (PERSON, "born_in", None)):
        assert model.predict(same, k=5, include_known=True).equals(answers)


def test_known_answers_are_left_out_unless_asked_for(model):
    answers = model.predict(QUERY, k=10**6)
    assert set(answers["entity"]) == set(GRAPH.entities) - {CITY, PERSON}  # Nor a loop.
    assert answers["probability"].is_monotonic_decreasing
    known = model.predict(QUERY, include_known=True, candidates=[CITY])
    assert known[["entity", "probability"]].values.tolist() == [[CITY, 1.0]]
    assert model.predict(QUERY, candidates=[CITY]).empty


def test_candidates_filter_without_changing_probabilities(model):
    everything = model.predict(QUERY, k=10**6)
    chosen = everything.iloc[[3, 30]].reset_index(drop=True)
    assert_frame_equal(model.predict(QUERY, candidates=chosen["entity"][::-1]), chosen, atol=0)


def test_several_queries_add_a_column(model):
    other = rk.Fact("born_in", None, CITY)
    assert list(model.predict([QUERY, other], k=2)["query"]) == [QUERY, QUERY, other, other]
    assert list(model.predict([])) == ["query", "entity", "score", "probability"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (f"born_in({PERSON}x, ?)", f"Did you mean '{PERSON}'"),
        (f"bornin({PERSON}, ?)", "Did you mean 'born_in'"),
        (BIRTH, "exactly one open slot"),
        ("born_in(?, ?)", "exactly one open slot"),
        (f"born_in({PERSON}, ?, {CITY})", "2 entities"),
        (7, "Expected a Fact"),
    ],
)
def test_a_bad_query_is_explained(model, query, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        model.predict(query)


def ranks_by_hand(model, test, true_facts):
    for fact in test.facts():
        for slot, answer in enumerate(fact.entities):

            def filled(name, fact=fact, slot=slot):
                return rk.Fact(
                    fact.relation, *fact.entities[:slot], name, *fact.entities[slot + 1 :]
                )

            scores = dict(
                zip(model.graph.entities, model.scores([filled(None)])[0].tolist(), strict=True)
            )
            competitors = [
                score for name, score in scores.items() if filled(name) not in true_facts
            ]
            yield 1 + sum((s > scores[answer]) + (s == scores[answer]) / 2 for s in competitors)


def test_evaluation_filters_by_graph_valid_test_and_known(model, tmp_path):
    test, known = TEST.split(0.5, seed=0)
    expected = torch.tensor(list(ranks_by_hand(model, test, {*GRAPH.facts(), *HIDDEN.facts()})))
    model.save(tmp_path / "model.rkg")
    renumbered = rk.KnowledgeGraph.from_facts(test.facts())
    for form in (known, [known], known.facts()):
        result = rk.load(tmp_path / "model.rkg").evaluate(renumbered, known=form)
        assert result.ranks.tolist() == expected.tolist()
    assert result.mrr == pytest.approx(expected.reciprocal().mean())
    assert result.hits_at(3) == pytest.approx((expected <= 3).float().mean())
    table = result.by_relation
    assert (table["mrr"] * table["queries"]).sum() / len(expected) == pytest.approx(result.mrr)


def test_the_report_names_its_protocol(model):
    assert f"against all {len(GRAPH.entities)} entities" in str(model.evaluate(TEST))
    sampled = model.evaluate(TEST, negatives=5)
    assert "5 sampled negatives" in str(sampled)
    assert sampled.ranks.max() <= 6
    assert "in the model's graph too" in str(model.evaluate(BIRTH, known=BIRTH))


def test_a_test_about_another_graph_points_to_transfer(model):
    with pytest.raises(rk.RefactorKGError, match="transfer"):
        model.evaluate(rk.datasets.generate_world(30, population=1).graph)


def test_frozen_transfer_adds_facts_and_keeps_unused_relations(model):
    more = [("newborn", "born_in", CITY)]
    grown = model.transfer(model.graph + more, adapt=False)
    assert len(grown.predict("lives_in(newborn, ?)")) == 10
    back = model.transfer(more, adapt=False).transfer(GRAPH, adapt=False)
    assert torch.equal(back.scores([QUERY]), model.scores([QUERY]))


def test_a_transferred_file_has_no_names_from_the_old_graph(model, tmp_path):
    model.transfer([("ada", "born_in", "london")], adapt=False).save(tmp_path / "new.rkg")
    content = (tmp_path / "new.rkg").read_bytes()
    assert b"london" in content
    assert not any(name.encode() in content for name in GRAPH.entities)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rk.LinkPredictor("refractor"), "The methods are"),
        (lambda: rk.LinkPredictor(device="abacus"), "abacus"),
        (lambda: rk.LinkPredictor().fit([]), "at least 2 facts"),
        (lambda: rk.LinkPredictor().fit(GRAPH, max_minutes=0), "max_minutes"),
        (lambda: rk.LinkPredictor().fit(GRAPH, valid=GRAPH), "No validation fact"),
        (lambda: rk.LinkPredictor("complex").fit(["r(a, b, c)", "r(b, c, d)"]), "only triples"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        call()
