"""Time and peak memory of every public call, on power-law graphs of two sizes.

Queries, training steps and examples for mining are as many at both; `hypermln` takes one epoch.
`benchmarks/support/cost.py` says how memory is measured. A short call has the best of several runs.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

from benchmarks.support.cost import Cost, cost_of, cost_of_process
from benchmarks.support.tables import print_table
from benchmarks.support.wide_calls import CALLS
from benchmarks.support.workload import Workload

_WARM_UP_FACTS, _GROWTH = 1000, 10
_SHORT_SECONDS, _MOST_RUNS = 0.3, 3
_LEAST_MEGABYTES = 4  # Below this, the allocator's habits would decide the ratio.


def measured(name: str, workload: Workload, cpu_time: bool) -> Cost:
    call = CALLS[name](workload)
    if isinstance(call, str):
        return cost_of_process(call, cpu_time)
    costs = [cost_of(call, cpu_time)]
    while len(costs) < _MOST_RUNS and costs[-1].seconds < _SHORT_SECONDS:
        costs.append(cost_of(call, cpu_time))
    return Cost(*map(min, zip(*costs, strict=True)))


def row(name: str, warm_up: Workload, workloads: list[Workload], cpu_time: bool) -> list[object]:
    if callable(call := CALLS[name](warm_up)):
        call()  # Compiles or loads the kernels.
    small, large = costs = [measured(name, workload, cpu_time) for workload in workloads]
    less, more = (max(cost.megabytes, _LEAST_MEGABYTES) for cost in costs)
    times = [*(_duration(cost.seconds) for cost in costs), f"{large.seconds / small.seconds:.1f}"]
    return [name, *times, *(f"{cost.megabytes:,.0f}" for cost in costs), f"{more / less:.1f}"]


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="only the rows whose names start like these")
    parser.add_argument("--facts", type=int, default=20_000, help="of the smaller graph")
    parser.add_argument("--cpu-time", action="store_true", help="rather than the clock's")
    options = parser.parse_args()
    if unknown := [start for start in options.rows if not any(n.startswith(start) for n in CALLS)]:
        parser.error(f"No row starts with {unknown[0]!r}. The rows are: {'; '.join(CALLS)}.")
    names = [name for name in CALLS if name.startswith(tuple(options.rows) or "")]
    sizes = [options.facts, _GROWTH * options.facts]
    header = ["Call", *(f"{size:,} facts" for size in sizes), "Ratio", "Peak MB", "at 10×", "Ratio"]
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        warm_up, *workloads = (
            Workload(size, Path(tempfile.mkdtemp(dir=scratch))) for size in (_WARM_UP_FACTS, *sizes)
        )
        print_table(header, (row(name, warm_up, workloads, options.cpu_time) for name in names))
