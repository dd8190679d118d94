"""All that the classifiers are told about an example, as far as the size and the clock allow."""

import time
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.tasks.audit.embeddings import MOST_QUERIES
from refactor_kg.tasks.audit.held_out import HeldOut
from refactor_kg.tasks.audit.network import Standing
from refactor_kg.tasks.audit.subgraph_features import SubgraphFeatures, weighed
from refactor_kg.training import Clock
from refactor_kg.training.progress import logger
from refactor_kg.training.slow_work import reporting_if_slow

# On smaller graphs these add nothing; on larger ones they take too long.
EMBEDDING_SLOTS, NETWORK_SLOTS = range(2000, MOST_QUERIES // 3), range(200_000)
_MOST_NETWORK_QUERIES = 150_000
_EMBEDDING_COST, _NETWORK_COST = 1, 10  # The least that they need, in multiples of the walks' time.


class Evidence(NamedTuple):
    clues: Tensor  # [examples, clues]
    blames_paths: Tensor  # [facts]: whether its paths look worse than its entities' roles
    standing: Standing | None  # Of the graph's slots, if the network was asked.


def gather_evidence(
    held_out: HeldOut, graph_index: GraphIndex, clock: Clock, with_network: bool
) -> Evidence:
    subgraphs, examples = SubgraphFeatures(graph_index), held_out.examples
    slots, facts = len(graph_index.facts.member), examples.num_real
    logger.info("Comparing %d facts with %d corruptions", facts, len(examples) - facts)
    start, clues, standing = time.monotonic(), [], None
    for kind, describe in (("roles", subgraphs.roles), ("paths", subgraphs.paths)):
        with reporting_if_slow(f"Comparing {kind}") as advance_to:
            clues.append(weighed(describe, examples, clock.share(0.1), advance_to))
    seconds = time.monotonic() - start
    by_roles, by_paths = (columns[:facts, 0] for columns in clues)
    if slots in EMBEDDING_SLOTS and _EMBEDDING_COST * seconds < clock.seconds_left:
        clues.append(held_out.embeddings(clock.share(0.6)))
    if (
        with_network
        and slots in NETWORK_SLOTS
        and _NETWORK_COST * seconds < clock.seconds_left
        and held_out.count_queries() <= _MOST_NETWORK_QUERIES
        and (of_examples := held_out.network(clock.share(0.9)))
    ):
        clues.append(held_out.pooled(of_examples.clues()))
        standing = Standing._make(column[:slots] for column in of_examples)
    return Evidence(torch.cat(clues, 1), by_paths > by_roles, standing)
