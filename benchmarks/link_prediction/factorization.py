"""Test MRR of the factorization methods, and of ReFactor with a cache that is never cleared."""

from pathlib import Path

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table

METHODS = {
    "`distmult`": "distmult",
    "`refactor`, unbounded": rk.models.ReFactor(depth=None),
    "`complex`": "complex",
}


def row(folder: Path) -> list[object]:
    train, valid, test = read_splits(folder)
    models = (rk.LinkPredictor(method).fit(train, valid) for method in METHODS.values())
    return [folder.name, *(model.evaluate(test).mrr for model in models)]


def main() -> None:
    data = data_parser(__doc__).parse_args().data / "transductive"
    print_table(["Graph", *METHODS], (row(data / name) for name in ("UMLS", "Kinship", "CoDEx-S")))
