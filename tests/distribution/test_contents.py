"""What an installation gets, checked offline. `make test-installs` really installs it."""

import ast
import email
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import refactor_kg as rk
from refactor_kg import cli

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "refactor_kg"


def build(kind, folder):
    program = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True)
    return next((folder / "dist").iterdir())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so it shows that neither lacks a file."""
    folder = tmp_path_factory.mktemp("distribution")
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "site")
    with tarfile.open(
        build("sdist", shutil.copytree(ROOT, folder / "clone", ignore=litter))
    ) as sdist:
        sdist.extraction_filter = getattr(tarfile, "data_filter", None)
        sdist.extractall(folder / "sdist")
    with zipfile.ZipFile(build("wheel", next((folder / "sdist").iterdir()))) as file:
        return {name: file.read(name) for name in file.namelist()}


@pytest.fixture(scope="module")
def requirements(wheel):
    metadata = next(content for name, content in wheel.items() if name.endswith("/METADATA"))
    return list(map(Requirement, email.message_from_bytes(metadata).get_all("Requires-Dist")))


@pytest.fixture(scope="module")
def source():
    return [path.read_text("utf-8") for path in PACKAGE.rglob("*.py")]


def imported_by(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def guarded(source):
    """Each extra that an error names, with its package."""
    return {*re.findall(r'needs_extra\(\s*"(.+?)",\s*"(.+?)"', "\n".join(source))}


def test_the_wheel_has_the_whole_package_and_nothing_else(wheel):
    files = (path for path in PACKAGE.rglob("[!.]*") if path.is_file())
    expected = {p.relative_to(ROOT).as_posix() for p in files if "__pycache__" not in p.parts}
    assert {name for name in wheel if ".dist-info/" not in name} == expected
    assert "refactor_kg/py.typed" in wheel


def test_it_requires_exactly_what_it_imports(requirements, source):
    modules = {name.split(".")[0] for text in source for name in imported_by(text)}
    packages = {name.replace("_", "-") for name in modules - sys.stdlib_module_names}
    optional = {package for _, package in guarded(source)} | {"triton"}  # CUDA torch brings it.
    required = {requirement.name for requirement in requirements if not requirement.marker}
    assert packages - optional - {"refactor-kg"} == required


def test_the_extra_that_an_error_names_installs_the_package(requirements, source):
    assert guarded(source)
    for extra, package in guarded(source):
        markers = [
            requirement.marker for requirement in requirements if requirement.name == package
        ]
        assert any(marker.evaluate({"extra": extra}) for marker in markers), extra


def test_the_wheel_the_command_and_the_changelog_have_one_version(wheel, capsys):
    assert f"refactor_kg-{rk.__version__}.dist-info/METADATA" in wheel
    assert f"\n## {rk.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"refactor-kg {rk.__version__}\n"
