"""How often the facts that `complete` suggests are hidden ones, beside their probabilities."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import refactor_kg as rk
from benchmarks.support.arguments import models_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.trained import SPLITS, fitted
from refactor_kg.default_methods import DEFAULT_METHOD

COMPLETE = ["Kinship", "UMLS", "world"]  # Where a fact that wasn't hidden is false.
GRAPHS = [*COMPLETE, "CoDEx-S", *SPLITS, "Hetionet"]
HIDDEN_SHARE, LEAST_PROBABILITY = 0.1, 0.05
FEWEST_IN_A_BIN = 30  # For the columns about the worst bin.

type Curves = dict[tuple[str, str], pd.DataFrame]


def whole_graph(name: str, data: Path) -> rk.KnowledgeGraph:
    if name == "world":
        return rk.datasets.generate_world().graph
    if name == "Hetionet":
        return rk.read_facts(data / "hetionet/edges.sif", columns=("source", "metaedge", "target"))
    train, valid, test = read_splits(data / ("grail" if name in SPLITS else "transductive") / name)
    return train + valid + test


def reliability(model: rk.LinkPredictor, hidden: rk.KnowledgeGraph) -> pd.DataFrame:
    """`stated, hidden, facts` for ten bins of equal width."""
    k = 4 * hidden.num_facts
    while len(found := model.complete(k)) == k and found["probability"].min() >= LEAST_PROBABILITY:
        k *= 2
    found, truth = found[found["probability"] >= LEAST_PROBABILITY], set(hidden.facts())
    rows = pd.DataFrame({"stated": found["probability"], "hidden": found["fact"].isin(truth)})
    bins = rows.groupby((10 * rows["stated"]).astype(int).clip(upper=9))
    return bins.mean().assign(facts=bins.size())


def figures(bins: pd.DataFrame) -> list[object]:
    excess, count = bins["hidden"] - bins["stated"], bins["facts"]
    is_full = count >= FEWEST_IN_A_BIN
    error, ratio = excess.abs() @ count / count.sum(), bins["hidden"] / bins["stated"]
    return [
        f"{count.sum():,}",
        error,
        f"{excess[is_full].max():+.2f}",
        f"{ratio[is_full].min():.2f}",
    ]


def draw(curves: Curves, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "refactor_kg"}):
        figure = Figure(figsize=(8, 3.8), layout="constrained")
        fits = list(dict.fromkeys(fit for _, fit in curves))
        colours = {name: f"C{i}" for i, name in enumerate(dict.fromkeys(n for n, _ in curves))}
        for axes, fit in zip(figure.subplots(1, len(fits), squeeze=False)[0], fits, strict=True):
            axes.plot([0, 1], [0, 1], color="lightgrey")
            for name in (name for name, own in curves if own == fit):
                bins = curves[name, fit].query(f"facts >= {FEWEST_IN_A_BIN}")
                style = ".-" if name in COMPLETE else ".--"
                axes.plot(bins["stated"], bins["hidden"], style, color=colours[name], label=name)
            axes.set(title=fit, xlabel="Stated probability", ylabel="Share of hidden facts")
            axes.legend(frameon=False, fontsize=8)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = models_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS, choices=GRAPHS)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    parser.add_argument("--fits", nargs="+", default=["at once", "adapted"])
    parser.add_argument("--seed", type=int, default=0, help="of the facts to hide")
    parser.add_argument("--plot", type=Path, help="a file for the reliability plot")
    options = parser.parse_args()
    curves: Curves = {}

    def rows() -> Iterator[list[object]]:
        for name in options.graphs:
            graph, hidden = whole_graph(name, options.data).split(HIDDEN_SHARE, options.seed)
            for fit in options.fits:
                if fit == "at once":
                    model = rk.LinkPredictor(options.method).fit(graph, adapt=False)
                else:
                    model = fitted(
                        options.method, f"{name}-{options.seed}-hidden", options.models, graph
                    )
                curves[name, fit] = reliability(model, hidden)
                yield [name, fit, *figures(curves[name, fit])]

    print_table(["Graph", "Fit", "Facts", "Error", "Most excess", "Least ratio"], rows())
    if options.plot:
        draw(curves, options.plot)
