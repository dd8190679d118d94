"""The training rate of several one-thread processes, against one's.

It needs a free core for each: torchrun --nproc-per-node 2 -m benchmarks processes DATA
"""

import torch

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds
from refactor_kg.evaluation.split import Split
from refactor_kg.models import RAM, ComplEx, Conditional, Method, Rules
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.ops.distributed import Shard
from refactor_kg.training import Run

SAME_STEPS = {
    "`conditional`": Conditional(steps=50),
    "`conditional`, batches of 256": Conditional(steps=20, batch_size=256),
    "`rules`, with mining": Rules(epochs=1),
    "`complex`": ComplEx(epochs=2),
    "`ram`": RAM(epochs=3),
}
LARGER_STEPS = {
    "`conditional`": Conditional(steps=40),
    "`rules`, with mining": Rules(epochs=1, max_examples=3000),
}


def train(method: Method, graph: rk.KnowledgeGraph) -> None:
    """Without validation."""
    scorer = Recipe.resolve(method, graph, 0).build(graph)
    with torch.no_grad():
        scorer.fit(Split.of_all(graph.table), Run()).put_back()


def compare(
    one: Method, several: Method, graph: rk.KnowledgeGraph, is_first: bool, repeats: int
) -> list[str]:
    def alone() -> None:
        if is_first:
            train(one, graph)

    def together() -> None:
        with rk.together():  # The others wait here, idle, while the first is alone.
            train(several, graph)

    slow, fast = best_seconds(alone, together, repeats=repeats)
    return [f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.2f}×"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(1)
    graph = rk.datasets.GraIL(options.data / "grail", "fb237_v1").train
    with rk.together() as is_first:
        count = Shard.current().count
    cases = {name: (method, method) for name, method in SAME_STEPS.items()}
    # As data parallelism is usually measured: as many queries, but in fewer and larger steps.
    cases["`conditional`, 64 queries per process"] = (
        Conditional(steps=40 * count),
        Conditional(steps=40, batch_size=64 * count),
    )
    rows = [
        ["fb237_v1", name, *compare(*pair, graph, is_first, options.repeats)]
        for name, pair in cases.items()
    ]
    for name in ("WN18RR", "FB15k-237"):
        graph = rk.read_facts(options.data / "transductive" / name / "train.txt")
        for title, method in LARGER_STEPS.items():
            rows.append([name, title, *compare(method, method, graph, is_first, options.repeats)])
    if is_first:
        print_table(["Graph", "Training", "One process", f"{count} processes", "Rate"], rows)
