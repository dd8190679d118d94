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
    table_path: options.TableOutput = None,
    seed: options.Seed = 0,
    max_minutes: options.MaxMinutes = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    layout: options.Layout = "triples",
    columns: options.Columns = None,
    sep: options.Separator = None,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
) -> None:
    """List the facts that are most likely wrong, each with a reason."""
    if table_path:
        output.check_output(table_path, facts, is_table=True)
    graph = options.FileFormat(layout, columns, sep, encoding, quoted).read(*facts)
    report = rk.audit(graph, method, seed, max_minutes, device)
    rows = k or (len(report) if table_path or as_json else _ROWS_FOR_PEOPLE)
    output.show(report.head(rows), table_path, as_json)
