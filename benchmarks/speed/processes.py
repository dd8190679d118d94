"""Long jobs in several one-thread processes, against one.

It needs a free core for each: torchrun --nproc-per-node 2 -m benchmarks processes DATA
"""

from collections.abc import Callable

import torch

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds
from refactor_kg.ops.distributed import Shard


def compare(job: Callable[[], object], is_first: bool, repeats: int) -> list[str]:
    def alone() -> None:
        if is_first:
            job()

    def together() -> None:
        with rk.together():  # The others wait here, idle, while the first is alone.
            job()

    slow, fast = best_seconds(alone, together, repeats=repeats)
    return [f"{slow:.1f} s", f"{fast:.1f} s", f"{slow / fast:.2f}×"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    data = rk.datasets.GraIL(options.data / "grail", "fb237_v2")
    model = rk.LinkPredictor().fit(data.train, data.valid, adapt=False)
    with rk.together() as is_first:
        count = Shard.current().count
    jobs: dict[str, Callable[[], object]] = {
        "`complete`": model.complete,
        "`evaluate`": lambda: model.evaluate(data.test),
        "`audit`": lambda: rk.audit(data.train),
    }
    rows = [[name, *compare(job, is_first, options.repeats)] for name, job in jobs.items()]
    if is_first:
        print_table(["Job", "One process", f"{count} processes", "Rate"], rows)
