import os
import pickle
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.errors import ModelFileError
from refactor_kg.persistence import model_file

NAMES = ["NA", "null", "007", "7", "北京", 'a "b"\tc', "=1+1"]


@pytest.fixture(scope="module")
def model():
    facts = [(a, "knows", b) for a in NAMES for b in NAMES if a < b]
    return rk.LinkPredictor(rk.models.DistMult(channels=4, epochs=1)).fit(facts)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.rkg")
    return tmp_path / "model.rkg"


def test_names_stay_text(model, path):
    assert set(rk.load(path).graph.entities) == set(NAMES)
    assert rk.load(path).graph.facts() == model.graph.facts()


@given(st.floats(0, 0.999))
def test_a_truncated_file_is_refused(path, share):
    content = path.read_bytes()
    path.with_suffix(".cut").write_bytes(content[: int(share * len(content))])
    with pytest.raises(ModelFileError, match="truncated"):
        rk.load(path.with_suffix(".cut"))


@given(st.floats(0, 0.999))
def test_a_flipped_bit_is_refused_or_harmless(model, path, share):
    content = bytearray(path.read_bytes())
    content[int(share * len(content))] ^= 1
    path.with_suffix(".bad").write_bytes(content)
    try:
        loaded = rk.load(path.with_suffix(".bad"))
    except ModelFileError:
        return
    assert loaded.predict("knows(7, ?)").equals(model.predict("knows(7, ?)"))


def test_a_damaged_name_of_an_optional_tensor_is_refused(path):
    path.write_bytes(path.read_bytes().replace(b"calibration/missing", b"calibratioo/missing"))
    with pytest.raises(ModelFileError, match="checksum"):
        rk.load(path)


@pytest.mark.parametrize(
    "content", [b"a\tr\tb\n", pickle.dumps(print), safetensors.torch.save({"x": torch.ones(1)})]
)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="isn't a refactor_kg model"):
        rk.load(path)


def test_a_newer_file_asks_for_an_upgrade(model, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        model.save(path)
    with pytest.raises(ModelFileError, match="Upgrade"):
        rk.load(path)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "none.rkg", tmp_path):
        with pytest.raises(ModelFileError, match="Can't read"):
            rk.load(path)


def test_a_failed_save_leaves_the_old_file_and_no_litter(model, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(rk.RefactorKGError, match="No space"):
        model.save(path, overwrite=True)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])


def test_a_killed_save_leaves_the_old_file_and_the_next_tidies_up(model, path):
    old = path.read_bytes()
    program = (
        "import os, sys, refactor_kg as rk; os.fsync = lambda _: os._exit(9);"
        "from refactor_kg.io.saving import write_atomically;"
        "import pathlib; write_atomically(pathlib.Path(sys.argv[1]), b'new')"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 9
    assert path.read_bytes() == old
    model.save(path)
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_and_permissions(model, path):
    path.chmod(0o600)
    (link := path.with_name("link.rkg")).symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


def test_neither_a_model_nor_a_page_replaces_a_file_of_facts(tmp_path):
    graph = rk.datasets.generate_world(12).graph
    model = rk.LinkPredictor(rk.models.Conditional(2, steps=1)).fit(graph)
    (path := tmp_path / "facts.csv").write_text("theirs")
    for write in (model.save, model.explain(graph.facts()[0]).to_html):
        with pytest.raises(rk.RefactorKGError, match="would be lost"):
            write(path)
    assert path.read_text() == "theirs"
