import gc
import sys

import pytest

from refactor_kg.cli import startup


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A stand-in for the heavy import."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(startup, "HEAVY", "heavy_library")
    gc.unfreeze()  # The test session has frozen its modules.
    yield tmp_path / "heavy_library.py"
    sys.modules.pop("heavy_library", None)
    gc.freeze()


def test_the_collector_rests_during_the_import_but_not_the_command(library):
    library.write_text("import gc; collecting = gc.isenabled()")
    seen = []
    command = startup.with_quick_start(lambda k: seen.append((k, gc.isenabled())))
    assert "heavy_library" not in sys.modules
    command(k=3)
    assert seen == [(3, True)]
    assert not sys.modules["heavy_library"].collecting
    assert gc.get_freeze_count()


def test_a_failed_import_leaves_the_collector_on(library):
    library.write_text("raise ImportError")
    with pytest.raises(ImportError):
        startup.with_quick_start(print)()
    assert gc.isenabled()
