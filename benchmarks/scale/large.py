"""The default model on a generated graph of five million facts, and on a hundredth of that."""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import refactor_kg as rk
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.power_law import power_law_graph
from benchmarks.support.splits import slot_queries
from benchmarks.support.tables import print_table
from benchmarks.support.timing import seconds

TEST_FACTS, TIMED_CALLS = 500, 15


def measure(entities: int, minutes: float, adapt: bool) -> dict[str, object]:
    whole = power_law_graph(entities)
    graph, test = whole.split(TEST_FACTS / whole.num_facts, seed=0)
    del whole
    model = rk.LinkPredictor()
    fit = seconds(partial(model.fit, graph, max_minutes=minutes, adapt=adapt))
    peak = peak_kilobytes() / 1e6
    predict = [seconds(partial(model.predict, q)) for q in slot_queries(test)[:TIMED_CALLS]]
    explain = [seconds(partial(model.explain, fact)) for fact in test.facts()[:TIMED_CALLS]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.rkg"
        save, load = seconds(partial(model.save, path)), seconds(partial(rk.load, path))
    result = model.evaluate(test)
    return {
        "Facts": f"{graph.num_facts:,}",
        "`fit`, and its limit": f"{fit:.0f} s of {60 * minutes:.0f}",
        "Peak memory by then": f"{peak:.1f} GB",
        "Test MRR": result.mrr,
        "MRR of popularity": result.baseline_mrr,
        "One `predict`, median": f"{1000 * median(predict):.1f} ms",
        "One `explain`, median": f"{1000 * median(explain):.1f} ms",
        "`save`, `load`": f"{save:.1f} s, {load:.1f} s",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--max-minutes", type=float, default=10)
    parser.add_argument("--no-adapt", dest="adapt", action="store_false")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    sizes = {options.entities // 100: 1, options.entities: options.max_minutes}
    columns = [measure(*size, options.adapt) for size in sizes.items()]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(["Entities", *(f"{size:,}" for size in sizes)], rows)
