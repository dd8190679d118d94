"""The command `query`."""

from typing import Annotated

from typer import Argument, Option

from refactor_kg.cli import options, output

_EXAMPLE = "'works_at(ada, ?x) & located_in(?x, ?y)'"


def query(
    source: options.ModelPath,
    text: Annotated[str, Argument(metavar="QUERY", help=f"Like {_EXAMPLE}, with &, | and !.")],
    target: Annotated[str, Option(help="The variable to answer for.")] = "?y",
    k: Annotated[int, Option("-k", "--k", help="How many answers.")] = 10,
    beam: Annotated[
        int | None, Option(help="From how many entities each hop predicts facts.")
    ] = None,
    table_path: options.TableOutput = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Answer a question of several facts: proved answers first, each with its witness."""
    if table_path:
        output.check_output(table_path, [source], is_table=True)
    frame = options.load_predictor(source, device).query(text, target, k, beam)
    as_data = frame.assign(witness=[witness.to_dict() for witness in frame["witness"]])
    if table_path:
        output.show(as_data if table_path.suffix.lower() == ".jsonl" else frame, table_path, False)
    if as_json or not table_path:
        output.show(as_data if as_json else frame, None, as_json)
