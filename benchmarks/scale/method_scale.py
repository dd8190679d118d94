"""Time and memory of one method's `fit` and first `predict` on a generated graph.

python -m benchmarks method_scale METHOD ENTITIES [--steps N] [--max-minutes M] [--set NAME=VALUE]
"""

import argparse
import time
from dataclasses import replace
from unittest.mock import patch

import refactor_kg as rk
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.power_law import power_law_graph
from refactor_kg.cli.settings import configured_method
from refactor_kg.models import Method


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("entities", type=int)
    parser.add_argument("--steps", type=int, help="with a single validation")
    parser.add_argument("--max-minutes", type=float)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    method = configured_method(arguments.method, arguments.set)
    print(
        measure(method, power_law_graph(arguments.entities), arguments.steps, arguments.max_minutes)
    )


def measure(
    method: Method, graph: rk.KnowledgeGraph, steps: int | None, minutes: float | None
) -> str:
    small = rk.datasets.generate_world(20).graph
    kind = type(rk.LinkPredictor(method).fit(small, max_minutes=0.01).scorer)  # Compiles.
    usual = kind.plan
    fixed = {"steps": steps, "checks": 1} if steps else {}
    with patch.object(kind, "plan", lambda *given: replace(usual(*given), **fixed)):
        start, clock = time.process_time(), time.monotonic()
        model = rk.LinkPredictor(method).fit(graph, max_minutes=minutes)
    fitted, waited = time.process_time(), time.monotonic() - clock
    model.predict("r1(e1, ?)")
    peak = peak_kilobytes() / 2**20
    return (
        f"{method.name}, {graph.num_facts:,} facts: fit {fitted - start:.1f} CPU s "
        f"({waited:.0f} s), predict {time.process_time() - fitted:.2f} s, peak {peak:.1f} GB, "
        f"{model.history.checks[-1][0]} steps, validation MRR {model.history.validation_mrr:.3f}"
    )
