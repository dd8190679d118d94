import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from benchmarks.__main__ import main
from benchmarks.catalogue import find_benchmarks

ROOT = Path(__file__).parents[2]
SOURCES = sorted((ROOT / "benchmarks").glob("*/**/*.py"))
RUNNABLE = [path for path in SOURCES if "\ndef main(" in path.read_text(encoding="utf-8")]
BENCH_EXTRA = ("pykeen", "sklearn")


def import_or_skip(path):
    try:
        return import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    except ModuleNotFoundError as error:
        if error.name not in BENCH_EXTRA:
            raise
        pytest.skip(f"needs {error.name}")


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["benchmarks", *arguments])
    main()


def test_the_listing_describes_every_benchmark_without_importing_torch():
    command = [sys.executable, "-X", "importtime", "-m", "benchmarks"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    listed = re.findall(r"^  (\w+) +\S.*[.?]$", done.stdout, re.MULTILINE)
    assert sorted(listed) == sorted(path.stem for path in RUNNABLE)
    imported = re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE)
    assert "benchmarks.catalogue" in imported
    assert "torch" not in imported


def test_the_docs_name_every_benchmark_and_no_other():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *SOURCES]
    pages.remove(ROOT / "CHANGELOG.md")
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    assert not re.findall(r"-m\s+benchmarks\.\w+", text)
    commands = re.findall(r"-m\s+benchmarks\s+([a-z]\w*)", text)
    assert set(commands) == set(find_benchmarks())


@pytest.mark.parametrize("path", RUNNABLE, ids=lambda path: path.stem)
def test_a_benchmark_has_help(path, monkeypatch, capsys):
    module = import_or_skip(path)
    with pytest.raises(SystemExit) as end:
        run(monkeypatch, path.stem, "--help")
    assert end.value.code == 0
    assert module.__doc__.split()[:3] == capsys.readouterr().out.split("\n\n")[1].split()[:3]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("benchmarks/support/[a-z]*.py")), ids=lambda path: path.stem
)
def test_support_code_imports_and_is_no_benchmark(path):
    assert not hasattr(import_or_skip(path), "main")


def test_a_benchmark_gets_its_arguments(monkeypatch, capsys):
    run(monkeypatch, "reading", "--facts", "1200", "--repeats", "1")
    assert capsys.readouterr().out.splitlines()[-1].startswith("| 1,200 |")


def test_an_unknown_name_is_refused(monkeypatch):
    with pytest.raises(SystemExit, match="no benchmark called 'power_law'"):
        run(monkeypatch, "power_law")
