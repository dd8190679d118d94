"""The commands over `LinkPredictor`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import refactor_kg as rk
from refactor_kg.cli import options, output
from refactor_kg.cli.overwriting import (
    check_distinct,
    check_is_no_input,
    check_keeps_source,
    check_output,
)
from refactor_kg.cli.settings import configured_method
from refactor_kg.default_methods import DEFAULT_METHOD, DEFAULT_MISSING
from refactor_kg.errors import InputError

if TYPE_CHECKING:
    from refactor_kg.tasks import LinkPredictor

logger = logging.getLogger("refactor_kg")

CheckpointPath = Annotated[
    Path | None,
    Option(help="Keep training's state in this file, and resume from it if it is there."),
]


def fit(
    facts: options.FactPaths,
    model_path: options.ModelOutput,
    valid: Annotated[
        Path | None, Option(help="Facts to select the model by; else a slice of FACTS.")
    ] = None,
    method: Annotated[str, Option(help="The method's name.")] = DEFAULT_METHOD,
    settings: options.Settings = None,
    adapt: Annotated[bool, Option(help="Train on the graph, or only count it.")] = True,
    missing: Annotated[
        float, Option(help="The share of true facts that the graph lacks; it moves probabilities.")
    ] = DEFAULT_MISSING,
    target: Annotated[
        list[str] | None, Option(help="Fit for this relation, and not for all; repeatable.")
    ] = None,
    seed: options.Seed = 0,
    max_minutes: options.MaxMinutes = None,
    checkpoint: CheckpointPath = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    *,
    files: options.FileFormat,
) -> None:
    """Fit a model to a graph. Ctrl-C keeps the best model so far."""
    from refactor_kg.tasks.link_prediction.predictor import validate_now

    inputs = [*facts, valid, *files.tables]
    with _training(model_path, inputs, checkpoint, overwrite) as (is_first, kept):
        configured = configured_method(method, settings or [])
        model = rk.LinkPredictor(configured, seed, options.own_device(device))
        graph = files.read(*facts)
        withheld = valid and files.read(valid, known=graph)
        model.fit(graph, withheld, max_minutes, kept, adapt, missing, target or None)
        if is_first:
            validate_now(model)
            _save(model, model_path, overwrite, as_json)


def transfer(
    source: options.ModelPath,
    facts: options.FactPaths,
    model_path: options.ModelOutput,
    adapt: Annotated[bool, Option(help="Train on the new graph's facts too.")] = True,
    max_minutes: options.MaxMinutes = None,
    checkpoint: CheckpointPath = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    *,
    files: options.FileFormat,
) -> None:
    """Move a model to another graph, whose entities may all be new."""
    check_keeps_source(model_path, source, overwrite)
    if checkpoint:
        check_is_no_input(checkpoint, [source])
    with _training(model_path, [*facts, *files.tables], checkpoint, overwrite) as (is_first, kept):
        graph = files.read(*facts)
        model = options.load_predictor(source, options.own_device(device))
        model = model.transfer(graph, adapt, max_minutes, kept)
        if is_first:
            _save(model, model_path, overwrite, as_json)


def predict(
    source: options.ModelOrFacts,
    queries: Annotated[
        list[str], Argument(metavar="QUERY...", help='Like "born_in(ada, ?)" or "?(ada, bath)".')
    ],
    k: Annotated[int, Option("-k", "--k", help="Answers per query.")] = 10,
    include_known: Annotated[
        bool, Option("--include-known", help="List answers that the graph has too.")
    ] = False,
    candidate: Annotated[
        list[str] | None, Option(help="List only these entities; repeatable.")
    ] = None,
    device: options.Device = "cpu",
    *,
    report: output.Report,
    files: options.FileFormat,
) -> None:
    """List the likeliest missing answers to queries."""
    from refactor_kg.tasks.link_prediction.prediction import answered_facts

    report.check([source, *files.tables])
    frame = files.read_predictor(source, device).predict(queries, k, include_known, candidate)
    if not report.is_for_people:  # With the facts, `read_facts` can read it.
        frame.insert(0, "fact", answered_facts(frame))
    elif len(queries) == 1:
        frame = frame.drop(columns=["query", "query_label"], errors="ignore")
    report.show(frame)


def complete(
    source: options.ModelOrFacts,
    k: Annotated[int, Option("-k", "--k", help="How many facts.")] = 100,
    relation: Annotated[str | None, Option(help="Only facts of this relation.")] = None,
    exclude: Annotated[
        list[Path] | None, Option(help="A file of facts not to list; repeatable.")
    ] = None,
    max_minutes: Annotated[float | None, Option(help="List the best found by then.")] = None,
    details: Annotated[
        bool | None, Option(help="Add each fact's parts and reason; by default in a .csv file.")
    ] = None,
    html: Annotated[Path | None, Option(help="Write a page with their paths too.")] = None,
    device: options.Device = "cpu",
    *,
    report: output.Report,
    files: options.FileFormat,
) -> None:
    """List the likeliest missing facts of the model's target, or of the whole graph."""
    from refactor_kg.explain.page import render_suggestions
    from refactor_kg.io.files import format_suffix
    from refactor_kg.io.outputs import PAGE
    from refactor_kg.tasks.link_prediction.suggestions import explained, with_details

    inputs = [source, *(exclude or []), *files.tables]
    check_distinct(html, report.path)
    check_output(html, PAGE.kind, inputs, report.overwrite)
    report.check(inputs, or_rdf=True)
    with rk.together() as is_first:
        model = files.read_predictor(source, options.own_device(device))
        excluded = [files.read(path, known=model.graph) for path in exclude or []]
        frame, explanations = model.complete(k, relation, excluded, max_minutes), None
    if not is_first:
        return
    if html:
        explanations = list(explained(model._fitted, list(frame["fact"])))
        PAGE.write(html, render_suggestions(explanations), report.overwrite)
        logger.info("Saved %s", html)
    if details is None:
        details = report.path is not None and format_suffix(report.path) == ".csv"
    if details:
        frame = with_details(frame, model._fitted, explanations)
    report.show(frame.assign(verdict="") if details and report.path else frame)


