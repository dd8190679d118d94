"""Test MRR of the default model with no training, and the CPU time to count and to rank."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.trained import SPLITS

GRAPHS = [*SPLITS, "NL-0", "WK-25", "JF-IND", "WP-IND", "ILPC-small"]
GRAPHS += ["UMLS", "Kinship", "CoDEx-S", "WN18RR", "FB15k-237"]


class Case(NamedTuple):
    name: str
    graph: rk.KnowledgeGraph
    test: rk.KnowledgeGraph
    known: list[rk.KnowledgeGraph]  # Further true facts, to filter the ranks by.
    valid: rk.KnowledgeGraph | None = None  # For `fit`.


def new_graphs(data: Path, names: Iterable[str]) -> Iterator[Case]:
    for name in names:
        if name in SPLITS:
            grail = rk.datasets.GraIL(data / "grail", name)
            yield Case(name, grail.new_graph, grail.new_valid + grail.new_test, [])
        elif name == "ILPC-small":
            ilpc = rk.datasets.ILPC(data / "ilpc-small")
            yield Case(name, ilpc.new_graph, ilpc.new_test, [ilpc.new_valid])
        elif name.endswith("-IND"):
            nary = rk.datasets.NAry(data / "nary", name)
            yield Case(name, nary.train + nary.aux, nary.test, [nary.valid])
        elif (folder := data / "ingram" / name).exists():
            _, valid, test = read_splits(folder)
            yield Case(name, rk.read_facts(folder / "msg.txt"), test, [valid])
        else:
            train, valid, test = read_splits(data / "transductive" / name)
            yield Case(name, train, test, [], valid)


def row(case: Case) -> list[object]:
    start = time.process_time()
    model = rk.LinkPredictor().fit(case.graph, case.valid, adapt=False)
    counted = time.process_time()
    result = model.evaluate(case.test, case.known)
    times = counted - start, time.process_time() - counted
    return [case.name, result.mrr, result.hits_at(10), *(f"{t:.1f} s" for t in times)]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    options = parser.parse_args()
    row(next(new_graphs(options.data, options.graphs)))  # Compiles the kernels.
    rows = map(row, new_graphs(options.data, options.graphs))
    print_table(["Graph", "MRR", "Hits@10", "`fit`", "`evaluate`"], rows)
