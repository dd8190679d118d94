"""Reasons for the suspects that fail no check: what the scores themselves hold against them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.audit.clues import Evidence
from refactor_kg.tasks.audit.findings import Findings
from refactor_kg.tasks.audit.network import RIVALS, Standing
from refactor_kg.tasks.audit.words import Words

_VAGUE, _SPECIFIC = 1e-12, 1e-9  # As oddness, they yield to every check.


def doubts(
    graph: KnowledgeGraph, evidence: Evidence, is_suspect: Tensor, words: Words
) -> Iterator[Findings]:
    """At least one finding for each suspect."""
    if evidence.standing is not None:
        yield _outranked(graph, evidence.standing, is_suspect, words)

    def text(fact: int, blames_paths: int) -> str:
        *others, last = words.entities_of(fact)
        names = " and ".join(filter(None, [", ".join(others), last]))
        what = "paths between" if blames_paths and others else "other facts about"
        relation = words.labels.relation(words.facts[fact].relation)
        return f"the {what} {names} are unusual for {relation}"

    fact = is_suspect.nonzero()[:, 0]
    yield _findings(fact, _VAGUE, [fact, evidence.blames_paths[fact]], text)


def high_energies(energy: Tensor, is_suspect: Tensor) -> Findings:
    def text(lower: int) -> str:
        return f"its energy is higher than that of {lower:,} of the {len(energy):,} facts"

    fact = is_suspect.nonzero()[:, 0]
    return _findings(fact, _VAGUE, [torch.searchsorted(energy.sort().values, energy[fact])], text)


def _outranked(
    graph: KnowledgeGraph, standing: Standing, is_suspect: Tensor, words: Words
) -> Findings:
    """Of a fact's slots, the one whose entity is furthest behind gives the reason."""
    fact, position = graph.table.slot_facts()
    ahead = (standing.rival_score > standing.score[:, None]).sum(1)
    slot = (is_suspect[fact] & (ahead > 0)).nonzero()[:, 0]

    def text(fact: int, position: int, rival: int, ahead: int) -> str:
        own = words.entities_of(fact)[position]
        count = f"{ahead - 1} or more" if ahead == RIVALS else ahead - 1
        others = {1: "", 2: " and 1 other"}.get(ahead, f" and {count} others")
        return (
            f"judging by the other facts, {words.entity(rival)}{others} would fit better "
            f"in place of {own}"
        )

    columns = [column[slot] for column in (fact, position, standing.rival[:, 0], ahead)]
    return _findings(fact[slot], _SPECIFIC * (1 - standing.lead[slot].numpy()), columns, text)


def _findings(
    fact: Tensor, oddness: float | np.ndarray, columns: list[Tensor], text: Callable[..., str]
) -> Findings:
    arrays = [column.numpy() for column in columns]
    return Findings(fact.numpy(), np.zeros(len(fact)) + oddness, arrays, text, sway=0)
