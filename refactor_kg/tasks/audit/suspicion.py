"""The default audit: learn what tells corruptions from facts, and ask it of every fact."""

import math

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import segment

from refactor_kg.facts.loops import is_usual_loop
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.tasks.audit.classifier import WRONG_SHARE, log_odds, most_log_odds
from refactor_kg.tasks.audit.clues import Evidence, gather_evidence
from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.tasks.audit.findings import Findings, greatest_oddness
from refactor_kg.tasks.audit.held_out import HeldOut
from refactor_kg.tasks.audit.network import Standing
from refactor_kg.training import Run

_CORRUPTIONS_PER_FACT, CORRUPTIONS = 3, (4000, 300_000)
_WELL_KNOWN = 10  # Other facts of an entity.
_EXCEPTIONS = 0.002  # Of true facts, presumed: those that look wrong by every clue.
_FEW_FACTS, _RARE_SHARE = 3, 0.1


def suspicion(
    graph: KnowledgeGraph,
    graph_index: GraphIndex,
    findings: list[Findings],
    run: Run,
    device: torch.device,
    with_network: bool,
) -> tuple[Tensor, Evidence]:
    """Each fact's chance of being wrong, and what it rests on besides the findings."""
    generator = run.generator()
    count = min(max(_CORRUPTIONS_PER_FACT * graph.num_facts, CORRUPTIONS[0]), CORRUPTIONS[1])
    examples = Examples.of(graph_index, count, generator)
    conflicts = [found for found in findings if found.sway]
    odds = torch.from_numpy(greatest_oddness(conflicts, graph.num_facts))
    evidence = Evidence(torch.zeros(0, 0), torch.zeros(graph.num_facts, dtype=torch.bool), None)
    if examples.can_teach:
        held_out = HeldOut(graph, examples, run, device)
        evidence = gather_evidence(held_out, graph_index, run.clock, with_network)
        swaying = (found._replace(oddness=found.sway * found.oddness) for found in conflicts)
        learned = torch.from_numpy(greatest_oddness(swaying, graph.num_facts))
        mixed = log_odds(evidence.clues, examples, generator, run.clock)
        learned += _reordered(mixed, evidence.standing, graph_index)
        # What a little-known entity lacks is no evidence, so only a conflict counts against it.
        # Likewise for a usual loop, which the classifiers would take for one of another relation.
        is_excused = _is_about_rare_entity(graph_index) | is_usual_loop(graph.table)
        most = odds + most_log_odds(examples).where(~is_excused, 0)
        odds = -(-learned).logaddexp(-most)  # A minimum that makes no ties.
    # No clue tells a true exception from an error, so none makes an error certain.
    odds = -(math.log(1 - _EXCEPTIONS) - odds).logaddexp(odds.new_tensor(math.log(_EXCEPTIONS)))
    chance = (odds + math.log(WRONG_SHARE / (1 - WRONG_SHARE))).sigmoid()
    return chance, evidence._replace(clues=torch.zeros(0, 0))  # They would fill the memory.


def _reordered(odds: Tensor, standing: Standing | None, graph_index: GraphIndex) -> Tensor:
    """The same log-odds, dealt out again so that a fact far behind its rivals gets higher ones.

    That finds plausible errors, which resemble no corruption: on CoDEx-S's validation negatives
    the ROC AUC rises from 0.84 to 0.88. It counts only as far as most facts join well-known
    entities, since on a sparse graph true facts trail as well.
    """
    if standing is None:
        return odds
    facts = graph_index.facts
    degree = torch.from_numpy(graph_index.adjacency.degree)[facts.member]
    share = (segment(degree.float(), facts.ptr, "min") > _WELL_KNOWN).float().mean()
    key = odds - (2 * share - 1).clamp(min=0) * segment(standing.lead, facts.ptr, "mean")
    return odds.sort().values[key.argsort(stable=True).argsort()]


def _is_about_rare_entity(graph_index: GraphIndex) -> Tensor:
    """One with no other fact; or with few, where nine in ten that fill the role have more."""
    graph = graph_index.adjacency
    degree = graph.degree[graph.member]
    is_rare, slots = degree == 1, np.bincount(graph.role)
    for few in range(2, _FEW_FACTS + 1):
        share = np.bincount(graph.role, degree <= few) / slots.clip(1)
        is_rare |= (degree == few) & (share[graph.role] < _RARE_SHARE)
    return graph_index.slot_fact[is_rare].bincount(minlength=graph.num_facts) > 0
