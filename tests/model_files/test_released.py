"""Files that a release wrote must keep opening. Fix the code, and never write them again."""

import json
import logging
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.torch import load_file

import refactor_kg as rk
from refactor_kg.persistence.model_file import FORMAT_VERSION

HERE = Path(__file__).parent
CURRENT = HERE / f"format-{FORMAT_VERSION}"
recipes = SimpleNamespace(**runpy.run_path(str(HERE / "recipes.py")))


def each(*paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda p: f"{p.parent.name}/{p.name}")


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text("utf-8"))


@each(*HERE.glob("*/*.rkg"), *HERE.glob("*/*.mln"))
def test_it_answers_as_it_did(path):
    model = rk.MarkovLogicNetwork.read(path) if path.suffix == ".mln" else rk.load(path)
    now, then = recipes.answers(model), recorded(path)
    assert now["exact"] == then["exact"]
    assert now["numbers"].keys() == then["numbers"].keys()
    for key, numbers in then["numbers"].items():
        assert now["numbers"][key] == pytest.approx(numbers, rel=1e-3, abs=1e-4), key


@each(*CURRENT.glob("*.rkg"))
def test_saving_it_again_loses_nothing(path, tmp_path):
    rk.load(path).save(tmp_path / "again.rkg")
    again = load_file(tmp_path / "again.rkg")
    for name, tensor in load_file(path).items():
        assert again[name].equal(tensor), name


@each(*HERE.glob("*/*.ckpt"))
def test_unfinished_training_resumes(path, tmp_path, caplog):
    """Only the release that wrote it promises the model of an unbroken run."""
    with caplog.at_level(logging.INFO, "refactor_kg"):
        model = recipes.train_with(shutil.copy(path, tmp_path))
    assert "Resuming" in caplog.text
    assert model.scores("knows(7, ?)").isfinite().all()
    assert not any(tmp_path.iterdir())


def test_every_method_has_a_file():
    """For a new method or format, add to recipes.py and run it."""
    assert {*recipes.RECIPES, "unfinished.ckpt"} <= {path.name for path in CURRENT.iterdir()}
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