def evaluate(
    source: options.ModelPath,
    facts: options.FactPaths,
    known: Annotated[
        list[Path] | None, Option(help="Further true facts to filter out; repeatable.")
    ] = None,
    negatives: Annotated[
        int | None, Option(help="Rank against this many sampled entities, not all.")
    ] = None,
    by_relation: Annotated[bool, Option("--by-relation", help="Add a row per relation.")] = False,
    by_arity: Annotated[bool, Option("--by-arity", help="Add a row per arity.")] = False,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    *,
    files: options.FileFormat,
) -> None:
    """Measure how well a model ranks test facts."""
    with rk.together() as is_first:
        files.refuse_tables(source)
        model = options.load_predictor(source, options.own_device(device))
        filters = [files.read(path, known=model.graph) for path in known or []]
        result = model.evaluate(files.read(*facts, known=model.graph), filters, negatives)
    if not is_first:
        return
    if as_json:
        output.print_json(result.to_dict())
        return
    print(result)
    for wanted, table in ((by_arity, result.by_arity), (by_relation, result.by_relation)):
        if wanted:
            print()
            output.print_table(table.to_dict("records"), list(table))


@contextmanager
def _training(
    model_path: Path, inputs: Sequence[Path | None], checkpoint: Path | None, overwrite: bool
) -> Iterator[tuple[bool, rk.Checkpoint | None]]:
    """Whether this process is the one to write; and the checkpoint, which outlasts saving."""
    from refactor_kg.persistence.model_file import LINK_PREDICTOR, output_kind

    if checkpoint and checkpoint.resolve() == model_path.resolve():
        raise InputError("The checkpoint is removed in the end, so it can't be the output too.")
    if checkpoint:
        check_is_no_input(checkpoint, inputs)
    with (
        rk.together() as is_first,
        rk.Checkpoint(checkpoint, overwrite=overwrite) if checkpoint else nullcontext() as kept,
    ):
        if is_first:
            check_output(model_path, output_kind(LINK_PREDICTOR), inputs, overwrite)
        yield is_first, kept


def _save(model: LinkPredictor, path: Path, overwrite: bool, as_json: bool) -> None:
    model.save(path, overwrite)
    graph, history = model.graph, model.history
    validation = history and model.validation
    summary = {
        "model": path,
        "method": model.method.name,
        "facts": graph.num_facts,
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "validation_mrr": validation and validation.mrr,
        "baseline_mrr": validation and validation.baseline_mrr,
        "stopped_by": history and history.stopped_by,
    }
    if as_json:
        output.print_json(summary)
    logger.info("Saved %s: %r", path, model)
