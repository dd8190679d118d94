"""Models kept in a folder so that several tables can share one training."""

import argparse
import sys
import time
from pathlib import Path

import refactor_kg as rk

SPLITS = [f"{graph}_v{version}" for graph in ("fb237", "WN18RR", "nell") for version in (1, 2)]


def fitted(
    method: str,
    graph_name: str,
    folder: Path | None,
    *splits: rk.KnowledgeGraph,
    target: str | None = None,
) -> rk.LinkPredictor:
    path = folder and folder / f"{method}-{graph_name}.rkg"
    if path and path.exists():
        return rk.load(path)
    start = time.process_time()
    model = rk.LinkPredictor(method).fit(*splits, target=target)
    print(f"Fitted {method} in {time.process_time() - start:.0f} CPU seconds.", file=sys.stderr)
    if path:
        model.save(path)
    return model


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
