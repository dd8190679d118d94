"""Models kept in a folder so that several tables can share one training."""

import argparse
import sys
import time
from pathlib import Path

import refactor_kg as rk
from benchmarks.common import data_parser

SPLITS = [f"{graph}_v{version}" for graph in ("fb237", "WN18RR", "nell") for version in (1, 2)]


def models_parser(description: str | None) -> argparse.ArgumentParser:
    parser = data_parser(description)
    parser.add_argument("--models", type=Path, help="a folder in which to keep and find models")
    return parser


def fitted(
    method: str, graph_name: str, folder: Path | None, *splits: rk.KnowledgeGraph
) -> rk.LinkPredictor:
    path = folder and folder / f"{method}-{graph_name}.rkg"
    if path and path.exists():
        return rk.load(path)
    start = time.process_time()
    model = rk.LinkPredictor(method).fit(*splits)
    print(f"Fitted {method} in {time.process_time() - start:.0f} CPU seconds.", file=sys.stderr)
    if path:
        model.save(path)
    return model


def grail_parser(description: str | None, splits: list[str]) -> argparse.ArgumentParser:
    parser = models_parser(description)
    parser.add_argument("--method", default=rk.DEFAULT_METHOD)
    parser.add_argument("--splits", nargs="+", default=splits)
    parser.add_argument("--seed", type=int, default=0)
    return parser


class Trained:
    """`fitted` on a split's training graph, and `adapted` to its new graph."""

    def __init__(self, options: argparse.Namespace, split: str) -> None:
        self.data = data = rk.datasets.GraIL(options.data / "grail", split)
        self.test = data.new_valid + data.new_test
        stem = f"{options.method}-{split}-{options.seed}"
        paths = options.models and [options.models / f"{stem}{end}.rkg" for end in ("", "-new")]
        if paths and paths[1].exists():
            self.fitted, self.adapted = map(rk.load, paths)
            return
        self.fitted = rk.LinkPredictor(options.method, options.seed).fit(data.train, data.valid)
        self.adapted = self.fitted.transfer(data.new_graph)
        if paths:
            self.fitted.save(paths[0])
            self.adapted.save(paths[1])


def slot_queries(graph: rk.KnowledgeGraph) -> list[rk.Fact]:
    return [
        rk.Fact(fact.relation, *fact.entities[:slot], None, *fact.entities[slot + 1 :])
        for fact in graph.facts()
        for slot in range(len(fact.entities))
    ]
