"""Test MRR on GraIL's inductive splits, frozen and adapted, with time and memory."""

import resource
from statistics import mean

from benchmarks.common import print_table
from benchmarks.trained import SPLITS, Trained, grail_parser


def main() -> None:
    options = grail_parser(__doc__, SPLITS).parse_args()
    frozen, adapted, times = [], [], []
    for run in (Trained(options, split) for split in options.splits):
        frozen.append(run.fitted.transfer(run.data.new_graph, adapt=False).evaluate(run.test).mrr)
        adapted.append(run.adapted.evaluate(run.test).mrr)
        times.append("" if run.seconds is None else f"{run.seconds:.0f} s")
    rows = [
        ["frozen", *frozen, mean(frozen)],
        ["adapted", *adapted, mean(adapted)],
        ["time", *times, ""],
    ]
    print_table([f"`{options.method}`", *options.splits, "mean"], rows)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
