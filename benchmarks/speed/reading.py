"""Time `read_facts` against `pandas.read_csv` on one generated file.

python -m benchmarks reading [--facts 5000000] [--repeats 3]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import refactor_kg as rk
from benchmarks.support.tables import print_table
from benchmarks.support.timing import cpu_seconds

FACTS_PER_ENTITY = 10
NUM_RELATIONS = 200


def write_facts(path: Path, num_facts: int) -> None:
    random = np.random.default_rng(0)
    heads, tails = random.integers(max(1, num_facts // FACTS_PER_ENTITY), size=(2, num_facts))
    relations = random.integers(NUM_RELATIONS, size=num_facts)
    with path.open("w", encoding="utf-8") as file:
        for head, relation, tail in zip(heads, relations, tails, strict=True):
            file.write(f"entity_{head}\trelation_{relation}\tentity_{tail}\n")


def read_without_arrow(path: Path) -> pd.DataFrame:
    """As pandas reads where pyarrow isn't installed: into Python's strings."""
    with pd.option_context("mode.string_storage", "python"):
        return pd.read_csv(path, sep="\t", header=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best time of these counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "facts.tsv"
        write_facts(path, options.facts)
        readers = (lambda: read_without_arrow(path), lambda: rk.read_facts(path))
        # The readers take turns, so that a busy spell slows both.
        times = [[cpu_seconds(read) for read in readers] for _ in range(options.repeats)]
    theirs, ours = np.min(times, axis=0)
    row = [f"{options.facts:,}", f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.1f}×"]
    print_table(["Facts", "`pandas.read_csv`", "`read_facts`", "Ratio"], [row])
