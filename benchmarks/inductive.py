"""Test MRR on GraIL's inductive splits, frozen and adapted, with time and memory."""

import resource
import time
from pathlib import Path
from statistics import mean

import refactor_kg as rk
from benchmarks.common import data_parser, print_table

SPLITS = [f"{graph}_v{version}" for graph in ("fb237", "WN18RR", "nell") for version in (1, 2)]


def measure(folder: Path, split: str, method: str, seed: int) -> list[float]:
    data = rk.datasets.GraIL(folder, split)
    start = time.perf_counter()
    model = rk.LinkPredictor(method, seed).fit(data.train, data.valid)
    adapted = model.transfer(data.new_graph)
    seconds = time.perf_counter() - start
    frozen, test = model.transfer(data.new_graph, adapt=False), data.new_valid + data.new_test
    return [frozen.evaluate(test).mrr, adapted.evaluate(test).mrr, seconds]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--method", default=rk.DEFAULT_METHOD)
    parser.add_argument("--splits", nargs="+", default=SPLITS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    results = [
        measure(options.data / "grail", s, options.method, options.seed) for s in options.splits
    ]
    frozen, adapted, seconds = ([*values, mean(values)] for values in zip(*results, strict=True))
    rows = [["frozen", *frozen], ["adapted", *adapted], ["time", *(f"{s:.0f} s" for s in seconds)]]
    print_table([f"`{options.method}`", *options.splits, "mean"], rows)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
