import json
from pathlib import Path

import pytest

from refactor_kg.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.mln").write_text("Wet(day)\nRain(day)\nRain(d) => Wet(d)")
    Path("train.db").write_text("Rain(1)\nRain(2)\nRain(3)\nRain(4)\nWet(1)\nWet(2)\nWet(3)")
    Path("test.db").write_text("Rain(Monday)")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(["infer", *line.split()])
        return stop.value.code, *capsys.readouterr()

    return run


def test_learn_save_infer_and_explain(run):
    assert run("a.mln --train train.db --train-query Wet --l2 0 --save b.mln")[0] == 0
    (row,) = json.loads(run("b.mln test.db -q Wet --json")[1])
    assert (row["fact"], row["probability"]) == ("Wet(Monday)", pytest.approx(0.75))
    assert "True" in run("b.mln test.db -q Wet --most-probable")[1]
    assert "1. Rain(Monday)" in run("b.mln test.db --explain Wet(Monday) --html a.html")[1]
    assert "+1.099  Rain(Monday)" in run("b.mln test.db --explain Wet(Monday) --details")[1]
    assert "<svg" in Path("a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.mln test.db", "--query"),
        ("a.mln test.db -q Wet", "no weight"),
        ("a.mln test.db -q wet", "'Wet'"),
        ("a.mln test.db -q Wet --l2 0", "need --train"),
        ("a.mln none.db -q Wet", "can't read"),
        ("a.mln --train train.db --save a.mln", "would be lost"),
    ],
)
def test_mistakes(run, line, message):
    status, _, errors = run(line)
    assert status == 1
    assert message in errors
