"""Test MRR on GraIL's inductive splits, frozen and adapted, and the peak memory."""

import resource
from collections import defaultdict
from dataclasses import replace
from statistics import mean

import refactor_kg as rk
from benchmarks.common import print_table
from benchmarks.trained import SPLITS, Trained, grail_parser
from refactor_kg.tasks.link_prediction.evaluation import evaluate


def mrr_by_part(model: rk.LinkPredictor, test: rk.KnowledgeGraph) -> dict[str, float]:
    """The hybrid's network and rules train as `conditional` and `rules` do, so both are free."""
    results, fitted = {f"`{model.method.name}`": model.evaluate(test).mrr}, model._fitted
    for name in ("network", "rules") if model.method.name == "hybrid" else ():
        part = replace(
            fitted, method=getattr(fitted.method, name), scorer=getattr(fitted.scorer, name)
        )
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
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
