"""Test MRR of the factorization methods, and of ReFactor with a cache that is never cleared."""

import time
from pathlib import Path

import refactor_kg as rk
from benchmarks.common import data_parser, print_table, read_splits

METHODS = {
    "`distmult`": "distmult",
    "`refactor`, unbounded": rk.models.ReFactor(depth=None),
    "`complex`": "complex",
}


def row(folder: Path) -> list[object]:
    train, valid, test = read_splits(folder)
    cells: list[object] = [folder.name]
    for method in METHODS.values():
        start = time.perf_counter()
        model = rk.LinkPredictor(method).fit(train, valid)
        elapsed = time.perf_counter() - start
        cells.append(f"{model.evaluate(test).mrr:.3f} ({elapsed:.0f} s)")
    return cells


def main() -> None:
    data = data_parser(__doc__).parse_args().data / "transductive"
    print_table(["Graph", *METHODS], (row(data / name) for name in ("UMLS", "Kinship", "CoDEx-S")))


if __name__ == "__main__":
    main()
