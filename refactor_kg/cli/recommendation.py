"""The command over `Recommender`."""

import logging
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import refactor_kg as rk
from refactor_kg.cli import options, output
from refactor_kg.cli.overwriting import check_distinct, check_output
from refactor_kg.cli.problems import flags_for, problems_reported
from refactor_kg.cli.settings import configured_method
from refactor_kg.default_methods import DEFAULT_RECOMMENDER
from refactor_kg.errors import InputError, Remedy

if TYPE_CHECKING:
    from refactor_kg.io.interactions.reading import Interactions

logger = logging.getLogger("refactor_kg")

_TABLES = ".tsv", ".csv", ".txt", ".jsonl", ".gz"
_REPEAT_HAS = "Each item needs its own --has."
_CATALOGUE = "For a catalogue with a row per item, name the items' column with --graph-key."
_CATALOGUE_FLAGS = flags_for("encoding", "quoted", "skip_bad_rows", "na_values")
_CATALOGUE_FLAGS |= {Remedy.SEP: "--graph-sep CHARACTER"}
_GRAPH_FLAGS = _CATALOGUE_FLAGS | {
    Remedy.HEADER: "--graph-header",
    Remedy.NO_HEADER: "--no-graph-header",
    Remedy.COLUMNS: "--graph-columns A,B,C (or, if it has a row per item, --graph-key COLUMN)",
}


def recommend(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="Rows of user and item, or a file from --save.")
    ],
    users: Annotated[
        list[str] | None,
        Argument(metavar="[USER]...", help="By default everyone, unless --has or --save is given."),
    ] = None,
    graph: Annotated[
        list[Path] | None, Option("--graph", "-g", help="Facts about the items; repeatable.")
    ] = None,
    k: Annotated[int, Option("-k", "--k", help="Items per user.")] = 10,
    has: Annotated[
        list[str] | None,
        Option(help="An item that the user has; repeatable. With no USER, a new user."),
    ] = None,
    paths: Annotated[bool, Option(help="Show each item's path.")] = True,
    name_users: Annotated[
        bool, Option("--name-users", help="Let paths name other users, and so what they have.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(help='The rows that count: "rating>=4", "liked=yes", "2>0" or all.'),
    ] = None,
    save: Annotated[Path | None, Option(help="The model file to write.")] = None,
    items: Annotated[
        Path | None, Option(help="The items without interactions: one to a line, or a table.")
    ] = None,
    method: Annotated[
        str | None, Option(help=f"{DEFAULT_RECOMMENDER} (the default), kprn, pgpr or ripplenet.")
    ] = None,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    max_minutes: options.MaxMinutes = None,
    device: options.Device = "cpu",
    columns: Annotated[
        str | None, Option(help="The user's and the item's, by name or position from 0.")
    ] = None,
    sep: options.Separator = None,
    header: options.Header = None,
    lists: Annotated[
        bool, Option("--lists", help="Each row is a user and then all of their items.")
    ] = False,
    graph_key: Annotated[
        str | None, Option(help="The items' column, if --graph is a table with a row per item.")
    ] = None,
    graph_columns: options.Columns = None,
    graph_sep: options.Separator = None,
    graph_header: Annotated[
        bool | None, Option(help="Whether the graph's first row is a header.")
    ] = None,
    entities: options.Entities = None,
    relations: options.Relations = None,
    literals: options.Literals = True,
    skip_bad_rows: options.SkipBadRows = False,
    na_values: options.NaValues = None,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    *,
    report: output.Report,
) -> None:
    """Recommend items to users, each with the path that led to it."""
    from refactor_kg.io.interactions.item_tables import read_items
    from refactor_kg.models import RECOMMENDERS
    from refactor_kg.persistence import model_file
    from refactor_kg.tasks.arguments import check_count
    from refactor_kg.tasks.recommend import recommender

    check_count(k)
    _check_users(users or [], has)
    if report.path and model_file.looks_like_one(report.path):
        raise InputError(f"--output writes recommendations. For a model, use --save {report.path}.")
    if len(keep or ()) > 1:  # A plain option would silently take the last.
        raise InputError("--keep takes one condition. For several, filter the file first.")
    if graph_key and (graph_columns or not graph):
        raise InputError("--graph-key goes with --graph, and without --graph-columns.")
    inputs = [source, items, entities, relations, *(graph or [])]
    check_distinct(save, report.path)
    check_output(save, model_file.output_kind(model_file.RECOMMENDER), inputs, report.overwrite)
    report.check(inputs)
    shared = options.FileFormat(
        columns=columns,
        sep=sep,
        encoding=encoding,
        quoted=quoted,
        header=header,
        skip_bad_rows=skip_bad_rows,
        na_values=na_values,
        entities=entities,
        relations=relations,
        literals=literals,
    )
    if any(shared.tables) and (graph_key or not graph):
        raise InputError("--entities and --relations go with --graph, and without --graph-key.")
    if model_file.looks_like_one(source):
        if graph or items or method or settings or keep:
            raise InputError(
                f"{source} is trained already. --graph, --items, --keep, --method and --set go "
                "with a file of interactions. To add items, train again from that file."
            )
        model = recommender.load(source, device)
    else:
        name = method or DEFAULT_RECOMMENDER
        chosen = configured_method(name, settings or [], RECOMMENDERS)
        model = recommender.Recommender(chosen, seed, device)
        pairs = shared.read_pairs(source, keep[0] if keep else None, lists)
        files = replace(shared, columns=graph_columns, sep=graph_sep, header=graph_header)
        facts = _read_graph(files, graph, graph_key, pairs) if graph else None
        with problems_reported(flags_for("encoding")):
            listed = read_items(items, encoding, graph_key) if items else None
        model.fit(pairs, facts, listed, max_minutes)
    if save:
        model.save(save, report.overwrite)
        logger.info("Saved %s: %s", save, model)
    if has:
        if users and users[0] in model.items and users[0] not in model.users:
            raise InputError(f"{users[0]!r} is an item, not a user. {_REPEAT_HAS}")
        frame = model.recommend(users[0] if users else None, k, has, paths, name_users)
    elif users or not (report.is_for_people and save):
        frame = model.recommend(users or list(model.users), k, paths=paths, name_users=name_users)
    else:
        return
    report.show(frame)


