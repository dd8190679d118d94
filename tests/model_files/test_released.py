"""Files that a release wrote must keep opening. Fix the code, and never write them again."""

import json
import logging
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import pad

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.errors import ModelFileError
from refactor_kg.models.base import defaults
from refactor_kg.models.base.registry import KINDS
from refactor_kg.persistence.model_file import FORMAT_VERSION
from refactor_kg.probability import calibration, probabilities, thresholds
from refactor_kg.rules.atoms import AtomCodec

HERE = Path(__file__).parent
CURRENT = HERE / f"format-{FORMAT_VERSION}"
OLD_CHECKPOINT = HERE / "format-1" / "unfinished.ckpt"
recipes = SimpleNamespace(**runpy.run_path(str(HERE / "recipes.py")))


def each(*paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda p: f"{p.parent.name}/{p.name}")


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text("utf-8"))


def assert_answers_as_recorded(model, path):
    now, then = recipes.answers(model), recorded(path)
    assert now["exact"] == then["exact"]
    assert now["numbers"].keys() == then["numbers"].keys()
    for key, numbers in then["numbers"].items():
        is_first = path.parent.name == "format-1"
        is_taught = key == "classify" and "thresholds" in path.name
        if is_first and key.startswith(("probability", "classify")) and not is_taught:
            continue  # That release had a probability for each slot,
        if is_first and key.startswith("rule") and "nary" in path.name:
            del numbers[2::3], now["numbers"][key][2::3]  # and gave wide rules the confidence 1.
        assert now["numbers"][key] == pytest.approx(numbers, rel=1e-3, abs=1e-4), key


def choices(model):
    return repr(model.method), str(model)


def change_every_default(monkeypatch):
    """As a later release might. No method takes the new default, so none may be consulted."""
    for name, value in vars(defaults).items():
        if name.isupper():
            monkeypatch.setattr(defaults, name, (1, 1) if isinstance(value, tuple) else 1)
    for kind in KINDS.values():
        if usual := kind.__init__.__defaults__:
            monkeypatch.setattr(kind.__init__, "__defaults__", ("unusable",) * len(usual))


def add_a_calibration_clue(monkeypatch):
    counts, names = probabilities.count_clues, (*calibration.CLUES, "new")
    monkeypatch.setattr(calibration, "CLUES", names)
    monkeypatch.setitem(calibration.RANGES, "new", (0, 1))
    monkeypatch.setattr(
        probabilities, "count_clues", lambda *asked: pad(counts(*asked), (0, 1), value=1)
    )


@each(*HERE.glob("*/*.mln"))
def test_a_network_answers_as_it_did(path):
    assert_answers_as_recorded(rk.MarkovLogicNetwork.read(path), path)


@each(*HERE.glob("*/*.rkg"))
def test_it_answers_as_it_did_under_other_defaults_and_clues(path, tmp_path, monkeypatch):
    model = rk.load(path)
    model.save(copy := tmp_path / "copy.rkg")
    change_every_default(monkeypatch)
    add_a_calibration_clue(monkeypatch)
    for file in (path,) if path.parent == CURRENT else (path, copy):
        loaded = rk.load(file)
        assert choices(loaded) == choices(model)
        assert_answers_as_recorded(loaded, path)


def test_a_new_clue_of_the_thresholds_has_no_weight(monkeypatch):
    old = thresholds.Thresholds(torch.randn(4, len(thresholds.CLUES)), torch.randn(4))
    stored = old.named()
    monkeypatch.setattr(thresholds, "CLUES", ["new", *thresholds.CLUES])
    assert thresholds.Thresholds.from_named(stored).weight.equal(pad(old.weight, (1, 0)))


@each(*HERE.glob("format-1/*.rkg"))
def test_converting_it_loses_no_tensors_content(path, tmp_path):
    (model := rk.load(path)).save(tmp_path / "again.rkg")
    old, new = load_file(path), load_file(tmp_path / "again.rkg")
    for name, tensor in old.items():
        if name.endswith("weights.rules"):
            assert any(tensor.equal(rows) for rows in rule_rows(new, model.graph)), name
        else:
            for piece in now_stored_by_name(name, tensor, model):
                assert any(piece.equal(other) for other in new.values()), name


