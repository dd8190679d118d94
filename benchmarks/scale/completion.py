"""`complete` on generated graphs of growing size: its time, and its recall of the exact list."""

import argparse
import sys
import time
from collections.abc import Iterator
from unittest.mock import patch

import refactor_kg as rk
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.power_law import FACTS_PER_ENTITY, power_law_graph
from benchmarks.support.tables import print_table
from refactor_kg.tasks.link_prediction import completion

K = 1000


def exact_list(model: rk.LinkPredictor) -> set[rk.Fact]:
    """From every query, with three times the usual number of exact probabilities."""
    with patch.multiple(completion, _LEAST_QUERIES=sys.maxsize // 2, _SMALLEST_POOL=12 * K):
        return set(model.complete(K)["fact"])


def row(facts: int, relations: int, has_exact: bool) -> list[object]:
    graph = power_law_graph(facts // FACTS_PER_ENTITY, relations)
    model = rk.LinkPredictor().fit(graph, adapt=False)
    start = time.process_time()
    found = set(model.complete(K)["fact"])
    cost = [f"{time.process_time() - start:,.0f} s", f"{peak_kilobytes() / 1e6:.1f} GB"]
    recall = f"{len(found & exact_list(model)) / K:.1%}" if has_exact else ""
    return [f"{graph.num_facts:,}", *cost, recall]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--relations", type=int, default=200)
    parser.add_argument("--exact-up-to", type=int, default=30_000, help="facts")
    options = parser.parse_args()

    def rows() -> Iterator[list[object]]:
        rk.LinkPredictor().fit(
            rk.datasets.generate_world(50).graph, adapt=False
        ).complete()  # Compiles.
        for facts in options.facts:
            yield row(facts, options.relations, facts <= options.exact_up_to)

    print_table(["Facts", "CPU time", "Peak memory", f"Recall of the top {K:,}"], rows())