def _check_users(users: list[str], has: list[str] | None) -> None:
    if has and len(users) > 1:
        raise InputError(f"--has describes one user, but several are named. {_REPEAT_HAS}")
    if users and users[0].lower().endswith(_TABLES) and Path(users[0]).is_file():
        raise InputError(f"{users[0]} stands where a user is expected. A graph goes after --graph.")


def _read_graph(
    files: options.FileFormat, paths: list[Path], key: str | None, pairs: Interactions
) -> rk.KnowledgeGraph:
    from refactor_kg.io.interactions.catalogue import check_is_no_catalogue
    from refactor_kg.io.interactions.item_tables import check_key, read_catalogue

    if key:
        with problems_reported(_CATALOGUE_FLAGS):
            parts = [read_catalogue(path, key, files.table_options) for path in paths]
            catalogue = reduce(rk.KnowledgeGraph.__add__, parts)
            check_key(catalogue, pairs, key)
            return catalogue
    with problems_reported(_GRAPH_FLAGS):
        graph = files.read(*paths)
    advice = f"{_CATALOGUE} If its rows are triples, pass --graph-columns 0,1,2."
    for path in paths:
        if not files.columns and (len(paths) == 1 or path.is_file()):  # A pipe is read only once.
            with problems_reported(_GRAPH_FLAGS):
                part = graph if len(paths) == 1 else files.read(path, known=graph)
            check_is_no_catalogue(part, pairs, path, advice, files.table_options)
    return graph
