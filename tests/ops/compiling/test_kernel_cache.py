import importlib
import sys
from collections import namedtuple

import pytest
from numba.core import caching, event

import refactor_kg
from refactor_kg.ops.compiling import kernel_cache

FILES = {
    "kernel": """
from refactor_kg import trial_module
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.trial_helper import helper

@compiled
def value(pair):
    return pair.first + helper() + trial_module.HUNDREDS
""",
    "helper": """
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.trial_constant import TENS

@compiled
def helper():
    return TENS + 0
""",
    "constant": "TENS = 10\nUNUSED = 0",
    "module": "HUNDREDS = 100",
}
Pair = namedtuple("Pair", "first second")


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(refactor_kg, "__path__", [*refactor_kg.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    for name, source in FILES.items():
        (tmp_path / f"trial_{name}.py").write_text(source)
    return tmp_path


def run():
    """Calls the kernel as a new process would. Returns its value, and whether it was compiled."""
    importlib.invalidate_caches()
    kernel_cache._checksum.cache_clear()
    for name in FILES:
        sys.modules.pop(f"refactor_kg.trial_{name}", None)
        vars(refactor_kg).pop(f"trial_{name}", None)
    kernel = importlib.import_module("refactor_kg.trial_kernel").value
    with event.install_recorder("numba:compile") as compilations:
        return kernel(Pair(1, 2)), bool(compilations.buffer)


def test_a_kernel_is_reused_until_something_that_it_uses_changes(package, monkeypatch):
    assert run() == (111, True)
    for name, old, new, expected in [
        ("constant", "UNUSED = 0", "UNUSED = 1", (111, False)),
        ("constant", "TENS = 10", "TENS = 20", (121, True)),
        ("helper", "+ 0", "+ 10", (131, True)),
        ("module", "100", "200", (231, True)),
    ]:
        path = package / f"trial_{name}.py"
        path.write_text(path.read_text().replace(old, new))
        assert run() == expected, new


def test_reordering_a_named_tuples_fields_renames_the_kernel():
    swapped = namedtuple("Pair", "second first")
    names = {
        kernel_cache.cached_kernel(run, {}, (0, (kind(1, 2),))).__qualname__
        for kind in (Pair, Pair, swapped)
    }
    assert len(names) == 2


def test_with_no_writable_folder_it_reads_what_is_there_and_warns_of_the_rest(package, monkeypatch):
    def refuse(locator):
        raise PermissionError

    run()
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    kernel_cache._warn_once.cache_clear()
    assert run() == (111, False)
    before = set(package.rglob("*"))
    (package / "trial_module.py").write_text("HUNDREDS = 200")
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR") as caught:
        assert [run(), run()] == [(211, True)] * 2
    assert len(caught) == 1
    assert set(package.rglob("*")) == before


def test_a_read_only_package_keeps_its_kernels_in_the_users_folder(package, monkeypatch):
    (package / "__pycache__").write_text("A file in the folder's place stops even root.")
    monkeypatch.setattr(caching.AppDirs, "user_cache_dir", str(package / "home"))
    assert [run(), run()] == [(111, True), (111, False)]
    assert any((package / "home").rglob("*.nbc"))
