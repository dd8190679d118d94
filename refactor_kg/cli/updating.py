"""The command that changes a model's graph."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from refactor_kg.cli import options, output
from refactor_kg.cli.overwriting import check_keeps_source, check_output
from refactor_kg.errors import InputError

Paths = list[Path] | None


def update(
    source: options.ModelPath,
    model_path: options.ModelOutput,
    verdicts: Annotated[
        Paths,
        Option(help="A table from complete or audit, with its verdicts; repeatable."),
    ] = None,
    add: Annotated[Paths, Option(help="A file of true facts; repeatable.")] = None,
    remove: Annotated[Paths, Option(help="A file of facts to take out; repeatable.")] = None,
    reject: Annotated[Paths, Option(help="A file of false facts; repeatable.")] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    *,
    files: options.FileFormat,
) -> None:
    """Add, remove and reject facts, without training."""
    from refactor_kg.graph import KnowledgeGraph
    from refactor_kg.graph.changes import Changes
    from refactor_kg.io.verdicts import read_verdicts
    from refactor_kg.persistence.model_file import LINK_PREDICTOR, output_kind

    inputs = [path for paths in (verdicts, add, remove, reject) for path in paths or []]
    if not inputs:
        raise InputError(
            "There is nothing to change. Give --verdicts, --add, --remove or --reject."
        )
    if not add:
        files.refuse_tables(source)
    check_keeps_source(model_path, source, overwrite)
    check_output(model_path, output_kind(LINK_PREDICTOR), [*inputs, *files.tables], overwrite)
    model = options.load_predictor(source, device)
    nothing = KnowledgeGraph.from_facts([])
    added, removed, rejected = (
        files.read(*paths, known=model.graph, truth=truth, describe=bool(truth))
        if paths
        else nothing
        for paths, truth in ((add, True), (remove, False), (reject, False))
    )
    for path in verdicts or []:
        yes, no = read_verdicts(path, model.graph, files.table_options)
        added, rejected = added + yes, rejected + no
    new = model.update(added, removed, rejected)
    new.save(model_path, overwrite)
    gained, lost = map(len, Changes.of(model.graph, new.graph))
    counts = {"added": gained, "removed": lost, "rejected": rejected.num_facts}
    if as_json:
        output.print_json({"model": model_path, "facts": new.graph.num_facts} | counts)
    summary = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    logging.getLogger("refactor_kg").info("Saved %s: %r (%s)", model_path, new, summary)
