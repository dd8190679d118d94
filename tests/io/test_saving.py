import os
import shutil
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.errors import InputError
from refactor_kg.io.outputs import Seal
from refactor_kg.io.saving import write_atomically


def test_a_save_removes_dead_drafts_but_no_live_one_and_no_other_file(tmp_path, monkeypatch):
    live, dead = tmp_path / "live", tmp_path / "dead"
    live.mkdir()
    theirs = {"notes.tmp", f".{'a' * 32}.tmp", ".refactor_kg-notes.tmp"}
    for name in theirs:
        (live / name).write_text("mine")

    def meanwhile(_):
        monkeypatch.undo()
        shutil.copytree(live, dead)  # What a kill would leave.
        write_atomically(live / "second", b"2")

    monkeypatch.setattr(os, "fsync", meanwhile)
    write_atomically(live / "first", b"1")
    assert {path.name for path in live.iterdir()} == {*theirs, "first", "second"}
    assert len(list(dead.iterdir())) > len(theirs)
    write_atomically(dead / "later", b"3")
    assert {path.name for path in dead.iterdir()} == {*theirs, "later"}


def test_a_failed_save_removes_no_open_file(tmp_path, monkeypatch):
    def as_on_windows(path):
        assert str(path) not in [file.path for file in psutil.Process().open_files()]
        os.unlink(path)  # noqa: PTH108

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        write_atomically(tmp_path / "out", b"new")
    assert not list(tmp_path.iterdir())


@given(st.binary(), st.binary(), st.integers(0), st.integers(1, 255))
def test_any_changed_byte_breaks_a_seal(before, after, place, change):
    seal = Seal("a page")
    content = bytearray(seal.filled_in(seal.blank + before + seal.blank + after))
    assert seal.is_intact(content) and not Seal("a network").is_intact(content)
    content[place % len(content)] ^= change
    assert not seal.is_intact(content)
