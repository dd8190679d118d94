"""The facts of a graph that are most likely wrong, each with a reason."""

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.evaluation.split import Split
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models import METHODS, Method
from refactor_kg.models.base.protocols import HasEnergies
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.energies.triple_scorer import TripleMethod
from refactor_kg.tasks.arguments import usable_device, usable_seed
from refactor_kg.tasks.audit.checks import run_checks
from refactor_kg.tasks.audit.findings import oddest_reasons
from refactor_kg.tasks.audit.suspicion import suspicion
from refactor_kg.tasks.audit.words import Words
from refactor_kg.tasks.inputs import GraphLike, as_graph
from refactor_kg.tasks.label_columns import with_label_columns
from refactor_kg.training import Clock, Run

if TYPE_CHECKING:
    import pandas as pd

_MIXES = ("hybrid", "quick")


def audit(
    graph: GraphLike,
    method: str | Method = "hybrid",
    seed: int = 0,
    max_minutes: float | None = None,
    device: str | torch.device = "cpu",
) -> pd.DataFrame:
    """Every fact as `fact, suspicion, reason`, worst first. It needs no labels.

    Args:
        method: `"hybrid"` judges each fact with that fact hidden, and its `suspicion` is the chance
            that the fact is wrong, if one in twenty is. `"quick"` does so without the default
            model's network. `"neuran"`, `"transe"` or `"transh"`, by name or as an instance from
            `refactor_kg.models`, trains on all facts and gives their energies.
        seed: With the same seed and thread count, the result is the same.
        max_minutes: Shortens the training. One pass over the facts can't be cut.
    """
    import pandas as pd

    clock, chosen = Clock.of_minutes(max_minutes), _as_method(method)
    run, device = Run(usable_seed(seed), clock), usable_device(device)
    graph = as_graph(graph)
    if not graph.num_facts:
        raise InputError("The graph has no facts to audit.")
    graph_index = GraphIndex(graph.table, graph.num_nodes, graph.arity)
    findings = run_checks(graph, graph_index, words := Words(graph))
    if isinstance(chosen, str):
        scores = suspicion(graph, graph_index, findings, run, device, chosen != "quick")
    else:
        scores = _energy(chosen, graph, run, device)
    reasons = oddest_reasons(findings, graph.num_facts)  # Last, when the clues' memory is free.
    columns = {"suspicion": scores.double().numpy(), "reason": reasons}
    frame = pd.DataFrame({"fact": pd.Series(words.facts, dtype=object), **columns})
    frame = with_label_columns(frame, graph)
    return frame.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)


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
