"""Commands take and show the labels of a model's graph."""

import pytest

import refactor_kg as rk
from refactor_kg.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    assert stop.value.code == 0


@pytest.fixture(scope="module")
def model():
    facts = [(f"Q{i}", relation, f"C{i % 3}") for i in range(9) for relation in ("P1", "P2")][:-1]
    labels = {"Q8": "Ada", "C2": "Rome\x1b[31m", "P1": "born in", "P2": "lives in"}
    graph = rk.KnowledgeGraph.from_facts(facts).with_labels(labels)
    return rk.LinkPredictor().fit(graph, adapt=False)


@pytest.fixture(autouse=True)
def inside(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.rkg")


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "lives in(Ada, ?)"],
        ["complete", "--relation", "lives in"],
        ["query", "born in(Ada, ?y)"],
        ["explain", "lives in(Ada, C2)", "--details"],
        ["rules", "-k", "99"],
    ],
)
def test_labels_are_printed_as_text(arguments, capsys):
    run(arguments[0], "model.rkg", *arguments[1:])
    printed = capsys.readouterr().out
    assert "Rome" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("arguments", [["predict", "lives in(Ada, ?)"], ["complete"]])
def test_written_suggestions_are_read_back_by_name(arguments):
    run(arguments[0], "model.rkg", *arguments[1:], "-k", "1", "-o", "found.tsv")
    assert rk.read_facts("found.tsv").facts() == [rk.Fact("P2", "Q8", "C2")]