def rule_rows(tensors, graph):
    for part in {name.partition("atoms.")[0] for name in tensors if "/atoms." in name}:
        atoms = {field: tensors[f"{part}atoms.{field}"] for field in ("kind", "relation", "terms")}
        yield AtomCodec(graph.arity).from_tensors(atoms)


def now_stored_by_name(name, tensor, model):
    if name == "weights/mix" and isinstance(model, rk.LinkPredictor):
        # It had a weight for embeddings even where there were none.
        return tensor[..., : len(model.recipe.parts)].flatten()
    if name == "weights/mix":  # A recommender's has gained two numbers, for the learned weights.
        return [pad(tensor, (0, 2))]
    if name == "calibration/coefficients":  # All but the scale are only for the thresholds.
        return [tensor[0].double()] if model._fitted.thresholds is None else [tensor]
    return tensor.unbind(-1) if name == "thresholds/weight" else [tensor]


@each(*CURRENT.glob("*.rkg"))
def test_saving_it_again_loses_nothing(path, tmp_path):
    rk.load(path).save(tmp_path / "again.rkg")
    again = load_file(tmp_path / "again.rkg")
    for name, tensor in load_file(path).items():
        assert again[name].equal(tensor), name


def assert_resumes(path, caplog):
    with caplog.at_level(logging.INFO, "refactor_kg"):
        model = recipes.train_with(path)
    assert "Resuming" in caplog.text
    assert not any(Path(path).parent.iterdir())
    return model.scores("knows(7, ?)")


@each(*CURRENT.glob("*.ckpt"))
def test_unfinished_training_resumes(path, tmp_path, caplog):
    """Only the release that wrote it promises the model of an unbroken run."""
    assert assert_resumes(shutil.copy(path, tmp_path), caplog).isfinite().all()


def test_the_script_writes_a_checkpoint_that_resumes(tmp_path, caplog):
    recipes.write_missing(tmp_path, {})
    scores = assert_resumes(tmp_path / "unfinished.ckpt", caplog)
    assert scores.equal(recipes.train_with(None).scores("knows(7, ?)"))


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_first_releases_checkpoint_is_refused_and_kept(overwrite, tmp_path):
    path = Path(shutil.copy(OLD_CHECKPOINT, tmp_path))
    with pytest.raises(ModelFileError, match=r"written by refactor_kg 0\.1.*left as it is"):
        recipes.train_with(rk.Checkpoint(path, overwrite=overwrite))
    assert path.read_bytes() == OLD_CHECKPOINT.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_the_command_refuses_and_keeps_it_too(flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = Path(shutil.copy(OLD_CHECKPOINT, tmp_path))
    rk.write_facts(recipes.graph(list("abcdef")), "facts.tsv")
    with pytest.raises(SystemExit) as stop:
        main(["fit", "facts.tsv", "-o", "model.rkg", "--checkpoint", path.name, *flags])
    assert stop.value.code == 1
    assert "written by refactor_kg 0.1" in " ".join(capsys.readouterr().err.split())
    assert path.read_bytes() == OLD_CHECKPOINT.read_bytes()
    assert not Path("model.rkg").exists()


def test_every_method_has_a_file():
    """For a new method or format, add to recipes.py and run it."""
    assert {*recipes.RECIPES, "unfinished.ckpt"} <= {path.name for path in CURRENT.glob("*")}
    covered = {recorded(path)["exact"]["method"] for path in CURRENT.glob("*.rkg")}
    assert covered == {*rk.models.METHODS, *rk.models.RECOMMENDERS}


def test_the_script_writes_only_what_is_missing(tmp_path):
    old = [tmp_path / name for name in ("ram.rkg", "complex.json", "unfinished.ckpt")]
    for path in old:
        path.write_text("old")
    names = "ram.rkg", "complex.rkg", "distmult.rkg"
    recipes.write_missing(tmp_path, {name: recipes.RECIPES[name] for name in names})
    assert [path.read_text() for path in old] == ["old"] * 3
    assert {*tmp_path.iterdir()} - {*old} == {tmp_path / "distmult.rkg", tmp_path / "distmult.json"}
