"""The tutorials' pictures as SVG, drawn from the variables that their examples leave."""

import re
from collections.abc import Callable
from io import StringIO
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Variables = dict[str, Any]

BLUE, ORANGE, GREY = "#1769aa", "#c2500f", "#a9b2c0"
# Text stays text, which keeps the files small; the salt keeps their ids the same between runs.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "refactor_kg",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def evidence(variables: Variables) -> str:
    """The graph of the explanation's own page, with that page's style."""
    html = variables["why"]._repr_html_()
    (style,) = re.findall(r"<style>.*?</style>", html, re.S)
    ((width, height, shapes),) = re.findall(r'viewBox="0 0 (\S+) (\S+)".*?>(.*)</svg>', html, re.S)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="rkg" viewBox="0 0 {width} {height}" '
        f'width="{width}" style="padding: 0; max-width: none">{style}<svg>{shapes}</svg></svg>\n'
    )


def chart(draw: Callable[[Axes, Variables], None]) -> Callable[[Variables], str]:
    def as_svg(variables: Variables) -> str:
        with mpl.rc_context(_STYLE):
            figure, svg = Figure(figsize=(7, 2.8), layout="constrained"), StringIO()
            draw(figure.subplots(), variables)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return re.sub(r" +$", "", svg.getvalue(), flags=re.M)

    return as_svg


@chart
def mrr_by_relation(axes: Axes, variables: Variables) -> None:
    tables = {"frozen": variables["before"].by_relation, "adapted": variables["after"].by_relation}
    mrr = {
        name: table.replace("resides_in", "lives_in").set_index("relation").query("queries >= 10")
        for name, table in tables.items()
    }
    bars = pd.concat(mrr, axis=1).xs("mrr", axis=1, level=1).sort_values("frozen")
    bars = bars.rename(index={"lives_in": "lives_in,\nresides_in"})
    bars.plot.bar(ax=axes, color=[GREY, BLUE], rot=0, xlabel="", ylabel="MRR", fontsize=9)


@chart
def falling_loss(axes: Axes, variables: Variables) -> None:
    by_steps, by_layers = zip(*variables["losses"], strict=True)
    axes.plot(by_steps, color=GREY, linewidth=4, label="torch.optim.SGD")
    axes.plot(by_layers, "o", color=BLUE, label="ReFactorConv")
    axes.set(xlabel="Steps, or layers", ylabel="Loss", xticks=range(0, len(by_steps), 5))
    axes.legend()


@chart
def friends(axes: Axes, variables: Variables) -> None:
    place = {"A": (0, 1), "B": (0, -1), "C": (1, 0), "D": (2, 0), "E": (3, 0)}
    known = {"A": "smokes", "B": "coughs"}
    belief = {str(fact): p for fact, p, *_ in variables["beliefs"].itertuples(index=False)}
    for one, other in variables["pairs"]:
        axes.plot(*zip(place[one], place[other], strict=True), color=GREY, zorder=0)
    for person, (x, y) in place.items():
        chance = belief.get(f"Smokes({person})", 1)
        axes.scatter(x, y, s=2200, color=mpl.colormaps["Oranges"](0.6 * chance**2))
        axes.text(x, y, f"{person}\n{chance:.2f}", ha="center", va="center")
        axes.text(x - 0.25, y, known.get(person, ""), ha="right", va="center")
    axes.set(xlim=(-0.8, 3.4), ylim=(-1.5, 1.5), title="The chance that each one smokes")
    axes.set_axis_off()


@chart
def suspicions(axes: Axes, variables: Variables) -> None:
    worst = variables["report"].head(30)
    is_planted = worst["fact"].isin(variables["errors"])
    for label, colour, rows in (("planted", ORANGE, is_planted), ("true", GREY, ~is_planted)):
        axes.bar(worst.index[rows], worst["suspicion"][rows], color=colour, label=label)
    axes.set(xlabel="Row of the report", ylabel="Suspicion")
    axes.legend()


PICTURES = {
    "own_csv": evidence,
    "new_graph": mrr_by_relation,
    "gradient_descent": falling_loss,
    "nary_facts": evidence,
    "markov_logic": friends,
    "cleaning": suspicions,
}
