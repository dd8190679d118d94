import csv
import json

import pytest

import refactor_kg as rk
from refactor_kg.cli import main

ODD = "=\x1b[31mred"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["audit", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


@pytest.fixture
def path(tmp_path):
    rows = [f"n{i}\tnext\tn{i + 1}" for i in range(30)] + [
        f"{ODD}\tnext\t{ODD}",
        f"{ODD}\tnext\tn0",
    ]
    (tmp_path / "facts.tsv").write_text("\n".join(rows))
    return tmp_path / "facts.tsv"


def test_people_get_twenty_rows_in_which_names_stay_text(path, capsys):
    status, table, _ = run(capsys, path)
    assert status == 0 and len(table.splitlines()) == 2 + 20
    assert "never joins an entity to itself" in table and "\x1b" not in table


def test_a_narrow_terminal_gets_whole_reasons(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    relation = "is_followed_by_" * 8
    rows = [f"n{i}\t{relation}\tn{i + 1}" for i in range(30)] + [f"n3\t{relation}\tn3"]
    (path := tmp_path / "long.tsv").write_text("\n".join(rows))
    assert f"  {relation} never joins an entity to itself elsewhere\n" in run(capsys, path)[1]


@pytest.mark.usefixtures("few_audit_steps")
def test_programs_get_every_fact(path, capsys):
    _, text, _ = run(capsys, path, "--json", "-o", saved := path.with_name("report.tsv"))
    facts = [rk.Fact.parse(row["fact"]) for row in json.loads(text)]
    assert set(facts) == set(rk.read_facts(path).facts())
    assert rk.read_facts(saved).facts() == facts
    assert len(json.loads(run(capsys, path, "--json", "-k", 3, "--method", "quick")[1])) == 3


def test_a_sheet_has_corrections_and_room_for_verdicts_but_no_trusted_fact(path, capsys):
    (trusted := path.with_name("trusted.tsv")).write_text("n0\tnext\tn1\nn1\tnext\tn2\n")
    options = "--corrections", "--trusted", trusted
    sheet = path.with_name("review.csv")
    assert run(capsys, path, *options, "-o", sheet)[0] == 0
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert list(rows[0]) == ["fact", "suspicion", "reason", "correction", "verdict"]
    assert len(rows) == 30 and "next(n0, n1)" not in {row["fact"] for row in rows}
    assert {row["verdict"] for row in rows} == {rows[-1]["correction"]} == {""}
    assert "None" not in run(capsys, path, *options)[1]
    assert "would be lost" in run(capsys, path, *options, "-o", trusted)[2]


def test_the_input_is_never_overwritten(path, capsys):
    before = path.read_text()
    status, _, message = run(capsys, path, "-o", path)
    assert status == 1 and "would be lost" in message and path.read_text() == before


@pytest.mark.usefixtures("few_audit_steps")
def test_a_fact_without_a_correction_has_empty_cells(path, capsys):
    (labels := path.with_name("labels.tsv")).write_text("id\tlabel\nn0\tfirst\nn1\tsecond\n")
    saved = path.with_name("report.csv")
    assert run(capsys, path, "--entities", labels, "--corrections", "-o", saved)[0] == 0
    rows = list(csv.DictReader(saved.read_text("utf-8-sig").splitlines()))
    assert {row["correction_label"] for row in rows if not row["correction"]} == {""}


def test_a_model_s_graph_can_be_audited(path, capsys):
    rk.LinkPredictor().fit(path, adapt=False).save(model := path.with_name("model.rkg"))
    options = "--json", "--method", "quick"
    assert run(capsys, model, *options)[1] == run(capsys, path, *options)[1]
