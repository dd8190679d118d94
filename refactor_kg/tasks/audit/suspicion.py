"""The default audit: learn what tells corruptions from facts, and ask it of every fact."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.loops import is_usual_loop
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.tasks.audit.blocks import shared
from refactor_kg.tasks.audit.classifier import fact_log_odds, slot_log_odds
from refactor_kg.tasks.audit.clues import RoleClues, WalkClues
from refactor_kg.tasks.audit.corruptions import TrainingSet
from refactor_kg.tasks.audit.embeddings import density, embedding_clues
from refactor_kg.tasks.audit.findings import Findings, greatest_oddness
from refactor_kg.tasks.audit.network import Rivalry, reordered
from refactor_kg.training import Run

WRONG_SHARE = 0.05  # Of a graph's facts, presumed.
_CORRUPTIONS_PER_FACT, CORRUPTIONS = 2, (4000, 100_000)
_FEWEST_EXAMPLES = 8  # Of each kind, to learn anything from.
_WALKS, _WALKS_IF_DENSE = 1000, 250  # There they cost more, and embeddings do their work.
_SLOTS_AT_ONCE = 2**13
_MOST_BLOCKS = 256  # Each takes some time for every fact of the graph.
_EXCEPTIONS = 0.002  # Of true facts, presumed: those that look wrong by every clue.
_FEW_FACTS, _RARE_SHARE = 3, 0.1
_FEW_FACTS_OF_A_RELATION = 10  # With this many, the classifier may double a fact's odds.


def suspicion(
    graph: KnowledgeGraph,
    graph_index: GraphIndex,
    findings: list[Findings],
    rivalry: Rivalry | None,
    run: Run,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Each fact's chance of being wrong; and for each slot, the log-odds that its entity is."""
    count = min(max(_CORRUPTIONS_PER_FACT * graph.num_facts, CORRUPTIONS[0]), CORRUPTIONS[1])
    examples = TrainingSet.of(graph_index, count, run.generator())
    conflicts = [found for found in findings if found.sway]
    odds = torch.from_numpy(greatest_oddness(conflicts, graph.num_facts))
    blame = torch.zeros(len(graph.table.member))
    if min(graph.num_facts, len(examples) - graph.num_facts) >= _FEWEST_EXAMPLES:
        counted = _counted_clues(graph_index, examples, run)
        training = replace(run, clock=run.clock.share(0.7))
        clues = torch.cat([counted, embedding_clues(graph, examples, training, device)], 1)
        blame = slot_log_odds(clues, examples, graph.arity, run)
        swaying = (found._replace(oddness=found.sway * found.oddness) for found in conflicts)
        learned = torch.from_numpy(greatest_oddness(swaying, graph.num_facts))
        learned += fact_log_odds(blame, graph_index.slot_fact)
        if rivalry is not None:
            learned = reordered(learned, rivalry, graph_index)
        # What a little-known entity lacks is no evidence, so only a conflict counts against it.
        # Likewise for a usual loop, which the classifier would take for one of another relation.
        is_excused = _is_about_rare_entity(graph_index) | is_usual_loop(graph.table)
        size = graph.table.relation.bincount()[graph.table.relation]
        most = odds + (size / _FEW_FACTS_OF_A_RELATION).square().log1p().where(~is_excused, 0)
        odds = -(-learned).logaddexp(-most)  # A minimum that makes no ties.
    # No clue tells a true exception from an error, so none makes an error certain.
    odds = -(math.log(1 - _EXCEPTIONS) - odds).logaddexp(odds.new_tensor(math.log(_EXCEPTIONS)))
    return (odds + math.log(WRONG_SHARE / (1 - WRONG_SHARE))).sigmoid(), blame


def _counted_clues(graph_index: GraphIndex, examples: TrainingSet, run: Run) -> Tensor:
    """`[slots, clues]`, in half precision to save memory."""
    walks = _WALKS_IF_DENSE if density(graph_index.facts) else _WALKS
    kinds = RoleClues(graph_index), WalkClues(graph_index, walks)
    slots = len(examples.facts.member)
    clues = torch.zeros(slots, sum(kind.width for kind in kinds), dtype=torch.half)

    def describe(block: Tensor) -> None:
        found = [kind(examples.facts[block], examples.hidden[block]) for kind in kinds]
        clues[examples.slots(block)[1]] = torch.cat(found, 1).half()

    count = min(math.ceil(slots / _SLOTS_AT_ONCE), _MOST_BLOCKS, len(examples))
    blocks = torch.arange(len(examples)).tensor_split(count)
    return shared("Comparing facts with corruptions", blocks, describe, clues, run.shard)


def _is_about_rare_entity(graph_index: GraphIndex) -> Tensor:
    """One with no other fact; or with few, where nine in ten that fill the role have more."""
    graph = graph_index.adjacency
    degree = graph.degree[graph.member]
    is_rare, slots = degree == 1, np.bincount(graph.role)
    for few in range(2, _FEW_FACTS + 1):
        share = np.bincount(graph.role, degree <= few) / slots.clip(1)
        is_rare |= (degree == few) & (share[graph.role] < _RARE_SHARE)
    return graph_index.slot_fact[is_rare].bincount(minlength=graph.num_facts) > 0
