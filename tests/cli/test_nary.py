import json

import pytest

import refactor_kg as rk
from refactor_kg.cli import main

pytestmark = pytest.mark.usefixtures("few_rule_steps_throughout")

GRAPH, HIDDEN = rk.datasets.generate_world(40, nary=True).graph.split(0.15, seed=0)
DEGREE = next(fact for fact in HIDDEN.facts() if fact.relation == "degree")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, graph in (("train.tsv", GRAPH), ("test.tsv", HIDDEN)):
        rows = ("\t".join([fact.relation, *fact.entities]) + "\n" for fact in graph.facts())
        (tmp_path / name).write_text("".join(rows))

    def command(*arguments):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(list(arguments))
        return capsys.readouterr().out

    return command


def test_the_commands_take_wide_facts(run):
    method = "--method", "hypermln", "--set", "embeddings.epochs=3"
    method += "--set", "rounds=1", "--set", "rules.max_length=1"
    run("fit", "train.tsv", "--layout", "nary", *method, "-o", "m.rkg")
    model, query = rk.load("m.rkg"), rk.Fact("degree", *DEGREE.entities[:3], None)
    answers = json.loads(run("predict", "m.rkg", str(query), "--json"))
    assert [answer["entity"] for answer in answers] == model.predict(query)["entity"].tolist()
    table = run("evaluate", "m.rkg", "test.tsv", "--layout", "nary", "--by-arity")
    assert all(f"{mrr:.3f}" in table for mrr in model.evaluate(HIDDEN).by_arity["mrr"])
    why = json.loads(run("explain", "m.rkg", str(DEGREE), "--position", "1", "--json"))
    assert why["score"] == pytest.approx(model.explain(DEGREE, 1).score)
