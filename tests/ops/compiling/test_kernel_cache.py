import importlib
import sys

import pytest

import refactor_kg
from refactor_kg.ops.compiling import kernel_cache
from refactor_kg.ops.compiling.threads import compiled

KERNEL = """
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.trial_middle import (
    VALUE,
)

@compiled
def value():
    return VALUE
"""


@pytest.fixture
def kernel_with(tmp_path, monkeypatch):
    """Imports a kernel as a new process would. Its constant lies two imports away."""
    monkeypatch.setattr(kernel_cache, "_ROOT", tmp_path)
    monkeypatch.setattr(refactor_kg, "__path__", [*refactor_kg.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "trial_kernel.py").write_text(KERNEL)
    (tmp_path / "trial_middle.py").write_text("from refactor_kg.trial_constant import VALUE")

    def load(value):
        (tmp_path / "trial_constant.py").write_text(f"VALUE = {value}")
        importlib.invalidate_caches()
        kernel_cache._imports_checksum.cache_clear()
        for name in ("kernel", "middle", "constant"):
            sys.modules.pop(f"refactor_kg.trial_{name}", None)
        return importlib.import_module("refactor_kg.trial_kernel").value

    return load


def test_a_kernel_is_reused_until_a_file_that_it_imports_changes(kernel_with):
    for value, hits in [(1, 0), (1, 1), (2, 0)]:
        kernel = kernel_with(value)
        assert kernel() == value
        assert kernel.stats.cache_hits.total() == hits


def test_without_a_place_for_the_cache_it_warns_once_and_compiles():
    kernel_cache._warn_once.cache_clear()
    homeless = eval("lambda x, step=2: x + step")  # Numba finds no folder for code without a file.
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR") as caught:
        kernels = [compiled(homeless), compiled(homeless)]
    assert len(caught) == 1
    assert kernels[0](1) == 3
