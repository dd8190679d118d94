"""The default audit: learn what tells corruptions from facts, and ask it of every fact."""

import math
import time

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.loops import is_usual_loop
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.tasks.audit.classifier import WRONG_SHARE, log_odds, most_log_odds
from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.tasks.audit.embeddings import MOST_QUERIES
from refactor_kg.tasks.audit.findings import Findings, greatest_oddness
from refactor_kg.tasks.audit.held_out import HeldOut
from refactor_kg.tasks.audit.subgraph_features import SubgraphFeatures, weighed
from refactor_kg.training import Clock, Run
from refactor_kg.training.progress import logger
from refactor_kg.training.slow_work import reporting_if_slow

_CORRUPTIONS_PER_FACT, CORRUPTIONS = 3, (4000, 300_000)
# On smaller graphs these learn too little to help; on larger ones they take too long.
EMBEDDING_SLOTS, NETWORK_SLOTS = range(2000, MOST_QUERIES // 3), range(2000, 50_000)
_EMBEDDING_COST, _NETWORK_COST = 1, 20  # The least that they need, in multiples of the walks' time.
_FEW_FACTS, _RARE_SHARE = 3, 0.1


def suspicion(
    graph: KnowledgeGraph,
    graph_index: GraphIndex,
    findings: list[Findings],
    run: Run,
    device: torch.device,
    with_network: bool,
) -> Tensor:
    """Each fact's chance of being wrong."""
    generator = run.generator()
    count = min(max(_CORRUPTIONS_PER_FACT * graph.num_facts, CORRUPTIONS[0]), CORRUPTIONS[1])
    examples = Examples.of(graph_index, count, generator)
    conflicts = [found for found in findings if found.sway]
    odds = torch.from_numpy(greatest_oddness(conflicts, graph.num_facts))
    if examples.can_teach:
        clues = _clues(HeldOut(graph, examples, run, device), graph_index, run.clock, with_network)
        swaying = (found._replace(oddness=found.sway * found.oddness) for found in conflicts)
        learned = torch.from_numpy(greatest_oddness(swaying, graph.num_facts))
        learned += log_odds(clues, examples, generator, run.clock)
        # What a little-known entity lacks is no evidence, so only a conflict counts against it.
        # Likewise for a usual loop, which the classifiers would take for one of another relation.
        is_excused = _is_about_rare_entity(graph_index) | is_usual_loop(graph.table)
        most = odds + most_log_odds(examples).where(~is_excused, 0)
        odds = -(-learned).logaddexp(-most)  # A minimum that makes no ties.
    return (odds + math.log(WRONG_SHARE / (1 - WRONG_SHARE))).sigmoid()


def _is_about_rare_entity(graph_index: GraphIndex) -> Tensor:
    """One with no other fact; or with few, where nine in ten that fill the role have more."""
    graph = graph_index.adjacency
    degree = graph.degree[graph.member]
    is_rare, slots = degree == 1, np.bincount(graph.role)
    for few in range(2, _FEW_FACTS + 1):
        share = np.bincount(graph.role, degree <= few) / slots.clip(1)
        is_rare |= (degree == few) & (share[graph.role] < _RARE_SHARE)
    return graph_index.slot_fact[is_rare].bincount(minlength=graph.num_facts) > 0


def _clues(held_out: HeldOut, graph_index: GraphIndex, clock: Clock, with_network: bool) -> Tensor:
    """`[examples, clues]`. The link predictors join in as far as the size and the clock allow."""
    subgraphs, examples = SubgraphFeatures(graph_index), held_out.examples
    slots = len(graph_index.facts.member)
    corruptions = len(examples) - examples.num_real
    logger.info("Comparing %d facts with %d corruptions", examples.num_real, corruptions)
    start, clues = time.monotonic(), []
    for kind, describe in (("roles", subgraphs.roles), ("paths", subgraphs.paths)):
        with reporting_if_slow(f"Comparing {kind}") as advance_to:
            clues.append(weighed(describe, examples, clock.share(0.1), advance_to))
    seconds = time.monotonic() - start
    for predictor, sizes, cost in [
        (held_out.embeddings, EMBEDDING_SLOTS, _EMBEDDING_COST),
        (held_out.network, NETWORK_SLOTS if with_network else (), _NETWORK_COST),
    ]:
        if slots in sizes and cost * seconds < clock.seconds_left:
            clues.append(predictor(clock.share(0.6)))
    return torch.cat(clues, 1)
