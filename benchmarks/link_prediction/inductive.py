"""Test MRR on GraIL's inductive splits, frozen and adapted, and the peak memory."""

from collections import defaultdict
from statistics import mean

from benchmarks.support.arguments import grail_parser
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.tables import print_table
from benchmarks.support.trained import SPLITS, Trained


def main() -> None:
    options, rows = grail_parser(__doc__, SPLITS).parse_args(), defaultdict(list)
    for run in (Trained(options, split) for split in options.splits):
        frozen = run.fitted.transfer(run.data.new_graph, adapt=False)
        for setting, model in {"adapted": run.adapted, "frozen": frozen}.items():
            rows[f"`{options.method}`, {setting}"].append(model.evaluate(run.test).mrr)
    print_table(
        ["MRR", *options.splits, "mean"], ([name, *row, mean(row)] for name, row in rows.items())
    )
    print(f"\nPeak memory: {peak_kilobytes() / 1e6:.2f} GB")
