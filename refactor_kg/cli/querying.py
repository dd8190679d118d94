"""The commands `query` and `similar`."""

from typing import Annotated

from typer import Argument, Option

from refactor_kg.cli import options, output

_EXAMPLE = "'works_at(ada, ?x) & located_in(?x, ?y)'"


def query(
    source: options.ModelOrFacts,
    text: Annotated[str, Argument(metavar="QUERY", help=f"Like {_EXAMPLE}, with &, | and !.")],
    target: Annotated[str, Option(help="The variable to answer for.")] = "?y",
    k: Annotated[int, Option("-k", "--k", help="How many answers.")] = 10,
    beam: Annotated[
        int | None, Option(help="From how many entities each hop predicts facts.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add the chance that each answer is right.")
    ] = False,
    device: options.Device = "cpu",
    *,
    report: output.Report,
    files: options.FileFormat,
) -> None:
    """Answer a question of several facts: proved answers first, each with its witness."""
    report.check([source, *files.tables])
    report.show(files.read_predictor(source, device).query(text, target, k, beam, probabilities))


def similar(
    source: options.ModelOrFacts,
    entity: Annotated[str, Argument(metavar="ENTITY", help="Its name or its label.")],
    k: Annotated[int, Option("-k", "--k", help="How many entities.")] = 10,
    device: options.Device = "cpu",
    *,
    report: output.Report,
    files: options.FileFormat,
) -> None:
    """List the entities that are most like this one."""
    report.check([source, *files.tables])
    report.show(files.read_predictor(source, device).similar(entity, k))
