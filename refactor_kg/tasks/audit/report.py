"""The facts of a graph that are most likely wrong, each with a reason."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from refactor_kg.errors import InputError, UnknownNameError, warn
from refactor_kg.evaluation.split import Split
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models import METHODS, Method
from refactor_kg.models.base.protocols import HasEnergies
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.energies.triple_scorer import TripleMethod
from refactor_kg.persistence.job import graph_digest, require_same_everywhere
from refactor_kg.tasks.arguments import usable_device, usable_seed
from refactor_kg.tasks.audit.checks import run_checks
from refactor_kg.tasks.audit.doubts import doubts, high_energies
from refactor_kg.tasks.audit.findings import greatest_oddness, oddest_reasons
from refactor_kg.tasks.audit.network import MOST_ASKED, asks_about_all, rivalries
from refactor_kg.tasks.audit.suspicion import WRONG_SHARE, suspicion
from refactor_kg.tasks.audit.words import Words
from refactor_kg.tasks.inputs import GraphLike, as_graph
from refactor_kg.tasks.label_columns import with_label_columns
from refactor_kg.training import Clock, Run

if TYPE_CHECKING:
    import pandas as pd

_MIXES = ("hybrid", "quick")
_FIRST_SHARE = 0.6  # Of the time, for the first of two stages: the scores and the network.
_ROUNDING = 1e-9  # A fact about which nothing is known stays at `WRONG_SHARE`, and is no suspect.


def audit(
    graph: GraphLike,
    method: str | Method = "hybrid",
    seed: int = 0,
    max_minutes: float | None = None,
    device: str | torch.device = "cpu",
    *,
    corrections: bool = False,
    trusted: GraphLike = (),
) -> pd.DataFrame:
    """Every fact as `fact, suspicion, reason`, worst first. It needs no labels.

    Args:
        graph: A graph, a list of facts, a DataFrame or a file.
        method: `"hybrid"` judges each fact with that fact hidden, and its `suspicion` is the chance
            that the fact is wrong, if one in twenty is. `"quick"` does so without the default
            model's network. `"neuran"`, `"transe"` or `"transh"`, by name or as an instance from
            `refactor_kg.models`, trains on all facts and gives their energies.
        seed: With the same seed and thread count, the result is the same.
        max_minutes: Shortens the training, and the questions to the network. One pass over the
            facts can't be cut.
        device: Where the network and the embeddings run.
        corrections: Adds the column `correction`: for a suspect, a likelier fact that the graph
            lacks, or None. It differs in one entity, or has its two the other way round.
        trusted: Facts that are known to be true. They count as evidence, and aren't listed.

    Returns:
        A DataFrame with a row for each fact that isn't trusted.

    Example:
        >>> facts = ["next(a, b)", "next(b, c)", "next(c, d)", "next(d, d)"]
        >>> rk.audit(facts, "quick")["reason"][0]
        'next never joins an entity to itself elsewhere'
    """
    import pandas as pd

    run, chosen = Run(usable_seed(seed), Clock.of_minutes(max_minutes)), _as_method(method)
    asks_network = corrections or chosen == "hybrid"
    first = replace(run, clock=run.clock.share(_FIRST_SHARE)) if asks_network else run
    device = usable_device(device)
    graph = as_graph(graph)
    if not graph.num_facts:
        raise InputError("The graph has no facts to audit.")
    is_listed = ~_is_trusted(graph, trusted)
    if run.shard.count > 1:
        job = {"graph": graph_digest(graph), "method": repr(chosen), "seed": run.seed}
        require_same_everywhere(job | {"use of corrections": corrections}, run.shard)
    graph_index = GraphIndex(graph.table, graph.num_nodes, graph.arity)
    findings = run_checks(graph, graph_index, words := Words(graph))
    blame, rivalry = torch.zeros(len(graph.table.member)), None
    if isinstance(chosen, str):
        if chosen == "hybrid" and asks_about_all(graph_index):
            rivalry = rivalries(graph, torch.arange(graph.num_facts), first, device, corrections)
        scoring = first if rivalry is None else run
        scores, blame = suspicion(graph, graph_index, findings, rivalry, scoring, device)
        is_suspect = scores > WRONG_SHARE + _ROUNDING
    else:
        scores = _energy(chosen, graph, first, device)
        is_suspect = scores >= scores.topk(math.ceil(WRONG_SHARE * len(scores)))[0][-1]
    order = scores.argsort(descending=True, stable=True)
    if rivalry is None and asks_network:
        rivalry = rivalries(graph, order[is_suspect[order]][:MOST_ASKED], run, device, corrections)
    is_told = is_suspect & is_listed
    if isinstance(chosen, str):
        findings.append(doubts(graph, blame, rivalry, is_told, words))
    else:
        findings.append(high_energies(scores, is_told))
    columns = {
        "fact": pd.Series(words.facts, dtype=object),
        "suspicion": scores.double().numpy(),
        "reason": oddest_reasons(findings, graph.num_facts),
    }
    if corrections and rivalry is not None:
        # Where a fact contradicts another, one of them has to go, and nothing replaces it.
        conflicts = (found for found in findings if found.against is not None)
        is_alone = torch.from_numpy(greatest_oddness(conflicts, graph.num_facts) == 0)
        better = rivalry.corrections(graph, blame, is_told & is_alone)
        columns["correction"] = pd.Series(better, dtype=object)
    frame = pd.DataFrame(columns).take(order[is_listed[order]].numpy()).reset_index(drop=True)
    return with_label_columns(frame, graph)


def _is_trusted(graph: KnowledgeGraph, trusted: GraphLike) -> Tensor:
    named = as_graph(trusted, graph)
    is_trusted = AnswerIndex(graph.encode(named, skip_unknown=True)).contains(graph.table)
    if lacking := named.num_facts - int(is_trusted.sum()):
        example = next(fact for fact in named.facts() if fact not in graph)
        message = f"The graph lacks {lacking:,} of the trusted facts, such as {quote(example)}."
        warn(message)
    return is_trusted


def _as_method(method: str | Method) -> str | TripleMethod:
    energies = {name: kind for name, kind in METHODS.items() if issubclass(kind, TripleMethod)}
    if isinstance(method, TripleMethod):
        return method
    if isinstance(method, str) and (name := method.lower()) in (*_MIXES, *energies):
        return name if name in _MIXES else energies[name]()
    raise UnknownNameError(
        f"Can't audit with {quote(method)}. The methods are {', '.join([*_MIXES, *energies])}."
    )


def _energy(method: TripleMethod, graph: KnowledgeGraph, run: Run, device: torch.device) -> Tensor:
    scorer = Recipe.resolve(method, graph, run.seed).build(graph, device)
    scorer.fit(Split.of_all(graph.table), run)
    return cast(HasEnergies, scorer).energies(graph.table)["energy"]
