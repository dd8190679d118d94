import copy
import json
import logging
from contextlib import contextmanager
from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.optimizer import register_optimizer_step_pre_hook

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.cli import main
from refactor_kg.errors import InputError
from refactor_kg.tasks.link_prediction import saving
from refactor_kg.training import ResumableBatches
from refactor_kg.training.journal import Journal

pytestmark = pytest.mark.usefixtures("few_rule_steps")

GRAPH, NEW_GRAPH = (rk.datasets.generate_world(20, population=n).graph for n in range(2))
RULES = models.Rules(max_length=2, max_rules=20)
SMALL = models.DistMult(16, batch_size=32, epochs=4)
EMBEDDINGS = models.ComplEx(16, batch_size=32, epochs=2)
QUICK = {
    "hybrid": models.Hybrid(models.Pretrained(2, steps=6), RULES, EMBEDDINGS),
    "hybrid, conditional": models.Hybrid(models.Conditional(2, steps=6), RULES, EMBEDDINGS),
    "pretrained": models.Pretrained(2, steps=10),
    "rules": RULES,
    "conditional": models.Conditional(2, steps=14),
    "refactor": models.ReFactor(2, channels=16, steps=7),
    "refactor, unbounded": models.ReFactor(None, channels=16, steps=9),
    "distmult": SMALL,
    "complex": models.ComplEx(16, batch_size=32, epochs=3),
    "ram": models.RAM(8, batch_size=32, epochs=3),
    "hype": models.HypE(16, batch_size=32, epochs=3),
    "hypergraph": models.HypergraphGNN(channels=16, steps=13),
    "hypermln": models.HyperMLN(models.RAM(8, batch_size=32, epochs=4), RULES, rounds=2),
    "query2box": models.Query2Box(16, 8, batch_size=16, steps=13),
    "transe": models.TransE(channels=16, epochs=3),
    "transh": models.TransH(channels=16, epochs=3),
    "neuran": models.NeuRAN(channels=16, epochs=3),
    "pyg": models.PyG("RotatE", channels=16, epochs=3),
}
STAGES = dict.fromkeys(QUICK, 2) | dict.fromkeys(["pretrained", "conditional", "refactor"], 1)
STAGES |= {"hybrid": 3, "hybrid, conditional": 5, "hypermln": 5}


class Killed(BaseException):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


@contextmanager
def before_each_step(action):
    """`action` gets the number of steps that have been taken."""
    taken = []

    def watch(optimizer, *_):
        if not isinstance(optimizer, torch.optim.LBFGS):  # That one mixes and calibrates.
            action(len(taken))
            taken.append(None)

    with register_optimizer_step_pre_hook(watch):
        yield taken


def fit(checkpoint=None, method=SMALL, graph=GRAPH, seed=0, **options):
    return rk.LinkPredictor(method, seed).fit(graph, checkpoint=checkpoint, **options)


def kill(train, path, after):
    def die(steps):
        if steps == after:
            raise Killed

    with before_each_step(die), pytest.raises(Killed):
        train(rk.Checkpoint(path, every_seconds=0))


def assert_same(model, expected, folder):
    for name, one in {"model": model, "expected": expected}.items():
        one.save(folder / name)
    assert (folder / "model").read_bytes() == (folder / "expected").read_bytes()
    assert model.history == expected.history


def assert_survives_kills(train, path, stages):
    """Die in the middle of each stage, and resume from there."""
    starts, begin = [], Journal.begin

    def note_start(journal, title):
        if title.endswith(("selecting", "putting back")):  # The other stages have no steps.
            starts.append(len(taken))
        return begin(journal, title)

    with before_each_step(lambda _: None) as taken, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "begin", note_start)
        unbroken = train(None)
    if unbroken.method.name == "hybrid" and "embeddings" not in unbroken.recipe.parts:
        stages -= 1  # They showed no gain, so nothing was put back into them.
    assert len(starts) == stages
    done = 0
    for start, stop in zip(starts, [*starts[1:], len(taken)], strict=True):
        middle = min((start + stop + 1) // 2, stop - 1)
        kill(train, path, after=middle - done)
        done = middle
    with before_each_step(lambda _: None) as rest:
        resumed = train(path)
    assert not path.exists()
    assert_same(resumed, unbroken, path.parent)
    assert len(rest) <= len(taken) - done + stages  # A pass that carries state is done again.


def test_every_method_is_tried():
    assert {method.name for method in QUICK.values()} == set(models.METHODS)


@pytest.mark.parametrize("name", QUICK)
def test_a_run_killed_in_every_stage_ends_as_one_without_a_checkpoint(name, path):
    assert_survives_kills(lambda kept: fit(kept, QUICK[name]), path, STAGES[name])


@pytest.mark.parametrize("name", ["pretrained", "conditional"])
def test_a_transfer_resumes_but_only_from_the_same_model(name, path):
    source = fit(method=QUICK[name])
    assert_survives_kills(lambda kept: source.transfer(NEW_GRAPH, checkpoint=kept), path, 1)
    kill(lambda kept: source.transfer(NEW_GRAPH, checkpoint=kept), path, after=3)
    other = fit(method=source.method, graph=NEW_GRAPH + GRAPH)
    with pytest.raises(InputError, match="model to start from"):
        other.transfer(NEW_GRAPH, checkpoint=path)
    with rk.Checkpoint(path) as unused:
        source.transfer(GRAPH, adapt=False, checkpoint=unused)
    assert path.exists()


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(1, 30))
def test_a_stream_goes_on_from_any_place(lengths, taken):
    def stream(batches):
        random = batches.generator
        parts = [batches.passes(lambda n=n: torch.randperm(n, generator=random)) for n in lengths]
        turns = batches.passes(lambda: parts)
        return ((int(next(part)), float(torch.rand((), generator=random))) for part in turns)

    first = stream(batches := ResumableBatches(torch.Generator().manual_seed(taken)))
    list(islice(first, taken))
    resumed = ResumableBatches(torch.Generator())
    resumed.load_state_dict(copy.deepcopy(batches.state_dict()))
    assert list(islice(stream(resumed), 20)) == list(islice(first, 20))


