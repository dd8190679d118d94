"""Test MRR of the default model within one graph, and on new graphs with new relations."""

import time
from pathlib import Path

import refactor_kg as rk
from benchmarks.support.arguments import models_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.trained import fitted
from refactor_kg.default_methods import DEFAULT_METHOD

GRAPHS = ["UMLS", "Kinship", "CoDEx-S", "WN18RR", "FB15k-237", "NL-0", "WK-25"]


def row(data: Path, name: str, models: Path | None) -> list[object]:
    start = time.process_time()
    if (folder := data / "transductive" / name).exists():
        train, valid, test = read_splits(folder)
        model = fitted(DEFAULT_METHOD, name, models, train, valid)
    else:  # InGram's new graphs have new relations too, so the model is fitted on them alone.
        _, valid, test = read_splits(folder := data / "ingram" / name)
        graph = rk.read_facts(folder / "msg.txt")
        model = rk.LinkPredictor().fit(graph)
    seconds = time.process_time() - start
    result = model.evaluate(test, known=valid)
    return [name, result.mrr, result.hits_at(1), result.hits_at(10), f"{seconds:.0f} s"]


def main() -> None:
    parser = models_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    options = parser.parse_args()
    rows = (row(options.data, name, options.models) for name in options.graphs)
    print_table(["Graph", "MRR", "Hits@1", "Hits@10", "CPU time"], rows)
