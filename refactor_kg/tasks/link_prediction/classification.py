"""Whether given facts are true, and fitting that to a user's labels."""

import os
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch_geometric.utils import segment

from refactor_kg.errors import InputError
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.thresholds import Thresholds
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex, distinct_facts
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.protocols import HasEnergies
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import GraphLike, as_facts, as_graph
from refactor_kg.training.slow_work import reporting_if_slow

if TYPE_CHECKING:
    import pandas as pd

_LEAST_PROBABILITY = 1e-30


def classify(fitted: Fitted, facts: GraphLike) -> pd.DataFrame:
    import pandas as pd

    listed, table = _encoded(fitted, facts)
    probability = torch.ones(len(table), dtype=torch.double)
    is_new = ~fitted.known.contains(table)
    clues, chance = _clues(fitted, table[is_new])
    if fitted.thresholds is not None:
        chance = fitted.thresholds.probability(clues, table.relation[is_new])
    probability[is_new] = chance.double()
    probability[fitted.loop_ban.rules_out(table)] = 0
    columns = {"probability": probability.numpy(), "is_true": (probability >= 0.5).numpy()}
    return pd.DataFrame({"fact": pd.Series(listed, dtype=object), **columns})


def calibrated(fitted: Fitted, true_facts: GraphLike, false_facts: GraphLike) -> Fitted:
    (named, true), (_, false) = _encoded(fitted, true_facts), _encoded(fitted, false_facts)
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
        warnings.warn(message, stacklevel=3)
    clues, num_relations = _clues(fitted, facts)[0], len(fitted.graph.relations)
    return replace(fitted, thresholds=Thresholds.fit(clues, facts.relation, label, num_relations))


def energies(fitted: Fitted, facts: GraphLike) -> pd.DataFrame:
    import pandas as pd

    if not isinstance(fitted.scorer, HasEnergies):
        raise InputError("Only the methods transe, transh, neuran and pyg have energies.")
    listed, table = _encoded(fitted, facts)
    columns = {name: values.numpy() for name, values in fitted.scorer.energies(table).items()}
    return pd.DataFrame({"fact": pd.Series(listed, dtype=object), **columns})


def _encoded(fitted: Fitted, facts: GraphLike) -> tuple[list[Fact], FactTable]:
    """A list keeps its order and its repeats."""
    is_path = isinstance(facts, os.PathLike) or (
        isinstance(facts, str) and not _is_fact_text(facts)
    )
    if is_path or isinstance(facts, KnowledgeGraph) or hasattr(facts, "columns"):
        graph = as_graph(facts, fitted.graph)
        return graph.facts(), fitted.graph.encode(graph)
    listed = as_facts(facts)  # type: ignore[arg-type]
    distinct = {fact: index for index, fact in enumerate(dict.fromkeys(listed))}
    table = fitted.graph.encode(as_graph(list(distinct)))
    return listed, table[torch.tensor([distinct[fact] for fact in listed], dtype=torch.long)]


def _is_fact_text(text: str) -> bool:
    return "(" in text and not os.path.isfile(text)  # noqa: PTH113  (Path raises on long text)


def _clues(fitted: Fitted, facts: FactTable) -> tuple[Tensor, Tensor]:
    """For facts that the graph lacks: what `Thresholds` weighs, and the model's own probability.

    Each slot is asked for in turn. Answers that are missing together share one query's probability,
    so the fact has its highest.
    """
    slots, done = [torch.zeros(0, 4)], 0
    with reporting_if_slow("Classifying") as advance_to:
        for block, scores in score_blocks(fitted.scorer, facts.queries()):
            slots.append(_slot_clues(fitted, block, scores))
            advance_to((done := done + len(block)) / len(facts.member))
    clues, chance = torch.cat(slots).split([3, 1], 1)
    by_fact = [clues[facts.ptr[:-1]], clues[facts.ptr[1:] - 1], segment(clues, facts.ptr, "mean")]
    return torch.cat(by_fact, 1), segment(chance, facts.ptr, "max")[:, 0]


def _slot_clues(fitted: Fitted, queries: Queries, scores: Tensor) -> Tensor:
    """`[queries, 4]`: the answer's score, log-share, log-probability and probability."""
    missing, probability = fitted.missing(queries, scores)
    answer = queries.answer[:, None]
    score, chance = missing.gather(1, answer), probability.gather(1, answer)
    share = score - missing.logsumexp(1, keepdim=True)
    log_chance = chance.clamp(min=_LEAST_PROBABILITY).log()
    return torch.cat([score, share, log_chance, chance], 1).cpu()
