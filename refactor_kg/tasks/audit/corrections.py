"""For a suspect, a likelier fact that differs from it in one entity."""

import math

import torch
from torch import Tensor

from refactor_kg.evaluation.calibration import Calibration
from refactor_kg.evaluation.gaps import Gaps
from refactor_kg.evaluation.probabilities import Probabilities
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import NO_ENTITY
from refactor_kg.facts.mirrors import Units
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.audit.network import counted, standing
from refactor_kg.training import Clock
from refactor_kg.training.slow_work import reporting_if_slow

MOST_CORRECTED = 10_000
_HIDDEN_SHARE, _CANDIDATES_PER_SLOT, _FACTS_AT_ONCE = 1 / 8, 2, 1024


def corrections_of(
    graph: KnowledgeGraph, suspects: Tensor, clock: Clock, device: torch.device
) -> list[Fact | None]:
    """For each fact of the graph. `suspects` are the worst first, since time may run out."""
    found: list[Fact | None] = [None] * graph.num_facts
    suspects, units, known = (
        suspects[:MOST_CORRECTED],
        Units.of(graph.table),
        AnswerIndex(graph.table),
    )
    size, done = math.ceil(_HIDDEN_SHARE * graph.num_facts), 0
    with reporting_if_slow("Looking for corrections") as advance_to:
        for fold in suspects.split(size) if len(suspects) else ():
            is_hidden = units.members(fold)[1].bincount(minlength=graph.num_facts) > 0
            scorer = counted(graph, graph.table[~is_hidden], device)
            model = Probabilities(scorer, Gaps(scorer.graph_index), Calibration(), True)
            for block in fold.split(_FACTS_AT_ONCE):
                index, better = _likelier(model, graph.table[block], known)
                for at, fact in zip(
                    block[index].tolist(), graph.with_table(better).facts(), strict=True
                ):
                    found[at] = fact
                advance_to((done := done + len(block)) / len(suspects))
                if clock.is_over:
                    return found
    return found


def _likelier(
    model: Probabilities, facts: FactTable, known: AnswerIndex
) -> tuple[Tensor, FactTable]:
    """The facts that have a likelier one outside `known`, and the likeliest for each."""
    slots = facts.queries()
    rival = standing(model.scorer, slots, known).rival[:, :_CANDIDATES_PER_SLOT]
    slot, place = (rival != NO_ENTITY).nonzero().unbind(1)
    options = FactTable.cat([facts, slots[slot].answered_by(rival[slot, place])])
    owner = torch.cat([torch.arange(len(facts)), facts.slot_facts()[0][slot]])
    odds = model.log_odds(options)
    most = odds[: len(facts)].scatter_reduce(0, owner, odds, "amax")
    is_best = odds == most[owner]
    best = torch.full((len(facts),), len(options))  # In a tie the first wins: the fact itself.
    best.scatter_reduce_(0, owner[is_best], is_best.nonzero()[:, 0], "amin")
    index = (best >= len(facts)).nonzero()[:, 0]
    return index, options[best[index]]
