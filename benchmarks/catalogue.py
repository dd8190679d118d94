"""Finds the benchmarks by reading their files, since importing one waits for torch."""

import ast
from itertools import groupby
from pathlib import Path
from typing import NamedTuple


class Benchmark(NamedTuple):
    module: str
    subject: str
    description: str


def find_benchmarks() -> dict[str, Benchmark]:
    """By name, with those of one subject together."""
    return {
        path.stem: Benchmark(
            module=f"benchmarks.{path.parent.name}.{path.stem}",
            subject=_summary(path.with_name("__init__.py")).removesuffix("."),
            description=_summary(path),
        )
        for path in sorted(Path(__file__).parent.glob("*/[a-z]*.py"))
        if path.parent.name != "support"
    }


def listing(benchmarks: dict[str, Benchmark]) -> str:
    width, lines = max(map(len, benchmarks)), []
    for subject, names in groupby(benchmarks, lambda name: benchmarks[name].subject):
        lines += ["", subject]
        lines += [f"  {name:{width}}  {benchmarks[name].description}" for name in names]
    return "\n".join(lines)


def _summary(path: Path) -> str:
    docstring = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))) or ""
    return docstring.partition("\n")[0]
