"""The command over `audit`."""

from typing import Annotated

from typer import Option

import refactor_kg as rk
from refactor_kg.cli import options, output

_ROWS_FOR_PEOPLE = 20


def audit(
    facts: options.FactPaths,
    k: Annotated[
        int | None,
        Option("-k", "--k", min=1, help="How many facts; by default 20, or all for -o and --json."),
    ] = None,
    method: Annotated[str, Option(help="hybrid, quick, neuran, transe or transh.")] = "hybrid",
    seed: options.Seed = 0,
    max_minutes: options.MaxMinutes = None,
    device: options.Device = "cpu",
    *,
    report: output.Report,
    files: options.FileFormat,
) -> None:
    """List the facts that are most likely wrong, each with a reason."""
    report.check([*facts, *files.tables])
    graph = files.read(*facts)
    frame = rk.audit(graph, method, seed, max_minutes, device)
    report.show(frame.head(k or (_ROWS_FOR_PEOPLE if report.is_for_people else len(frame))))
