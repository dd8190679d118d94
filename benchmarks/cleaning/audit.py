"""How well `audit` finds false facts: NeuRAN's, or type-correct ones."""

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
from benchmarks.support.tables import print_table


def from_files(data: Path) -> Iterator[tuple[str, Noisy]]:
    for name in NOISE_FILES:
        yield f"{name.replace(':', ', ')}%", with_noise_file(data, name)


def type_correct(data: Path) -> Iterator[tuple[str, Noisy]]:
    clean = rk.read_facts(data / "grail" / "fb237_v2" / "train.txt")
    for percent in (10, 20, 40):
        yield f"fb237_v2, {percent}%", with_type_correct_noise(clean, percent)
    yield "fb237_v2, 10% replaced", with_type_correct_noise(clean, 10, replacing=True)
    clean = rk.read_facts(data / "nary" / "JF17K" / "train.txt", layout="nary")
    yield "JF17K, 10%", with_type_correct_noise(clean, 10)


def row(name: str, noisy: Noisy, method: str) -> list[object]:
    start = time.process_time()
    report = rk.audit(noisy[0], method)
    seconds = f"{time.process_time() - start:.0f} s"
    return [name, f"`{method}`", *detection(report["fact"], report["suspicion"], noisy[1]), seconds]


def main() -> None:
    tables = {"files": from_files, "type-correct": type_correct}
    parser = data_parser(__doc__)
    parser.add_argument("--noise", choices=tables, default="files")
    parser.add_argument("--methods", nargs="+", default=["hybrid"])
    options = parser.parse_args()
    rows = (
        row(name, noisy, method)
        for name, noisy in tables[options.noise](options.data)
        for method in options.methods
        if method in ("hybrid", "quick") or (noisy[0].arity == 2).all()
    )
    print_table(["Noise", "Method", "ROC AUC", "Precision", "CPU time"], rows)
