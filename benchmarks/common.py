"""Timing, arguments and tables."""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import refactor_kg as rk


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    return parser


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(*calls: Callable[[], object], repeats: int = 7, in_a_row: int = 1) -> list[float]:
    """Each call's best time after a warm-up. They take turns, so a busy spell slows them all.

    Very short calls need several `in_a_row`, or each finds the caches full of its rival's.
    """
    rounds = [
        [min(seconds(call) for _ in range(in_a_row)) for call in calls] for _ in range(repeats + 1)
    ]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    """Markdown, a row at a time, since a row can take minutes."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def read_splits(folder: Path, layout: str = "triples") -> list[rk.KnowledgeGraph]:
    return [rk.read_facts(folder / f"{s}.txt", layout=layout) for s in ("train", "valid", "test")]
