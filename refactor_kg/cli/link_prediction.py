"""The commands over `LinkPredictor`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import refactor_kg as rk
from refactor_kg.cli import options, output

if TYPE_CHECKING:
    from refactor_kg.tasks import LinkPredictor

logger = logging.getLogger("refactor_kg")


def fit(
    facts: options.FactPaths,
    model_path: options.ModelOutput,
    valid: Annotated[
        Path | None, Option(help="Facts to select the model by; else a slice of FACTS.")
    ] = None,
    method: Annotated[str, Option(help="The method's name.")] = rk.DEFAULT_METHOD,
    settings: Annotated[
        list[str] | None, Option("--set", help="A hyper-parameter, as NAME=VALUE; repeatable.")
    ] = None,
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
    """Train a model on a graph. Ctrl-C keeps the best model so far."""
    output.check_output(model_path, [*facts, valid])
    model = rk.LinkPredictor(options.configured_method(method, settings or []), seed, device)
    files = options.FileFormat(layout, columns, sep, encoding, quoted)
    model.fit(files.read(*facts), valid and files.read(valid), max_minutes)
    _save(model, model_path, as_json)


def transfer(
    source: options.ModelPath,
    facts: options.FactPaths,
    model_path: options.ModelOutput,
    adapt: Annotated[bool, Option(help="Train on the new graph's facts too.")] = True,
    max_minutes: options.MaxMinutes = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    layout: options.Layout = "triples",
    columns: options.Columns = None,
    sep: options.Separator = None,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
) -> None:
    """Move a model to another graph, whose entities may all be new."""
    output.check_output(model_path, facts)
    graph = options.FileFormat(layout, columns, sep, encoding, quoted).read(*facts)
    _save(
        options.load_predictor(source, device).transfer(graph, adapt, max_minutes),
        model_path,
        as_json,
    )


def predict(
    source: options.ModelPath,
    queries: Annotated[list[str], Argument(metavar="QUERY...", help='Like "born_in(ada, ?)".')],
    k: Annotated[int, Option("-k", "--k", help="Answers per query.")] = 10,
    include_known: Annotated[
        bool, Option("--include-known", help="List answers that the graph has too.")
    ] = False,
    candidate: Annotated[
        list[str] | None, Option(help="List only these entities; repeatable.")
    ] = None,
    table_path: options.TableOutput = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """List the likeliest missing answers to queries."""
    from refactor_kg.tasks.inputs import answered

    if table_path:
        output.check_output(table_path, [source], is_table=True)
    frame = options.load_predictor(source, device).predict(queries, k, include_known, candidate)
    records = [
        {"fact": answered(row["query"], row["entity"]), **row} for row in frame.to_dict("records")
    ]
    if table_path:
        output.write_table(table_path, records, ["fact", *frame.columns])
    if as_json:
        output.print_json(records)
    elif not table_path:
        output.print_table(records, list(frame)[len(queries) == 1 :])


def complete(
    source: options.ModelPath,
    k: Annotated[int, Option("-k", "--k", help="How many facts.")] = 100,
    relation: Annotated[str | None, Option(help="Only facts of this relation.")] = None,
    exclude: Annotated[
        list[Path] | None, Option(help="A file of facts not to list; repeatable.")
    ] = None,
    table_path: options.TableOutput = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    layout: options.Layout = "triples",
    columns: options.Columns = None,
    sep: options.Separator = None,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
) -> None:
    """List the likeliest missing facts of the whole graph."""
    if table_path:
        output.check_output(table_path, [source, *(exclude or [])], is_table=True, or_rdf=True)
    files = options.FileFormat(layout, columns, sep, encoding, quoted)
    excluded = [files.read(path) for path in exclude or []]
    output.show(
        options.load_predictor(source, device).complete(k, relation, excluded), table_path, as_json
    )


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
    layout: options.Layout = "triples",
    columns: options.Columns = None,
    sep: options.Separator = None,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
) -> None:
    """Measure how well a model ranks test facts."""
    files = options.FileFormat(layout, columns, sep, encoding, quoted)
    filters = [files.read(path) for path in known or []]
    result = options.load_predictor(source, device).evaluate(files.read(*facts), filters, negatives)
    if as_json:
        return output.print_json(result.to_dict())
    print(result)
    for wanted, table in ((by_arity, result.by_arity), (by_relation, result.by_relation)):
        if wanted:
            print()
            output.print_table(table.to_dict("records"), list(table))
    return None


def _save(model: "LinkPredictor", path: Path, as_json: bool) -> None:
    model.save(path)
    graph, history = model.graph, model.history
    summary = {
        "model": path,
        "method": model.method.name,
        "facts": graph.num_facts,
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "validation_mrr": history and history.validation_mrr,
        "stopped_by": history and history.stopped_by,
    }
    if as_json:
        output.print_json(summary)
    logger.info("Saved %s: %s", path, model)
