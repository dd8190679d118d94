"""Triple classification on CoDEx-S, against its hard negatives, which people verified."""

from pathlib import Path

from sklearn.metrics import accuracy_score, precision_score, recall_score, roc_auc_score

import refactor_kg as rk
from benchmarks.common import data_parser, print_table, read_splits


def row(title: str, model: rk.LinkPredictor, folder: Path) -> list[object]:
    true, false = (rk.read_facts(folder / f"{name}.txt") for name in ("test", "test_negatives"))
    verdicts = model.classify(true.facts() + false.facts())
    label = [True] * true.num_facts + [False] * false.num_facts
    metrics = accuracy_score, precision_score, recall_score
    figures = [float(metric(label, verdicts["is_true"])) for metric in metrics]
    return [title, *figures, float(roc_auc_score(label, verdicts["probability"]))]


def rows(name: str, folder: Path, models: Path | None) -> list[list[object]]:
    train, valid, _ = read_splits(folder)
    path = models and models / f"CoDEx-S-{name}.rkg"
    model = rk.load(path) if path and path.exists() else rk.LinkPredictor(name).fit(train, valid)
    if path:
        model.save(path)
    before = [row(f"`{name}`, not calibrated", model, folder)] if name == rk.DEFAULT_METHOD else []
    model.calibrate(valid, folder / "valid_negatives.txt")
    return [row(f"`{name}`", model, folder), *before]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--methods", nargs="+", default=["hybrid", "transe", "transh", "neuran"])
    parser.add_argument("--models", type=Path, help="a folder in which to keep and find models")
    options = parser.parse_args()
    folder = options.data / "transductive" / "CoDEx-S"
    table = (line for name in options.methods for line in rows(name, folder, options.models))
    print_table(["Method", "Accuracy", "Precision", "Recall", "ROC AUC"], table)


if __name__ == "__main__":
    main()
