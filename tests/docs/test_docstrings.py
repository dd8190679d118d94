"""The examples in docstrings run, and print what they show."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest
import torch

import refactor_kg as rk

PACKAGE = Path(rk.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("module", MODULES)
def test_examples(module, tmp_path_factory, monkeypatch):
    """Each docstring has its own folder, and no names but `rk`, `torch` and its module's."""
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    found = doctest.DocTestFinder().find(
        import_module(module), extraglobs={"rk": rk, "torch": torch}
    )
    report = []
    for docstring in filter(lambda docstring: docstring.examples, found):
        monkeypatch.chdir(tmp_path_factory.mktemp("example"))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            runner.run(docstring, out=report.append)
    assert runner.tries, "doctest doesn't find this module's examples"
    if runner.failures:
        pytest.fail("".join(report), pytrace=False)
