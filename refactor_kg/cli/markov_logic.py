"""The command over `MarkovLogicNetwork`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import refactor_kg as rk
from refactor_kg.cli import options, output
from refactor_kg.cli.overwriting import check_distinct, check_output
from refactor_kg.errors import InputError

logger = logging.getLogger("refactor_kg")


def infer(
    network: Annotated[Path, Argument(metavar="MLN", help="An Alchemy .mln file.")],
    evidence: Annotated[
        Path | None, Argument(metavar="EVIDENCE", help="A .db file, or a table of triples.")
    ] = None,
    query: Annotated[
        list[str] | None, Option("--query", "-q", help="Predicates to infer: Smokes,Cancer.")
    ] = None,
    train: Annotated[
        list[Path] | None, Option(help="First learn the weights from this database; repeatable.")
    ] = None,
    train_query: Annotated[
        list[str] | None, Option(help="Predicates to learn to predict; by default, all.")
    ] = None,
    l2: Annotated[
        float | None,
        Option("--l2", help="The strength of a prior toward weight 0; about 1 by default."),
    ] = None,
    save: Annotated[Path | None, Option(help="Write the fitted network to this .mln file.")] = None,
    explain: Annotated[str | None, Option(help='Explain one fact, like "Cancer(John)".')] = None,
    html: Annotated[Path | None, Option(help="Write the explanation as a page too.")] = None,
    details: options.Details = False,
    most_probable: Annotated[
        bool, Option("--most-probable", help="Give the likeliest world, not probabilities.")
    ] = False,
    method: Annotated[str, Option(help="auto, exact, gibbs, mcsat or mean_field.")] = "auto",
    sweeps: Annotated[int | None, Option(help="Sample this long.")] = None,
    seed: options.Seed = 0,
    encoding: options.Encoding = "utf-8",
    *,
    report: output.Report,
) -> None:
    """Infer probabilities in a Markov logic network, learn its weights, or explain a fact."""
    from refactor_kg.io.outputs import NETWORK, PAGE

    mistakes = {
        "Give EVIDENCE to infer from, or --train to learn from.": not evidence and not train,
        "Name the predicates to infer with --query.": evidence and not (query or explain),
        "--query, --explain, --most-probable and --output need EVIDENCE.": not evidence
        and (query or explain or most_probable or report.path),
        "--save, --train-query and --l2 need --train.": not train
        and (save or train_query or l2 is not None),
        "--html needs --explain.": html and not explain,
        "--details needs --explain.": details and not explain,
        "--explain goes with neither --most-probable nor --output.": explain
        and (most_probable or report.path),
        "--most-probable takes no --method.": most_probable and method != "auto",
    }
    for message in (message for message, is_made in mistakes.items() if is_made):
        raise InputError(message)
    inputs = [network, evidence, *(train or [])]
    check_distinct(save, html, report.path)
    check_output(save, NETWORK.kind, inputs, report.overwrite)
    check_output(html, PAGE.kind, inputs, report.overwrite)
    report.check(inputs)
    mln = rk.MarkovLogicNetwork.read(network, encoding)
    if train:
        mln.fit(train, train_query or None, l2)
    if save:
        mln.write(save, report.overwrite)
        logger.info("Saved %s: %r", save, mln)
    if evidence is None:
        _print_network(mln, report.as_json)
    elif explain:
        explanation = mln.explain(explain, evidence, query or None, method, seed, sweeps)
        if html:
            explanation.to_html(html, overwrite=report.overwrite)
        output.print_explanation(explanation, report.as_json, details)
    elif most_probable:
        report.show(mln.most_probable(evidence, query or [], seed, sweeps))
    else:
        report.show(mln.infer(evidence, query or [], method, seed, sweeps))


def _print_network(mln: rk.MarkovLogicNetwork, as_json: bool) -> None:
    if not as_json:
        return print(mln, end="")
    weights = (None if weight == float("inf") else weight for weight in mln.weights)
    pairs = zip(mln.formulas, weights, strict=True)
    return output.print_json(
        [{"formula": f.to_mln(), "weight": w, "hard": w is None} for f, w in pairs]
    )
