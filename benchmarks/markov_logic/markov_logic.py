"""Markov logic: exactness, speed, scale, the error of each method, and AUC-PR.

python -m benchmarks markov_logic DATA [table] [--l2 L2 | --given]
"""

import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.markov_splits import auc_pr, prior_validation
from benchmarks.support.smokers import QUERY, SMOKERS, write_smokers
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds

EXACT_WEIGHTS = [0.646696, 1.519900]
EXACT_MARGINALS = {
    "Smokes(John)": 0.940913,
    "Smokes(Michael)": 0.997004,
    "Smokes(Lars)": 0.373130,
    "Cancer(Ivan)": 0.656266,
    "Cancer(John)": 0.647032,
}
Rows = Iterator[list[object]]


def smokers(data: Path, _: Path) -> Rows:
    folder = data / "mln" / "smokers"
    mln = rk.MarkovLogicNetwork.read(folder / "smoking.mln").fit(folder / "smoking-train.db", l2=0)
    frame = mln.infer(folder / "smoking-test.db", QUERY)
    found = dict(zip(map(str, frame.fact), frame.probability, strict=True))
    for number, (weight, exact) in enumerate(zip(mln.weights, EXACT_WEIGHTS, strict=True), 1):
        yield [f"weight {number}", f"{weight:.6f}", f"{exact:.6f}"]
    for fact, exact in EXACT_MARGINALS.items():
        yield [fact, f"{found[fact]:.6f}", f"{exact:.6f}"]


def learning(_: Path, scratch: Path) -> Rows:
    train = write_smokers(scratch, 100)[0]
    mln = rk.MarkovLogicNetwork.parse(SMOKERS.format(0, 0))
    (best,) = best_seconds(lambda: mln.fit(train))
    yield [100, f"{1000 * best:.1f} ms", ", ".join(f"{weight:.6f}" for weight in mln.weights)]


def _whole_job(small: tuple[Path, Path], files: tuple[Path, Path]) -> list[float]:
    for train, test in (small, files):  # The small one loads the kernels.
        mln, start = rk.MarkovLogicNetwork.parse(SMOKERS.format(0, 0)), time.perf_counter()
        mln.fit(train, QUERY)
        fitted = time.perf_counter()
        mln.ground(test, QUERY)
        grounded = time.perf_counter()
        converged = mln.infer(test, QUERY).converged.mean()
    times = np.diff([start, fitted, grounded, time.perf_counter()]).tolist()
    return [*times, sum(times), peak_kilobytes() / 1e6, converged]


def scale(_: Path, scratch: Path) -> Rows:
    small = write_smokers(Path(tempfile.mkdtemp(dir=scratch)), 100)
    for people in (10_000, 100_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # for its own peak memory
            yield [
                people,
                *fresh.submit(_whole_job, small, write_smokers(scratch, people)).result(),
            ]


def error(_: Path, scratch: Path) -> Rows:
    """Against MC-SAT with another seed: 12 chains of 2,048 sweeps."""
    hard = "Cancer(x) => Smokes(x)."
    for weight, known, more in [
        (0.1, 0.1, ""),
        (0.2, 0.0, ""),
        (0.3, 0.1, ""),
        (1.52, 0.1, ""),
        (1.52, 0.0, ""),
        (0.2, 0.1, hard),
    ]:
        test = write_smokers(scratch, 100, known)[1]
        mln = rk.MarkovLogicNetwork.parse(SMOKERS.format(0.65 if known else 0.02, weight) + more)
        reference = mln.infer(test, QUERY, "mcsat", seed=1, sweeps=2048)
        methods = ("auto", "mean_field", "gibbs")
        frames = [mln.infer(test, QUERY, method) for method in methods]
        errors = [float((f.probability - reference.probability).abs().mean()) for f in frames]
        yield [
            f"{weight} {more}",
            f"{known:.0%}",
            frames[0].method.mode()[0],
            *errors,
            reference.converged.mean(),
        ]


TABLES = {
    "smokers": (smokers, ["Value", "Found", "Exact"]),
    "learning": (learning, ["People", "Time", "Weights"]),
    "scale": (
        scale,
        ["People", "Fit, s", "Ground, s", "Infer, s", "All, s", "Peak GB", "Converged"],
    ),
    "error": (
        error,
        [
            "Friends' weight",
            "Known",
            "Chosen",
            "Default",
            "Mean field",
            "Gibbs",
            "Reference converged",
        ],
    ),
    "priors": (prior_validation, ["Validation set", "l2=0.1", "l2=1", "l2=10", "Default"]),
}
DATA_SETS = "uw_cse", "kinship", "cora"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("table", nargs="?", choices=[*TABLES, *DATA_SETS], help="by default, all")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--l2", type=float, help="for AUC-PR, in place of the default prior")
    weights.add_argument("--given", action="store_true", help="for AUC-PR, the files' weights")
    options = parser.parse_args()
    columns = ["Split", "AUC-PR", "Converged", "CPU s"]
    tables = TABLES | {
        name: (partial(auc_pr, name, options.l2, options.given), columns) for name in DATA_SETS
    }
    warnings.filterwarnings("ignore", "Inference didn't converge")  # The tables show it.
    warnings.filterwarnings("ignore", "Some weights didn't settle")
    for name in [options.table] if options.table else tables:
        rows, header = tables[name]
        with tempfile.TemporaryDirectory() as scratch:
            print_table(header, rows(options.data, Path(scratch)))
        print()
