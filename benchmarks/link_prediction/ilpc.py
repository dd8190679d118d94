"""Test MRR of the default model on ILPC-small, and the CPU time of `fit` and `transfer`."""

import time

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table


def main() -> None:
    data = rk.datasets.ILPC(data_parser(__doc__).parse_args().data / "ilpc-small")
    start = time.process_time()
    model, rows = rk.LinkPredictor().fit(data.train), []
    fitting = time.process_time() - start
    for setting, adapt in {"adapted": True, "frozen": False}.items():
        start = time.process_time()
        moved = model.transfer(data.new_graph, adapt)
        seconds = fitting + time.process_time() - start
        result = moved.evaluate(data.new_test, known=data.new_valid)
        rows.append([setting, result.mrr, result.hits_at(10), f"{seconds:.0f} s"])
    print_table(["`hybrid`", "MRR", "Hits@10", "`fit` + `transfer`"], rows)
