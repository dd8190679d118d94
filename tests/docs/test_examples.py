"""Each example runs, and what its page says of the results is true."""

import math
import runpy
from types import SimpleNamespace

import pytest
import torch

import refactor_kg as rk
from docs_tools.tutorials import TUTORIALS


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In a folder with a user's files, under the names that an example might take."""
    monkeypatch.chdir(tmp_path)
    theirs = {tmp_path / name for name in ("facts.csv", "model.rkg", "why.html")}
    for path in theirs:
        path.write_text("theirs")

    def run(name):
        with torch.random.fork_rng(devices=[]):
            variables = runpy.run_path(str(TUTORIALS[name].example), run_name="__main__")
        assert {path.read_text() for path in theirs} == {"theirs"}
        assert len(set(tmp_path.iterdir()) - theirs) == (name == "own_csv")
        return SimpleNamespace(**variables)

    return run


def test_every_example_is_tested():
    assert all(f"test_{name}" in globals() for name in TUTORIALS)


def test_tour(run):
    got = run("tour")
    assert got.result.mrr > 0.7
    assert rk.Fact("citizen_of", "Priya Bekoton", got.answers["entity"][0]) in got.hidden
    assert got.why.fact in got.hidden
    assert got.why.probability > 0.5
    assert not got.witness.proved
    assert got.moved.evaluate(got.unknown).mrr > 0.6
    assert [got.worst["fact"]] == got.mistakes
    assert got.beliefs["probability"][0] == pytest.approx(1 / (1 + math.exp(-1.5)))
    assert set(got.picks["item"]) == {"Film B", "Film D"}
    assert got.out.shape == (got.graph.num_nodes, 16)


def test_own_csv(run):
    got = run("own_csv")
    assert got.graph.facts() == got.recorded.facts()
    assert got.result.mrr > 0.6
    implied = {fact for rule in rk.datasets.generate_world(100).rules for fact in rule.exceptions}
    assert sum(fact in got.missing or fact in implied for fact in got.found["fact"]) >= 6
    assert got.answers["entity"][0] == got.fact.entities[1]
    assert got.why.facts
    assert all(fact in got.graph for fact in got.why.facts)
    assert got.fact.entities[0] in (got.folder / "why.html").read_text("utf-8")
    assert rk.load(got.folder / "model.rkg").graph.num_facts == got.graph.num_facts


def test_curation(run):
    got = run("curation")
    assert got.no and not got.model.classify(got.no)["probability"].any()
    assert not {*got.review["fact"]} & {*got.following["fact"]}
    assert got.fact not in got.today.graph
    assert "Nova Quill" in got.today.embeddings().index


def test_new_graph(run, capsys):
    got = run("new_graph")
    printed = capsys.readouterr().out
    assert "Shared entities: 0" in printed
    assert got.answers["entity"][0] == got.city
    assert min(got.before.mrr, got.at_once.mrr, got.after.mrr) > 0.6
    assert got.learned > 0.5


def test_repurposing(run):
    got = run("repurposing")
    assert got.result.mrr > 3 * got.result.baseline_mrr
    assert set(got.found["relation"]) == {"treats"}
    assert len(got.right) >= 6
    assert len(got.first_uses) > 0
    assert all("-binds->" in reason for reason in got.found["reason"][:4])


def test_gradient_descent(run):
    got = run("gradient_descent")
    torch.testing.assert_close(got.states, got.embeddings.detach(), rtol=0, atol=1e-9)
    assert got.losses[-1][1] < got.losses[0][1] / 4
    assert got.cached == [round(loss) for loss, _ in got.losses[1:4]] * 2
    assert got.result.mrr > 0.4


def test_own_model(run):
    got = run("own_model")
    assert min(got.precision, got.recall) > 0.9
    job = got.facts[got.mask.argmax()]
    assert (job.relation, job.entities[1]) == ("works_at", got.abroad.entities[got.firm])
    assert rk.Fact("parent_of", got.abroad.entities[got.parent], job.entities[0]) in got.abroad


def test_mini_batches(run):
    got = run("mini_batches")
    assert got.graph.num_facts > 490_000
    assert got.batch.num_edges < 5000
    assert got.accuracy > 0.6
    assert not torch.isin(got.test.input_id, got.test.e_id).any()


def test_nary_facts(run):
    got = run("nary_facts")
    assert got.result.by_arity["arity"].tolist() == [2, 3, 4]
    assert got.result.mrr > 0.7
    assert tuple(got.answers["entity"]) == got.fact.entities
    assert got.answers["probability"].argmin() == 0
    rules = [str(term.rule) for term in got.why.rules[:5]]
    assert all("?_1" in rule for rule in rules[:2])
    assert any(" & " in rule and rule.endswith("job(?x, ?y, ?z)") for rule in rules[2:])


def test_markov_logic(run):
    got = run("markov_logic")
    smokes, coughs, implication, friendship = got.mln.weights
    assert min(smokes, friendship) > 0
    chance = dict(zip(map(str, got.beliefs["fact"]), got.beliefs["probability"], strict=True))
    assert chance["Coughs(A)"] == pytest.approx(1 / (1 + math.exp(-coughs - implication)))
    assert chance["Coughs(A)"] == pytest.approx(0.7, abs=0.05)
    assert chance["Smokes(B)"] > chance["Smokes(C)"] > chance["Smokes(D)"] > chance["Smokes(E)"]
    assert set(got.beliefs["method"]) == {"exact"}
    assert got.why.probability == pytest.approx(chance["Smokes(B)"])
    assert (got.with_test["probability"][:4] > got.beliefs["probability"][:4]).all()
    alone = got.mln.infer(["Smokes(A)", "Friends(E, E)"], got.query).set_index("fact")
    assert got.apart["probability"][3] == pytest.approx(alone["probability"].iloc[0])


def test_messy_graph(run):
    got = run("messy_graph")
    assert got.raw.num_facts < len(got.rows)
    assert set(got.merged.entities) - got.placeholders <= set(got.true.entities)
    assert not any(got.placeholders.intersection(fact.entities) for fact in got.after["fact"])
    assert got.right[1] > got.right[0]


def test_cleaning(run):
    got = run("cleaning")
    *plain, misspelt = got.errors
    assert got.confirmed == set(plain)
    assert got.lost in set(got.second["correction"]) and got.exception not in set(
        got.second["fact"]
    )
    assert rk.Fact("born_in", "Tariq Somiton", "Sasoton") in set(got.report["fact"][:7])
    assert got.report["suspicion"][got.report["fact"] == misspelt].item() < 0.1
    assert got.cleaned.num_facts == got.graph.num_facts - len(plain)


def test_queries_and_recommendations(run):
    got = run("queries_and_recommendations")
    assert set(got.cities["entity"]) == {"Sasoton", "Livoton", "Moleton"}
    assert [witness.proved for witness in got.cities["witness"]] == [True, True, False]
    (guess,) = (step for step in got.cities["witness"][2].steps if step.status == "predicted")
    assert guess.fact in got.hidden
    assert {book[-1] for reader, book in got.loans if reader == "R0"} == {"6", "9"}
    assert {book[-1] for book in got.picks["item"]} <= {"6", "9"}
    assert {book[-1] for book in got.for_newcomer["item"]} == {"3"}
    assert set(got.unread.topk(2).indices.tolist()) == {6, 9}
