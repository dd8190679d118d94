"""What the site's strict build doesn't check."""

import re
import tomllib

import pytest

import refactor_kg as rk
from docs_tools import tutorials
from docs_tools.tutorials import ROOT, TUTORIALS, Tutorial

DOCS = ROOT / "docs"


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_page_shows_its_example(name):
    assert TUTORIALS[name].blocks() == TUTORIALS[name].cells(), "Run `make tutorials`."


def test_refreshing_replaces_code_and_output_and_keeps_the_prose(tmp_path, monkeypatch):
    monkeypatch.setattr(tutorials, "ROOT", tmp_path)
    (example := tmp_path / "sum.py").write_text('"""Sums."""\n# %%\nx = 2\n\n# %%\nprint(x + 1)\n')
    (page := tmp_path / "docs" / "sum.md").parent.mkdir()
    form = "[Code](../examples/sum.py)\n\n```python\n{}\n```\n{}\nThen\n\n```python\n{}\n```\n{}"
    page.write_text(form.format("old", "\n```text\nstale\n```\n", "older", ""))
    assert Tutorial(example).refresh()["x"] == 2
    assert page.read_text() == form.format("x = 2", "", "print(x + 1)", "\n```text\n3\n```\n")


def test_refreshing_a_guide_runs_only_the_blocks_with_an_output(tmp_path):
    form = "```python\nopen('yours.tsv')\n```\n\n```python\nprint(1 + 1)\n```\n\n```text\n{}\n```\n"
    (page := tmp_path / "guide.md").write_text(form.format("stale"))
    tutorials.refresh_outputs(page)
    assert page.read_text() == form.format("2")


def test_the_plot_beside_ultra_has_the_mrr_of_the_table_without_training():
    pytest.importorskip("matplotlib")
    from docs_tools import ultra_plot

    page = ultra_plot.PAGE.read_text("utf-8")
    table, points = page.split("## Beside ULTRA")[0], ultra_plot.points(page)
    assert len(points) == 8
    for graph, (_, (_, mrr)) in points.items():
        assert f"| {graph} | {mrr:.3f} |" in table


def test_the_navigation_lists_every_page_once():
    sections = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = [DOCS / page for section in sections for pages in section.values() for page in pages]
    assert sorted(listed) == sorted(DOCS.rglob("*.md"))


def test_linked_files_exist():
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page} links to {target}"


@pytest.mark.parametrize("name", rk.models.METHODS)
def test_the_table_of_methods_is_true(name):
    method = rk.models.METHODS[name]
    table = (DOCS / "methods.md").read_text("utf-8").split("| Name | Class |")[1]
    (row,) = (line for line in table.splitlines() if f"`{name}`" in line)
    _, _, classes, transfers, nary, *_ = map(str.strip, row.split("|"))
    assert f"`{method.__name__}`" in classes
    assert (transfers == "yes", nary == "no") == (method.transfers, method.only_triples)
