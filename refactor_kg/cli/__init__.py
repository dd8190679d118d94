"""The `refactor-kg` command. Commands import torch only when they run, so `--help` is instant."""

import io
import logging
import sys
from typing import Annotated

import typer

from refactor_kg import __version__
from refactor_kg.cli import (
    audit,
    demo,
    link_prediction,
    markov_logic,
    pretraining,
    querying,
    reasons,
    recommendation,
    updating,
)
from refactor_kg.cli.groups import with_groups_spread
from refactor_kg.cli.problems import with_problems_reported
from refactor_kg.cli.startup import with_quick_start
from refactor_kg.terminal import printable

app = typer.Typer(
    help="Find a knowledge graph's missing facts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    link_prediction.fit,
    link_prediction.transfer,
    updating.update,
    link_prediction.predict,
    link_prediction.complete,
    link_prediction.evaluate,
    reasons.explain,
    reasons.rules,
    markov_logic.infer,
    audit.audit,
    querying.query,
    querying.similar,
    recommendation.recommend,
    pretraining.pretrain,
):
    app.command()(with_problems_reported(with_groups_spread(with_quick_start(command))))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"refactor-kg {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _Messages(logging.Handler):
    """Looks `sys.stderr` up each time, because a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage(), keep="\n"), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe's encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("refactor_kg"), _Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="refactor-kg")
    finally:
        logger.removeHandler(handler)
