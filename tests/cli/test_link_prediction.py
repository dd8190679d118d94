import csv
import io
import json
import signal
import subprocess
import sys
from contextlib import redirect_stdout

import pytest

import refactor_kg as rk
from refactor_kg.cli import main

QUICK = ["--set", "network.steps=4", "--set", "embeddings=none"]
AWKWARD = ["=cmd|' /C calc'!A0", "\x1b[31m[bold]red", 'tab\t"quote', "北京"]


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    new, test = rk.datasets.generate_world(40, population=1).graph.split(0.1, seed=0)
    new += rk.KnowledgeGraph.from_facts([(name, "lives_in", "rome") for name in ["ada", *AWKWARD]])
    graphs = {"train": rk.datasets.generate_world(40).graph, "new": new, "test": test}
    for name, graph in graphs.items():
        graph.to_pandas().to_csv(folder / f"{name}.csv", index=False)
    assert run("fit", folder / "train.csv", "-o", folder / "model.rkg", *QUICK) == 0
    assert run("transfer", folder / "model.rkg", folder / "new.csv", "-o", folder / "new.rkg") == 0
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_commands_agree_with_the_library(capsys):
    model = rk.load("new.rkg")
    assert run("predict", "new.rkg", "born_in(ada, ?)", "-k", 3, "--json") == 0
    rows, expected = json.loads(capsys.readouterr().out), model.predict("born_in(ada, ?)", k=3)
    assert [[row[name] for name in expected] for row in rows] == expected.values.tolist()
    assert run("evaluate", "new.rkg", "test.csv", "--json") == 0
    assert json.loads(capsys.readouterr().out)["mrr"] == model.evaluate("test.csv").mrr
    assert run("evaluate", "new.rkg", "test.csv", "--negatives", 9, "--by-relation") == 0
    assert "9 sampled negatives" in capsys.readouterr().out


def test_complete_and_explain(folder, capsys):
    unhurried = "--max-minutes", 60
    assert run("complete", "new.rkg", "-k", 4, "-o", "found.tsv") == 0
    assert run("complete", "new.rkg", "-k", 2, "--exclude", "found.tsv", "--json", *unhurried) == 0
    expected = list(rk.load("new.rkg").complete(k=6)["fact"])
    assert rk.read_facts("found.tsv").facts() == expected[:4]
    assert [row["fact"] for row in json.loads(capsys.readouterr().out)] == list(
        map(str, expected[4:])
    )
    (folder / "labels.csv").write_text("\ufeffada,<script>Ada</script>\r\n", encoding="utf-8")
    page = ["--html", "why.html", "--labels", "labels.csv"]
    assert run("explain", "new.rkg", "born_in(ada, rome)", "--json", *page) == 0
    assert (
        json.loads(capsys.readouterr().out)
        == rk.load("new.rkg").explain("born_in(ada, rome)").to_dict()
    )
    html = (folder / "why.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;Ada" in html
    assert "<script" not in html


@pytest.mark.parametrize(
    ("content", "status"),
    [("ada;Lady, Ada", 0), ("a title\nada\tLady, Ada", 0), ("Lady Ada,ada", 1)],
)
def test_labels_take_any_separator_but_must_name_the_graph(folder, content, status):
    (folder / "labels.txt").write_text(content, encoding="utf-8")
    page = ["--html", "labelled.html", "--labels", "labels.txt"]
    assert run("explain", "new.rkg", "born_in(ada, rome)", *page) == status
    assert status or "Lady, Ada" in (folder / "labelled.html").read_text(encoding="utf-8")


def test_names_outside_the_output_s_encoding_are_escaped():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)) as pipe:
        assert run("predict", "new.rkg", "married_to(ada, ?)", "-k999") == 0
    assert rb"\u5317\u4eac" in pipe.buffer.getvalue()


def test_rules_are_listed_exported_and_edited(capsys):
    assert (
        run("rules", "new.rkg", "--relation", "married_to", "-k", 3, "--json", "--mln", "top.mln")
        == 0
    )
    listed = [row["rule"] for row in json.loads(capsys.readouterr().out)]
    assert list(map(str, rk.MarkovLogicNetwork.read("top.mln").formulas)) == listed
    assert run("rules", "new.rkg", "--remove", listed[0], "--save", "edited.rkg") == 0
    assert listed[0] not in set(rk.load("edited.rkg").rules["rule"])


