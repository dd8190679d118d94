"""Triple classification on CoDEx-S, against its hard negatives, which people verified."""

from collections.abc import Iterator
from pathlib import Path

from sklearn.metrics import accuracy_score, precision_score, recall_score, roc_auc_score

import refactor_kg as rk
from benchmarks.support.arguments import models_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.trained import fitted
from refactor_kg.default_methods import DEFAULT_METHOD


def figures(model: rk.LinkPredictor, folder: Path) -> list[object]:
    true, false = (rk.read_facts(folder / f"{name}.txt") for name in ("test", "test_negatives"))
    verdicts = model.classify(true.facts() + false.facts())
    label = [True] * true.num_facts + [False] * false.num_facts
    metrics = accuracy_score, precision_score, recall_score
    shares = [float(metric(label, verdicts["is_true"])) for metric in metrics]
    return [*shares, float(roc_auc_score(label, verdicts["probability"]))]


def rows(name: str, folder: Path, models: Path | None) -> Iterator[list[object]]:
    train, valid, _ = read_splits(folder)
    versions = {f"`{name}`": fitted(name, "CoDEx-S", models, train, valid)}
    if name == DEFAULT_METHOD:
        versions[f"`{name}`, at once"] = rk.LinkPredictor(name).fit(train, adapt=False)
    for title, model in versions.items():
        yield [title, "no", *figures(model, folder)]
        model.calibrate(valid, folder / "valid_negatives.txt")
        yield [title, "yes", *figures(model, folder)]


def main() -> None:
    parser = models_parser(__doc__)
    parser.add_argument("--methods", nargs="+", default=["hybrid", "transe", "transh", "neuran"])
    options = parser.parse_args()
    folder = options.data / "transductive" / "CoDEx-S"
    table = (line for name in options.methods for line in rows(name, folder, options.models))
    print_table(["Method", "Labels", "Accuracy", "Precision", "Recall", "ROC AUC"], table)
