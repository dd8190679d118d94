"""Test MRR on GraIL's inductive splits, frozen and adapted, and the peak memory."""

from collections import defaultdict
from statistics import mean

import refactor_kg as rk
from benchmarks.support.arguments import grail_parser
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.parts import part_alone, uncalibrated
from benchmarks.support.tables import print_table
from benchmarks.support.trained import SPLITS, Trained
from refactor_kg.tasks.link_prediction.evaluation import evaluate


def mrr_by_part(model: rk.LinkPredictor, test: rk.KnowledgeGraph) -> dict[str, float]:
    """The hybrid's network and rules train as `conditional` and `rules` do, so both are free."""
    results = {f"`{model.method.name}`": model.evaluate(test).mrr}
    for name in ("network", "rules") if model.method.name == "hybrid" else ():
        part = part_alone(uncalibrated(model), name)
        results[f"its {name} alone"] = evaluate(part, test, [], None).mrr
    return results


def main() -> None:
    options, rows = grail_parser(__doc__, SPLITS).parse_args(), defaultdict(list)
    for run in (Trained(options, split) for split in options.splits):
        frozen = run.fitted.transfer(run.data.new_graph, adapt=False)
        for setting, model in {"adapted": run.adapted, "frozen": frozen}.items():
            for name, mrr in mrr_by_part(model, run.test).items():
                rows[f"{name}, {setting}"].append(mrr)
    print_table(
        ["MRR", *options.splits, "mean"], ([name, *row, mean(row)] for name, row in rows.items())
    )
    print(f"\nPeak memory: {peak_kilobytes() / 1e6:.2f} GB")