def test_names_stay_text_in_the_terminal(capsys):
    assert run("predict", "new.rkg", "married_to(ada, ?)", "-k", 999) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert "\\x1b[31m[bold]red" in printed


def test_names_are_no_formulas_in_csv(folder):
    assert run("predict", "new.rkg", "married_to(ada, ?)", "-k", 999, "-o", "out.csv") == 0
    with (folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert {f"'{AWKWARD[0]}", "北京"} <= {row["entity"] for row in csv.DictReader(file)}


@pytest.mark.parametrize("name", ["out.tsv", "out.jsonl"])
def test_exact_outputs_read_back(name):
    assert run("predict", "new.rkg", "married_to(ada, ?)", "-k", 999, "-o", name) == 0
    others = set(rk.load("new.rkg").graph.entities) - {"ada"}
    expected = {rk.Fact("married_to", "ada", other) for other in others}
    assert set(rk.read_facts(name).facts()) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "train.csv", "-o", "no/such/folder.rkg"], "Can't write"),
        (["fit", "train.csv", "-o", "."], "folder"),
        (["fit", "train.csv", "-o", "train.csv"], "would be lost"),
        (["fit", "train.csv", "-o", "test.csv"], "would be lost"),
        (["fit", "absent.csv", "-o", "x.rkg"], "absent.csv"),
        (["fit", "model.rkg", "-o", "x.rkg"], "a model as data"),
        (["fit", "train.csv", "-o", "x.rkg", "--set", "dept=2"], "NAME=VALUE"),
        (["evaluate", "train.csv", "test.csv"], "isn't a refactor_kg model"),
        (["predict", "new.rkg", "born_in(adda, ?)"], "Did you mean 'ada'"),
        (["predict", "new.rkg", "born_in(ada, ?"], "column"),
        (["predict", "new.rkg", "born_in(ada, ?)", "-o", "out.xlsx"], ".tsv"),
        (["rules", "new.rkg", "--add", "born_in(?x, ?y) => lives_in(?x, ?y)"], "--save"),
        (["explain", "new.rkg", "born_in(ada, rome)", "--html", "new.rkg"], "would be lost"),
        (["evaluate", "model.rkg", "test.csv"], "transfer"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(arguments, message, capsys):
    assert run(*arguments) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err[:7]) == ("", "Error: ")
    assert message in printed.err


def test_help_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "refactor_kg", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_saves_the_best_model_so_far():
    arguments = ["fit", "train.csv", "-o", "cut.rkg", "--json", "--method", "refactor"]
    with subprocess.Popen(
        [sys.executable, "-m", "refactor_kg", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"validation MRR" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate()[0])["stopped_by"] == "interrupt"
    assert rk.load("cut.rkg").graph.num_facts == rk.read_facts("train.csv").num_facts


def test_the_demo_says_that_its_data_is_generated_and_finds_hidden_facts(capsys):
    assert run("demo", "--people", 60) == 0
    printed = capsys.readouterr().out
    assert "generated" in printed
    assert "Such paths end in a known fact" in printed.split("Ask why")[1]
    assert float(printed.split("MRR ")[1].split()[0]) > 0.3


@pytest.mark.parametrize("name", ["mine.tsv", "mine.csv", "mine.jsonl.gz", "mine.parquet"])
def test_every_table_command_overwrites_on_request(name, folder, capsys):
    rk.write_facts(rk.KnowledgeGraph.from_facts(["r(a, b)"]), name)
    predict = "predict", "new.rkg", "born_in(ada, ?)", "-o", name
    assert run(*predict) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert rk.read_facts(name).facts() == [rk.Fact("r", "a", "b")]
    assert run(*predict, "--overwrite") == 0
    for command in (["complete"], ["rules"], ["query", "lives_in(ada, ?y)"]):
        assert run(command[0], "new.rkg", *command[1:], "-k", 2, "-o", name, "--overwrite") == 0
    assert run(*predict, "--overwrite") == 0
    assert rk.read_facts(name).num_facts == 10
