"""Test MRR on graphs of n-ary facts, within one graph and with new entities."""

import time
from collections.abc import Iterator
from pathlib import Path

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from refactor_kg.cli.settings import configured_method
from refactor_kg.default_methods import DEFAULT_METHOD
from refactor_kg.models import Method
from refactor_kg.tasks import Evaluation

GRAPHS = ["JF-IND", "WP-IND", "FB-AUTO", "JF17K"]


def by_arity(result: Evaluation) -> str:
    return ", ".join(f"{row.arity}: {row.mrr:.3f}" for row in result.by_arity.itertuples())


def settings(data: rk.datasets.NAry, name: str, method: Method) -> Iterator[tuple[str, Evaluation]]:
    if not name.endswith("IND"):
        yield "", rk.LinkPredictor(method).fit(data.train, data.valid).evaluate(data.test)
        return
    model = rk.LinkPredictor(method).fit(data.train)
    for setting, adapt in (("frozen", False), ("adapted", True)):
        moved = model.transfer(data.train + data.aux, adapt)
        yield f", {setting}", moved.evaluate(data.test, known=data.valid)
    # HCNet's code sees only the facts about the new entities, and ranks those that its files name.
    alone = data.aux.with_entities([*data.valid.entities, *data.test.entities])
    yield ", frozen, on `aux` alone", model.transfer(alone, False).evaluate(data.test, data.valid)


def rows(folder: Path, name: str, method: Method) -> Iterator[list[object]]:
    start = time.process_time()
    for setting, result in settings(rk.datasets.NAry(folder / "nary", name), name, method):
        figures = result.mrr, result.hits_at(1), result.hits_at(10), by_arity(result)
        yield [name, f"`{method.name}`{setting}", *figures, f"{time.process_time() - start:.0f} s"]
        start = time.process_time()


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--methods", nargs="+", default=[DEFAULT_METHOD])
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="NAME=VALUE", help="for each method"
    )
    options = parser.parse_args()
    methods = [configured_method(name, options.set) for name in options.methods]
    pairs = [(name, method) for name in options.graphs for method in methods]
    table = (row for pair in pairs for row in rows(options.data, *pair))
    print_table(["Graph", "Model", "MRR", "Hits@1", "Hits@10", "MRR by arity", "CPU time"], table)
