"""The command over `audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import refactor_kg as rk
from refactor_kg.cli import options, output

_ROWS_FOR_PEOPLE = 20


def audit(
    facts: Annotated[list[Path], Argument(metavar="FACTS...", help="Files of facts, or a model.")],
    k: Annotated[
        int | None,
        Option("-k", "--k", min=1, help="How many facts; by default 20, or all for -o and --json."),
    ] = None,
    method: Annotated[str, Option(help="hybrid, quick, neuran, transe or transh.")] = "hybrid",
    seed: options.Seed = 0,
    max_minutes: options.MaxMinutes = None,
    device: options.Device = "cpu",
    corrections: Annotated[
        bool, Option("--corrections", help="Suggest a likelier fact for each suspect.")
    ] = False,
    trusted: Annotated[
        list[Path] | None, Option(help="A file of facts that are never suspects; repeatable.")
    ] = None,
    *,
    report: output.Report,
    files: options.FileFormat,
) -> None:
    """List the facts that are most likely wrong, each with a reason."""
    report.check([*facts, *(trusted or ()), *files.tables])
    with rk.together() as is_first:
        graph, device = files.read_graph(*facts), options.own_device(device)
        true = files.read(*trusted, known=graph) if trusted else ()
        frame = rk.audit(
            graph, method, seed, max_minutes, device, corrections=corrections, trusted=true
        )
    if not is_first:
        return
    if report.path:
        frame["verdict"] = ""  # For the user to fill in, and `update --verdicts` to read.
    report.show(frame.head(k or (_ROWS_FOR_PEOPLE if report.is_for_people else len(frame))))
