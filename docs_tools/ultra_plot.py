"""`python -m docs_tools.ultra_plot` draws accuracy against time, from the benchmarks' table."""

import re

from matplotlib.axes import Axes

from docs_tools.pictures import BLUE, GREY, ORANGE, Variables, chart
from docs_tools.tutorials import ROOT

PAGE = ROOT / "docs" / "benchmarks" / "link-prediction.md"
_ROW = re.compile(r"^\| (\S+) \| (\S+) \| (\S+) \| (\S+) s \| (\S+)× \|$", re.M)

type Point = tuple[float, float]  # CPU seconds, and MRR


def points(page: str) -> dict[str, tuple[Point, Point]]:
    """ULTRA's and ours, by graph."""
    found = {}
    for graph, *cells in _ROW.findall(page.split("## Beside ULTRA")[1].split("\n## ")[0]):
        mrr, lead, seconds, speed = (float(cell.replace("−", "-")) for cell in cells)
        found[graph] = (seconds, mrr), (seconds / speed, mrr + lead)
    return found


@chart
def accuracy_against_time(axes: Axes, by_graph: Variables) -> None:
    axes.figure.set(figheight=4)
    for graph, (theirs, ours) in by_graph.items():
        axes.plot(*zip(theirs, ours, strict=True), color=GREY, linewidth=1, zorder=0)
        axes.annotate(graph, ours, (0, 5), textcoords="offset points", ha="center", size=8)
    theirs, ours = zip(*by_graph.values(), strict=True)
    axes.scatter(*zip(*ours, strict=True), color=BLUE, label="refactor_kg")
    axes.scatter(*zip(*theirs, strict=True), color=ORANGE, marker="s", label="ULTRA")
    axes.set(xscale="log", xlabel="CPU seconds, on a log scale", ylabel="MRR")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.08)  # Room for the labels.
    axes.legend()


if __name__ == "__main__":
    svg = accuracy_against_time(points(PAGE.read_text("utf-8")))
    PAGE.with_name("ultra.svg").write_text(svg, "utf-8")
