"""Reasons for the suspects that fail no check: what the scores themselves hold against them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.audit.findings import Findings
from refactor_kg.tasks.audit.network import RIVALS, Rivalry
from refactor_kg.tasks.audit.words import Words

_VAGUE = 1e-9  # As oddness, it yields to every check.


def doubts(
    graph: KnowledgeGraph,
    blame: Tensor,
    rivalry: Rivalry | None,
    is_suspect: Tensor,
    words: Words,
) -> Findings:
    """A finding for each slot of the suspects, of which the most `blame`d one is told."""
    fact, position = graph.table.slot_facts()
    slot = is_suspect[fact].nonzero()[:, 0]
    rivalry = rivalry or Rivalry.unasked(len(fact))

    def text(fact: int, position: int, relation: int, rival: int, ahead: int) -> str:
        names = words.entities_of(fact)
        own = names.pop(position)
        if ahead:
            count = "many" if ahead == RIVALS else ahead - 1
            others = {1: "", 2: " and 1 other"}.get(ahead, f" and {count} others")
            better = f"{words.entity(rival)}{others}"
            return f"judging by the other facts, {better} would fit better in place of {own}"
        paths = f" and its paths to {' and '.join(names)}" if names else ""
        among = f"{words.fillers(relation, position)} of {words.relations[relation]}"
        return f"{own} is unusual among the {among}, judging by its other facts{paths}"

    columns = fact, position, graph.table.relation[fact], rivalry.rival, rivalry.ahead
    oddness = _VAGUE * (rivalry.merit(blame).double().sigmoid() + (rivalry.ahead > 0))
    return _findings(fact[slot], oddness[slot].numpy(), [ids[slot] for ids in columns], text)


def high_energies(energy: Tensor, is_suspect: Tensor) -> Findings:
    def text(lower: int) -> str:
        return f"its energy is higher than that of {lower:,} of the {len(energy):,} facts"

    fact = is_suspect.nonzero()[:, 0]
    return _findings(fact, _VAGUE, [torch.searchsorted(energy.sort().values, energy[fact])], text)


def _findings(
    fact: Tensor, oddness: float | np.ndarray, columns: list[Tensor], text: Callable[..., str]
) -> Findings:
    arrays = [column.numpy() for column in columns]
    return Findings(fact.numpy(), np.zeros(len(fact)) + oddness, arrays, text, sway=0)
