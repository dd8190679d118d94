"""How well `probability` matches test facts, and the precision of `complete`, on the new graphs."""

import random

import pandas as pd

import refactor_kg as rk
from benchmarks.support.arguments import grail_parser
from benchmarks.support.splits import slot_queries
from benchmarks.support.tables import print_table
from benchmarks.support.trained import SPLITS, Trained
from refactor_kg.tasks.inputs import answered

SAMPLE = 10_000


def calibration_error(probability: pd.Series, is_true: list[bool]) -> float:
    """The expected calibration error, over ten bins of equal width."""
    excess = (probability - is_true).groupby((10 * probability).astype(int).clip(upper=9)).sum()
    return float(excess.abs().sum() / len(is_true))


def row(split: str, run: Trained) -> list[object]:
    truth, missing = set(run.test.facts()), set(slot_queries(run.test))
    whole = sorted(set(slot_queries(run.data.new_graph)) - missing, key=str)

    def error(queries: list[rk.Fact]) -> float:
        best = run.adapted.predict(queries, k=1)
        facts = map(answered, best["query"], best["entity"])
        return calibration_error(best["probability"], [fact in truth for fact in facts])

    as_many = random.Random(0).sample(whole, min(len(missing), len(whole)))
    found = run.adapted.complete(k=100)
    precision = sum(fact in truth for fact in found["fact"]) / len(found)
    graph = run.data.new_graph
    anything = [
        rk.Fact(relation, *pair)
        for relation in graph.relations
        for name in graph.entities
        for pair in ((name, None), (None, name))
    ]
    anything = random.Random(0).sample(anything, min(SAMPLE, len(anything)))
    errors = error([*missing, *whole]), error([*missing, *as_many]), error(anything)
    return [split, *errors, f"{precision:.2f}", f"{found['probability'].mean():.2f}"]


def main() -> None:
    options = grail_parser(__doc__, SPLITS).parse_args()
    header = [
        "Split",
        "Answerable",
        "Half with a gap",
        "Any query",
        "Precision of 100",
        "Predicted",
    ]
    print_table(header, (row(split, Trained(options, split)) for split in options.splits))
