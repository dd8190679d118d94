"""For a suspect, a likelier fact that differs from it in one entity."""

import math

import numpy as np
import torch
from torch import Tensor

from refactor_kg.evaluation.calibration import Calibration
from refactor_kg.evaluation.gaps import Gaps
from refactor_kg.evaluation.probabilities import Probabilities
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import NO_ENTITY, Queries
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
    """The facts that have a likelier one outside `known`, and for each the likeliest source of
    the mistake: its odds, times the chance that a mistake brings the entity that is there now."""
    slots = facts.queries()
    rival = standing(model.scorer, slots, known).rival[:, :_CANDIDATES_PER_SLOT]
    slot, place = (rival != NO_ENTITY).nonzero().unbind(1)
    options, owner = slots[slot].answered_by(rival[slot, place]), facts.slot_facts()[0][slot]
    own, odds = model.log_odds(FactTable.cat([facts, options])).tensor_split([len(facts)])
    merit = odds + _mistake_chance(model, slots)[slot].log()
    order = merit.argsort(descending=True, stable=True)
    order = order[(odds > own[owner])[order]]
    index, first = map(torch.from_numpy, np.unique(owner[order].numpy(), return_index=True))
    return index, options[order[first]]


def _mistake_chance(model: Probabilities, slots: Queries) -> Tensor:
    """Of each slot's entity, if half of mistakes take any entity and half another fact's."""
    graph = model.graph_index.adjacency
    # SciPy can't index with an array that a tensor owns.
    entity, role = (ids.numpy().copy() for ids in (slots.answer, model.gaps.role(slots)))
    uses = graph.role_matrix(np.diff(graph.group_ptr))
    share = uses[entity, role] / uses.sum(0).clip(1)[role]
    return torch.from_numpy(share + 1 / graph.num_entities) / 2
