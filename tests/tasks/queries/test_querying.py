"""`query` as users call it, on real predictors."""

import json

import pytest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.tasks.queries.answering import explainable

TEXT = "works_at(ada, ?x) & located_in(?x, ?y)"


def town(prefix, size=24):
    people = [f"{prefix}{i}" for i in range(size)]
    return [
        *(rk.Fact("works_at", name, f"{prefix}firm{i % 4}") for i, name in enumerate(people)),
        *(rk.Fact("lives_in", name, f"{prefix}town{i % 4}") for i, name in enumerate(people)),
        *(rk.Fact("located_in", f"{prefix}firm{i}", f"{prefix}town{i}") for i in range(4)),
        *(rk.Fact("studied", name, f"school{i % 2}", "maths") for i, name in enumerate(people)),
    ]


@pytest.fixture(scope="module")
def model():
    others = [
        rk.Fact("works_at", "ada", "=AT&T (UK)"),
        rk.Fact("located_in", "=AT&T (UK)", "London"),
        rk.Fact("lives_in", "bob", "qtown2"),
    ]
    return rk.LinkPredictor("rules").fit(town("p")).transfer(town("q") + others, adapt=False)


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("query") / "model.rkg")
    return str(path)


def test_a_proof_comes_first_and_reads_as_its_facts(model):
    answers = model.query(TEXT, k=3)
    assert list(answers) == ["entity", "score", "witness"]
    assert answers.witness[0].bindings == {"?y": "London", "?x": "=AT&T (UK)"}
    assert str(answers.witness[0]) == (
        'proved: works_at(ada, "=AT&T (UK)") [known] & located_in("=AT&T (UK)", London) [known]'
    )
    assert [witness.proved for witness in answers.witness] == [True, False, False]


def test_a_missing_fact_is_predicted_on_the_way(model):
    best = model.query("works_at(bob, ?firm) & located_in(?firm, ?where)", "?where").iloc[0]
    assert best.entity == "qtown2"
    assert [step[:2] for step in best.witness.steps] == [
        (rk.Fact("works_at", "bob", "qfirm2"), "predicted"),
        (rk.Fact("located_in", "qfirm2", "qtown2"), "known"),
    ]


def test_nary_atoms_and_negation(model):
    answers = model.query("studied(q1, ?x, maths) & studied(?y, ?x, maths) & !lives_in(?y, qtown1)")
    assert set(answers.entity[answers.score == 1]) == {f"q{i}" for i in range(3, 24, 4)}
    assert str(answers.witness[0]).endswith(f"!lives_in({answers.entity[0]}, qtown1) [absent]")


def test_a_query_without_answers_gives_an_empty_table(model):
    answers = model.query("?y = ada & !works_at(?y, ?x)")
    assert answers.empty
    assert list(answers) == ["entity", "score", "witness"]


def test_a_witness_without_facts_shows_its_binding(model):
    assert str(model.query("?y = ada").witness[0]) == 'proved: ?y = "ada"'


def test_an_absent_step_with_a_variable_is_no_fact_to_explain(model):
    known, absent = model.query("lives_in(?y, qtown2) & !located_in(?y, ?x)").witness[0].steps
    assert explainable(known.fact) == known.fact
    with pytest.raises(rk.RefactorKGError, match=r"located_in\(.*\?x\).*absent step"):
        explainable(absent.fact)


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["query", *arguments])
    return stop.value.code, *capsys.readouterr()


def test_the_command_prints_tables_and_json(model, path, capsys):
    expected = model.query(TEXT, k=2)
    status, table, _ = run(capsys, path, TEXT, "-k", "2")
    assert status == 0
    assert str(expected.witness[1]) in table
    records = json.loads(run(capsys, path, TEXT, "-k", "2", "--json")[1])
    assert [record["entity"] for record in records] == list(expected.entity)
    assert records[0]["witness"]["proved"] is True
    assert rk.Fact.parse(records[0]["witness"]["steps"][0]["fact"]) in model.graph


def test_the_command_writes_files(path, capsys, tmp_path):
    for name in ("found.csv", "found.jsonl"):
        run(capsys, path, TEXT, "--target", "x", "-k", "1", "-o", str(tmp_path / name))
    assert "\n'=AT&T (UK),1.0," in (tmp_path / "found.csv").read_text()
    assert json.loads((tmp_path / "found.jsonl").read_text())["witness"]["proved"] is True


def test_the_command_names_the_option_that_settles_a_refusal(path, capsys):
    status, _, message = run(capsys, path, "works_at(ada, ?x)")
    assert status == 1
    assert "--target" in message


def test_a_witness_shows_probabilities_and_never_the_search_s_values(model):
    text = "works_at(bob, ?x) & located_in(?x, ?y) & !lives_in(ada, ?y)"
    assert "[predicted]" in str(model.query(text, k=1).witness[0])
    for witness in model.query(text, k=3, probabilities=True).witness:
        chances = model.classify([step.fact for step in witness.steps])["probability"]
        for step, chance, own in zip(witness.steps, chances, witness.probabilities, strict=True):
            assert own == pytest.approx(1 - chance if step.status == "absent" else chance, abs=1e-5)
            assert step.status == "known" or f"probability {own:.3g}]" in str(witness)
        assert witness.to_dict()["steps"][0]["probability"] == witness.probabilities[0]
