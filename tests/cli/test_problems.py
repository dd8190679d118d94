import re
import warnings

import pytest
from typer.main import get_command

from refactor_kg.cli import app, main
from refactor_kg.errors import InputError, InputWarning, Remedy

COMMANDS = get_command(app).commands


def flags_of(name):
    return {flag for p in COMMANDS[name].params for flag in (*p.opts, *p.secondary_opts)}


def flags_in(text):
    return set(re.findall(r"--[a-z-]+", text))


@pytest.fixture
def failure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "likes.csv").write_text("user,item\nann,Up\nbob,Up\n")

    def run(line, content=""):
        (tmp_path / "in.csv").write_text(content)
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert stop.value.code == 1
        return capsys.readouterr().err

    return run


@pytest.fixture
def with_every_remedy(failure, monkeypatch):
    """What a command prints if it warns and fails as soon as it starts."""

    def start():
        warnings.simplefilter("always")
        warnings.warn(InputWarning("Odd.", *Remedy), stacklevel=1)
        raise InputError("Wrong.", *Remedy)

    monkeypatch.setattr("refactor_kg.cli.startup.HEAVY", "never imported")
    monkeypatch.setattr("refactor_kg.cli.startup._import_for_good", start)

    def run(name):
        required = [p for p in COMMANDS[name].params if p.required]
        words = [f"{p.opts[0]} x" if p.opts[0].startswith("-") else "x" for p in required]
        return failure(" ".join([name, *words]))

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_names_only_flags_that_it_has(name, with_every_remedy):
    warning, error = with_every_remedy(name).split("Error: Wrong.")
    assert warning.startswith("Warning: Odd.")
    assert flags_in(warning) == flags_in(error) <= flags_of(name)


def test_every_remedy_has_a_flag_on_some_command(with_every_remedy):
    assert len(set().union(*(flags_in(with_every_remedy(n)) for n in COMMANDS))) == len(Remedy)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fit in.csv -o out.rkg", {"--layout", "--columns", "--sep", "--skip-bad-rows"}),
        (
            "recommend likes.csv -g in.csv",
            {"--graph-columns", "--graph-key", "--graph-sep", "--skip-bad-rows"},
        ),
    ],
)
def test_a_short_row_names_the_flags_for_its_file(line, expected, failure):
    message = failure(line, "a,r,b\nb,r,c\ncolumns=,r\n")
    assert "'columns='" in message
    assert flags_in(message) == expected <= flags_of(line.split()[0])


def test_a_name_that_looks_like_an_option_triggers_nothing(failure):
    message = failure("fit sep=columns=.csv -o out.rkg")
    assert "sep=columns=.csv" in message
    assert not flags_in(message) and "Options go to" not in message
