"""The loop through a spreadsheet."""

import json
from pathlib import Path

import pytest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.io.writing import RESULTS, write_table

NAMES = ["-5", "007", "=x", "SEPT2", "12345678901234567890", "1E5", "a;b, c", "Zoë"]
FACTS = [(name, "-r", f"c{i % 2}") for i, name in enumerate([*NAMES, "01", "1"])]


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    return stop.value.code


def update(*arguments):
    return run("update", "model.rkg", "-o", "new.rkg", *arguments)


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor().fit([*FACTS, ("c0", "s", "c1")], adapt=False)


@pytest.fixture(autouse=True)
def inside(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.rkg")


def test_awkward_names_survive_in_the_fact_column():
    facts = [rk.Fact("-r", name, f"c{1 - i % 2}") for i, name in enumerate(NAMES)]
    words = ["Yes", "no ", "YES", "no", "yes", "no", "yes", ""]
    rows = [[f, "2-Sep", "#NAME?", "1.2E+19", w] for f, w in zip(facts, words, strict=True)]
    write_table(
        Path("r.csv"), ["fact", "head", "relation", "tail", "verdict"], rows, RESULTS, False
    )
    assert update("--verdicts", "r.csv") == 0
    chances = list(rk.load("new.rkg").classify(facts)["probability"])
    assert chances[:7] == [1, 0, 1, 0, 1, 0, 1]
    assert 0 < chances[7] < 1


def test_without_that_column_names_are_recovered_from_excel_s_forms():
    rows = "head;relation;tail;probability;verdict\r\n7;'-r;c0;0,5;yes\r\n'=x;'-r;c1;0,4;no\r\n;;;;"
    Path("r.csv").write_text(rows, "utf-8-sig")
    assert update("--verdicts", "r.csv") == 0
    facts = [("007", "-r", "c0"), ("=x", "-r", "c1")]
    assert list(rk.load("new.rkg").classify(facts)["probability"]) == [1, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c0,s,c0,maybe", "yes, no or empty"),
        ("2-Sep,s,c0,yes", "2-Sep"),
        ("1,s,c0,yes", "Keep the column fact"),
        ("c1,s,c0,no", "opposite verdict"),
    ],
)
def test_a_doubtful_row_is_an_error_with_its_line(row, message, capsys):
    Path("r.csv").write_text(f"head,relation,tail,verdict\nc1,s,c0,yes\n{row}\n")
    assert update("--verdicts", "r.csv") != 0
    printed = capsys.readouterr().err
    assert "line 3" in printed and message in printed
    assert not Path("new.rkg").exists()


def test_files_of_facts_and_the_labels_of_new_entities(capsys):
    Path("add.tsv").write_text("Q1\ts\tc0\n")
    Path("labels.csv").write_text("id,name\nQ1,Ada\n")
    Path("remove.tsv").write_text("c0\ts\tc1\n")
    Path("false.csv").write_text("head,relation,tail,label\nc1,s,c0,0\n")
    files = "--add add.tsv --entities labels.csv --remove remove.tsv --reject false.csv --json"
    assert update(*files.split()) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"added": 1, "removed": 1}.items()
    assert list(rk.load("new.rkg").classify(["s(Ada, c0)", "s(c1, c0)"])["probability"]) == [1, 0]


def test_a_relation_query_is_written_as_facts():
    assert (
        run("predict", "model.rkg", "?(c0, c1)", "--include-known", "-k", "1", "-o", "f.tsv") == 0
    )
    assert rk.read_facts("f.tsv").facts() == [rk.Fact("s", "c0", "c1")]


@pytest.mark.filterwarnings("ignore::refactor_kg.errors.InputWarning")
@pytest.mark.parametrize("option", ["--remove", "--reject"])
@pytest.mark.parametrize("words", [("yes", "no", ""), ("yes", "", ""), ("", "", "")])
def test_a_reviewed_sheet_loses_only_the_facts_marked_false(model, option, words):
    facts = [rk.Fact("-r", name, "c0") for name in ("-5", "=x", "01")]
    rows = list(zip(facts, words, strict=True))
    write_table(Path("r.csv"), ["fact", "verdict"], rows, RESULTS, False)
    update(option, "r.csv")
    left = rk.load("new.rkg").graph if Path("new.rkg").exists() else model.graph
    assert [fact in left for fact in facts] == [any(words) and word != "no" for word in words]


def test_verdicts_and_removals_count_in_one_call():
    Path("r.csv").write_text('fact,verdict\n"s(c1, c0)",yes\n"s(c0, c1)",no\n')
    Path("remove.tsv").write_text("007\t-r\tc1\n")
    assert update("--verdicts", "r.csv", "--remove", "remove.tsv") == 0
    chances = rk.load("new.rkg").classify(["s(c1, c0)", "s(c0, c1)", ("007", "-r", "c1")])
    assert list(chances["probability"][:2]) == [1, 0] and 0 < chances["probability"][2] < 1


def test_similar_prints_what_python_gives(model, capsys):
    assert run("similar", "model.rkg", "007", "-k", "3", "--json") == 0
    names = [row["entity"] for row in json.loads(capsys.readouterr().out)]
    assert names == list(model.similar("007", 3)["entity"]) and len(names) == 3
    assert run("similar", "model.rkg", "nobody") == 1


def test_verdicts_are_the_words_that_any_table_takes():
    Path("r.csv").write_text('fact,verdict\n"s(c1, c0)",TRUE\n"s(c0, c1)",n\n')
    assert run("update", "model.rkg", "--verdicts", "r.csv", "-o", "model.rkg", "--overwrite") == 0
    assert list(rk.load("model.rkg").classify(["s(c1, c0)", "s(c0, c1)"])["probability"]) == [1, 0]


def test_an_empty_file_is_no_review():
    Path("r.csv").touch()
    assert update("--verdicts", "r.csv") == 1
