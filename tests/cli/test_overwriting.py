"""Every output against every kind of file, through the commands, which call the Python API."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.errors import InputError

RELEASED = Path(__file__).parents[1] / "model_files/format-1"
QUICK = "--method distmult --set epochs=1 --set channels=4"
WRITERS = {
    "link predictor": f"fit facts.tsv {QUICK} -o",
    "recommender": "recommend shop.rkg --save",
    "page": "infer a.mln a.db --explain Wet(A) --html",
    "network": "infer a.mln --train a.db --l2 1 --save",
    "results": "infer a.mln a.db -q Wet -o",
}
OUT = Path("out.parquet")  # The name doesn't matter, except that a table needs a format.


def run(line, *more):
    with pytest.raises(SystemExit) as stop:
        main([*line.split(), *map(str, more)])
    return stop.value.code


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("facts.tsv").write_text("a\tr\tb\nb\tr\tc\nc\tr\td\n")
    Path("a.mln").write_text("Wet(day)\nRain(day)\n1 Rain(d) => Wet(d)")
    Path("a.db").write_text("Rain(A)\nRain(B)\nRain(C)\nWet(B)")
    shutil.copyfile(RELEASED / "affinity.rkg", "shop.rkg")
    shutil.copyfile(RELEASED / "rules.rkg", "rules.rkg")


@pytest.mark.parametrize("kind", WRITERS)
def test_an_output_replaces_its_own_kind_alone(kind):
    assert run(WRITERS[kind], OUT) == run(WRITERS[kind], OUT) == 0
    before = OUT.read_bytes()
    assert [run(WRITERS[other], OUT) for other in WRITERS if other != kind] == [1] * 4
    assert OUT.read_bytes() == before


@pytest.mark.parametrize(
    "line",
    [
        *WRITERS.values(),
        "transfer rules.rkg facts.tsv -o",
        "rules rules.rkg -k 1 --mln",
        "rules rules.rkg -k 1 -o",
    ],
)
def test_the_users_file_needs_the_option(line, capsys):
    OUT.write_text("mine")
    assert run(line, OUT) == 1
    message = capsys.readouterr().err
    assert message.startswith("Error: ") and message.endswith(": --overwrite\n")
    assert OUT.read_text() == "mine"
    assert run(line, OUT, "--overwrite") == 0
    assert OUT.read_bytes() != b"mine"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("kind", ["page", "network"])
@pytest.mark.parametrize("edit", [lambda text: text.replace(b"Wet", b"Dry"), lambda t: t + b"x"])
def test_an_edited_file_is_the_users(kind, edit):
    assert run(WRITERS[kind], OUT) == 0
    OUT.write_bytes(edit(OUT.read_bytes()))
    assert run(WRITERS[kind], OUT) == 1


def test_a_reviewed_table_is_the_users_though_it_keeps_its_metadata():
    assert run(WRITERS["results"], OUT) == 0
    assert list(pd.read_parquet(OUT)["fact"]) == ["Wet(A)", "Wet(C)"]
    pq.write_table(pq.read_table(OUT).slice(1), OUT)
    assert run(WRITERS["results"], OUT) == 1


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.jsonl", "t.nt"])
def test_a_plain_table_is_never_taken_for_ours(name):
    graph = rk.read_facts("facts.tsv")
    rk.write_facts(graph, name)
    with pytest.raises(InputError, match="overwrite=True"):
        rk.write_facts(graph, name)
    rk.write_facts(graph, name, overwrite=True)


@pytest.mark.parametrize("name", ["t.parquet", "t.parquet.gz"])
def test_facts_are_no_results(name):
    for _ in range(2):
        rk.write_facts(rk.read_facts("facts.tsv"), name)
    assert run(WRITERS["results"], name) == 1


def test_released_models_are_recognised():
    assert run(WRITERS["link predictor"], "rules.rkg") == 0
    rk.load("shop.rkg").save("shop.rkg")


def test_a_checkpoint_follows_the_rule():
    Path("notes").write_text("mine")
    line = f"{WRITERS['link predictor']} m.rkg --checkpoint notes"
    assert run(line) == 1
    assert Path("notes").read_text() == "mine"
    assert run(line, "--overwrite") == 0


@pytest.mark.parametrize(
    "line",
    [
        "fit facts.tsv -o facts.tsv",
        "fit facts.tsv -o m.rkg --checkpoint facts.tsv",
        "transfer rules.rkg facts.tsv -o m.rkg --checkpoint rules.rkg",
        "rules rules.rkg --mln t.tsv -o ./t.tsv",
    ],
)
def test_the_option_gives_up_no_input_and_no_other_output(line):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line, "--overwrite") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        "transfer rules.rkg facts.tsv -o rules.rkg",
        "update rules.rkg --add facts.tsv -o ./rules.rkg",
        "rules rules.rkg --remove x --save rules.rkg",
    ],
)
def test_a_model_is_changed_in_place_only_on_request(line, capsys):
    assert run(line) == 1
    assert capsys.readouterr().err.endswith(": --overwrite\n")
    assert Path("rules.rkg").read_bytes() == (RELEASED / "rules.rkg").read_bytes()
