"""The arguments that benchmarks share."""

import argparse
from pathlib import Path

from refactor_kg.default_methods import DEFAULT_METHOD


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, help="the folder that docs/benchmarks/index.md describes"
    )
    return parser


def models_parser(description: str | None) -> argparse.ArgumentParser:
    parser = data_parser(description)
    parser.add_argument("--models", type=Path, help="a folder in which to keep and find models")
    return parser


def grail_parser(description: str | None, splits: list[str]) -> argparse.ArgumentParser:
    parser = models_parser(description)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    parser.add_argument("--splits", nargs="+", default=splits)
    parser.add_argument("--seed", type=int, default=0)
    return parser
