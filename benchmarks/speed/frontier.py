"""The time to expand a frontier of three hops, on generated graphs of growing size."""

import argparse
from functools import partial

import torch

from benchmarks.support.power_law import power_law_graph
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds
from refactor_kg.ops import Adjacency, expand_frontier

CASES = (1, 512), (64, 512), (64, 2048)  # Queries, and pairs for each. It may see 4 facts a pair.
CALLS = 20


def row(num_entities: int) -> list[object]:
    graph = power_law_graph(num_entities)
    adjacency = Adjacency.of(graph.table, graph.num_nodes, graph.arity)

    def expand(queries: int, pairs: int) -> None:
        for _ in range(CALLS):  # New queries each time, so that the caches don't hold their facts.
            slot = torch.randint(len(graph.table.member), (queries,))
            given, role = graph.table.member[slot, None], torch.from_numpy(adjacency.role)[slot]
            expand_frontier(adjacency, given, role, 3, pairs, 4 * pairs)

    times = best_seconds(*(partial(expand, *case) for case in CASES), repeats=3)
    return [f"{num_entities:,}", *(f"{1e3 * time / CALLS:.2g} ms" for time in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, nargs="+", default=[10_000, 1_000_000])
    options = parser.parse_args()
    torch.manual_seed(0)
    header = ["Entities", *(f"{queries} × {pairs:,} pairs" for queries, pairs in CASES)]
    print_table(header, (map(row, options.entities)))
