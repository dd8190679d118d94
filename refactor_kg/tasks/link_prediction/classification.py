"""Whether given facts are true, and fitting that to a user's labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import torch

from refactor_kg.errors import InputError, warn
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex, distinct_facts
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.protocols import HasEnergies
from refactor_kg.probability.thresholds import Thresholds, threshold_clues
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import GraphLike, as_facts, as_graph, is_path
from refactor_kg.training.slow_work import reporting_if_slow

if TYPE_CHECKING:
    import pandas as pd


def classify(fitted: Fitted, facts: GraphLike) -> pd.DataFrame:
    import pandas as pd

    listed, table = _encoded(fitted, facts, None)
    with reporting_if_slow("Classifying") as advance_to:
        if fitted.thresholds is None:
            odds = fitted.probabilities.log_odds(table, advance_to)
            probability = fitted.calibration.probability(odds)
            is_true = odds >= cast(float, fitted.calibration.threshold)
        else:
            is_new = ~fitted.known.contains(table)
            probability = torch.ones(len(table), dtype=torch.double)
            probability[is_new] = fitted.thresholds.probability(
                fitted.probabilities, table[is_new], advance_to
            )
            probability[fitted.probabilities.rules_out(table)] = 0
            is_true = probability >= 0.5
    columns = {"probability": probability.numpy(), "is_true": is_true.numpy()}
    return pd.DataFrame({"fact": pd.Series(listed, dtype=object), **columns})


def calibrated(fitted: Fitted, true_facts: GraphLike, false_facts: GraphLike) -> Fitted:
    named, true = _encoded(fitted, true_facts, True)
    _, false = _encoded(fitted, false_facts, False)
    if len(both := AnswerIndex(false).contains(true).nonzero()):
        raise InputError(f"{named[int(both[0])]} is labelled both true and false.")
    facts = FactTable.cat([true, false])
    distinct = distinct_facts(facts)
    usable = distinct[~fitted.known.contains(facts[distinct])]
    facts, label = facts[usable], usable < len(true)
    if label.all() or not label.any():
        raise InputError(
            "Calibrating needs a true and a false fact that the graph doesn't have. A model has "
            "learned the graph's own facts, so they can't show how it judges others."
        )
    if skipped := len(distinct) - len(usable):
        message = f"The graph has {skipped:,} of the labelled facts, so calibration skips them."
        warn(message)
    with reporting_if_slow("Calibrating") as advance_to:
        clues = threshold_clues(fitted.probabilities, facts, advance_to)
    num_relations = len(fitted.graph.relations)
    return replace(fitted, thresholds=Thresholds.fit(clues, facts.relation, label, num_relations))


def energies(fitted: Fitted, facts: GraphLike) -> pd.DataFrame:
    import pandas as pd

    if not isinstance(fitted.scorer, HasEnergies):
        raise InputError("Only the methods transe, transh, neuran and pyg have energies.")
    listed, table = _encoded(fitted, facts, None)
    columns = {name: values.numpy() for name, values in fitted.scorer.energies(table).items()}
    return pd.DataFrame({"fact": pd.Series(listed, dtype=object), **columns})


def _encoded(fitted: Fitted, facts: GraphLike, truth: bool | None) -> tuple[list[Fact], FactTable]:
    """A list keeps its order and its repeats."""
    if is_path(facts) or isinstance(facts, KnowledgeGraph) or hasattr(facts, "columns"):
        graph = as_graph(facts, fitted.graph, truth)
        return graph.facts(), fitted.graph.encode(graph)
    listed = as_facts(facts)  # type: ignore[arg-type]
    distinct = {fact: index for index, fact in enumerate(dict.fromkeys(listed))}
    table = fitted.graph.encode(as_graph(list(distinct)))
    return listed, table[torch.tensor([distinct[fact] for fact in listed], dtype=torch.long)]
