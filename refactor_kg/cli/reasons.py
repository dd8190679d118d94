"""The commands that say why: `explain` and `rules`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from refactor_kg.cli import options, output
from refactor_kg.cli.overwriting import check_distinct, check_keeps_source, check_output
from refactor_kg.errors import InputError

logger = logging.getLogger("refactor_kg")


def explain(
    source: options.ModelOrFacts,
    fact: Annotated[str, Argument(metavar="FACT", help='Like "born_in(ada, london)".')],
    html: Annotated[Path | None, Option(help="Write the explanation as a page too.")] = None,
    labels: Annotated[
        Path | None, Option(help="For the page: a .tsv or .csv of names and their labels.")
    ] = None,
    position: Annotated[int, Option(help="The slot that was asked for, from 0.")] = -1,
    via: Annotated[
        str | None, Option(help="Only paths through this entity, type or relation.")
    ] = None,
    details: options.Details = False,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
    *,
    files: options.FileFormat,
) -> None:
    """Show the paths, rules and facts behind a prediction."""
    from refactor_kg.io.outputs import PAGE
    from refactor_kg.io.reading import read_labels

    if labels and not html:
        raise InputError("--labels needs --html.")
    check_output(html, PAGE.kind, [source, labels, *files.tables], overwrite)
    model = files.read_predictor(source, device)
    names = read_labels(labels, model.graph, files.encoding) if labels else None
    explanation = model.explain(fact, position, via)
    if html:
        explanation.to_html(html, names, overwrite)
    output.print_explanation(explanation, as_json, details)


def rules(
    source: options.ModelPath,
    k: Annotated[
        int | None, Option("-k", "--k", min=1, help="How many; by default 20, or all to a file.")
    ] = None,
    relation: Annotated[str | None, Option(help="Only rules that predict this relation.")] = None,
    add: Annotated[list[str] | None, Option(help="A rule of your own; repeatable.")] = None,
    remove: Annotated[list[str] | None, Option(help="A rule to reject; repeatable.")] = None,
    save: Annotated[Path | None, Option(help="Where to write the changed model.")] = None,
    mln: Annotated[Path | None, Option(help="Write the rules as an Alchemy .mln file.")] = None,
    *,
    report: output.Report,
) -> None:
    """List a model's rules, the best founded first; export them; or add and remove some."""
    from refactor_kg.io.outputs import NETWORK
    from refactor_kg.persistence.model_file import LINK_PREDICTOR, output_kind

    if bool(add or remove) != bool(save):
        raise InputError("--add and --remove go with --save, which names the changed model's file.")
    check_distinct(save, mln, report.path)
    check_keeps_source(save, source, report.overwrite)
    check_output(save, output_kind(LINK_PREDICTOR), [], report.overwrite)
    check_output(mln, NETWORK.kind, [source], report.overwrite)
    report.check([source])
    model = options.load_predictor(source)
    if save:
        model = model.with_rules(add or (), remove or ())
        model.save(save, report.overwrite)
        logger.info("Saved %s: %r", save, model)
    if mln:
        model.to_mln(k, relation).write(mln, report.overwrite)
    if not (report.is_for_people and (save or mln)):
        report.show(model.top_rules(k or (None if report.path else 20), relation))
