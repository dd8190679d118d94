"""NeuRAN against TransE and TransH on noisy graphs, and with each axiom switched off."""

import time
from collections.abc import Iterator
from pathlib import Path

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.noise import (
    NOISE_FILES,
    Noisy,
    detection,
    with_noise_file,
    with_type_correct_noise,
)
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from refactor_kg.models import Method, NeuRAN
from refactor_kg.nn.axioms.neuran import AXIOMS


def measured(method: str | Method, noisy: Noisy, folder: Path) -> list[object]:
    """The energy's ROC AUC over the training facts, and the ranks of the clean test facts."""
    (graph, false), (_, valid, test) = noisy, read_splits(folder)
    start = time.process_time()
    model = rk.LinkPredictor(method).fit(graph, valid)
    seconds = f"{time.process_time() - start:.0f} s"
    energies, result = model.energies(graph), model.evaluate(test)
    auc, _ = detection(energies["fact"], energies["energy"], false)
    return [f"{auc:.4f}", result.mrr, f"{result.hits_at(1):.4f}", result.hits_at(10), seconds]


def baselines(data: Path, names: list[str], methods: list[str]) -> Iterator[list[object]]:
    for name in names:
        noisy, folder = with_noise_file(data, name), data / "transductive" / name.partition(":")[0]
        for method in methods:
            yield [f"{name.replace(':', ', ')}%", f"`{method}`", *measured(method, noisy, folder)]


def ablation(data: Path) -> Iterator[list[object]]:
    folder = data / "grail" / "fb237_v1"
    noisy = with_type_correct_noise(read_splits(folder)[0], 10)
    variants = {"all axioms": AXIOMS, "no axiom": ()}
    variants |= {f"no {off}": tuple(name for name in AXIOMS if name != off) for off in AXIOMS}
    for title, axioms in variants.items():
        yield ["fb237_v1, 10%", title, *measured(NeuRAN(axioms=axioms), noisy, folder)]
    yield ["fb237_v1, 10%", "`weight=1`", *measured(NeuRAN(weight=1), noisy, folder)]
    yield ["fb237_v1, 10%", "`transe`", *measured("transe", noisy, folder)]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--noise", nargs="+", default=NOISE_FILES)
    parser.add_argument("--methods", nargs="+", default=["transe", "transh", "neuran"])
    options = parser.parse_args()
    rows = baselines(options.data, options.noise, options.methods)
    header = ["Noise", "Method", "ROC AUC", "MRR", "Hits@1", "Hits@10", "CPU time"]
    print_table(header, ablation(options.data) if options.ablation else rows)