def test_ctrl_c_gives_a_model_and_a_checkpoint_of_that_very_step(path, ctrl_c):
    with before_each_step(lambda steps: steps == 6 and ctrl_c()):
        assert fit(path).history.stopped_by == "interrupt"
    with before_each_step(lambda _: None) as rest:
        resumed = fit(path)
    with before_each_step(lambda _: None) as all_steps:
        assert_same(resumed, fit(), path.parent)
    assert len(rest) == len(all_steps) - 7


def test_by_default_quick_steps_are_not_each_written(path):
    seen = set()
    with before_each_step(lambda _: path.exists() and seen.add(path.read_bytes())) as taken:
        fit(path)
    assert 1 <= len(seen) < len(taken) / 4


def test_a_resumed_run_keeps_to_its_own_max_minutes(path):
    endless = models.DistMult(16, epochs=10**7)
    kill(lambda kept: fit(kept, endless), path, after=3)
    history = fit(path, endless, max_minutes=0.002).history
    assert history.stopped_by == "max_minutes"
    assert history.checks[0][0] > 3
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"graph": NEW_GRAPH}, "graph"),
        ({"graph": GRAPH.with_entities(["hermit"])}, "graph"),
        ({"seed": 1}, "seed"),
        ({"method": QUICK["ram"]}, "method"),
        ({"method": models.DistMult(16, batch_size=32, epochs=5)}, "choice of hyper-parameters"),
        ({"valid": [(GRAPH.entities[1], GRAPH.relations[0], GRAPH.entities[1])]}, "set of valid"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(path, change, named):
    kill(fit, path, after=2)
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"run with another {named}"):
        fit(path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["facts", "model", "pickle", "truncated", "flipped"])
def test_any_other_file_is_refused_and_kept(path, kind):
    kill(fit, path, after=2)
    whole = path.read_bytes()
    {
        "facts": lambda: path.write_text("ada\tknows\tbob\n"),
        "model": lambda: fit().save(path, overwrite=True),
        "pickle": lambda: torch.save({"step": 1}, path),
        "truncated": lambda: path.write_bytes(whole[:-9]),
        "flipped": lambda: path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1])),
    }[kind]()
    before = path.read_bytes()
    message = "Can't resume" if kind == "flipped" else r"Checkpoint\(path, overwrite=True"
    with pytest.raises(rk.RefactorKGError, match=message):
        fit(path)
    assert path.read_bytes() == before


def test_a_file_that_appears_meanwhile_is_neither_overwritten_nor_removed(path, caplog):
    with before_each_step(lambda steps: steps == 3 and path.write_text("notes")):
        fit(rk.Checkpoint(path, every_seconds=0))
    assert path.read_text() == "notes"
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1


def test_unusable_paths_are_refused_before_training(path):
    for bad in (path.parent, path / "inside", 7):
        with before_each_step(pytest.fail), pytest.raises(InputError):
            fit(bad)
    with pytest.raises(InputError, match="every_seconds"):
        rk.Checkpoint(path, every_seconds=-1)


def test_a_checkpoint_is_no_model(path):
    kill(fit, path, after=2)
    with pytest.raises(rk.RefactorKGError, match="unfinished training"):
        rk.load(path)


def test_the_commands_remove_it_only_once_the_model_is_saved(path, monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*arguments, "--checkpoint", path.name])
        return stop.value.code

    def full_disk(*_):
        raise InputError("No space left.")

    monkeypatch.chdir(path.parent)
    rk.write_facts(GRAPH, "old.tsv")
    rk.write_facts(NEW_GRAPH, "new.tsv")
    quick = ["--method", "refactor", "--set", "steps=6"]
    for command in (
        ["fit", "old.tsv", "-o", "old.rkg", *quick],
        ["transfer", "old.rkg", "new.tsv", "-o", "new.rkg"],
    ):
        with monkeypatch.context() as patch:
            patch.setattr(saving, "write_model_file", full_disk)
            assert run(*command) == 1
        assert run(*command, "--json") == 0
        printed = capsys.readouterr()
        assert "Resuming from run.ckpt" in printed.err
        assert json.loads(printed.out)["stopped_by"] == "steps"
        assert not path.exists()
    assert run("fit", "old.tsv", "-o", path.name) == 1
    assert "can't be the output" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["hybrid", "hybrid, conditional", "ram"])
def test_training_from_samples_resumes_too(name, path, as_if_large):
    as_if_large()
    assert_survives_kills(lambda kept: fit(kept, QUICK[name]), path, STAGES[name])


@pytest.mark.parametrize("change", ["default", "version"])
def test_a_release_that_would_train_another_model_refuses_it(path, change, monkeypatch):
    kill(fit, path, after=2)
    before = path.read_bytes()
    if change == "default":
        monkeypatch.setattr("refactor_kg.models.base.defaults.MOST_EXACT_WORK", 0)
    else:
        monkeypatch.setattr(models.DistMult, "version", models.DistMult.version + 1)
    with pytest.raises(InputError, match="another choice of hyper-parameters"):
        fit(path)
    assert path.read_bytes() == before
