"""The conditional network's hyper-parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from refactor_kg.data import KnowledgeGraph
from refactor_kg.models.conditional_network import ConditionalNetwork
from refactor_kg.training import Method, Scorer

_DEPTHS = 3, 6
_WALKS_TO_REACH = 400  # The default depth is the number of hops that gives this many walks.


@dataclass(frozen=True)
class Conditional(Method):
    """A network whose states belong to (query, entity) pairs, over the part that a query reaches.

    Args:
        depth: Layers, each one hop. By default 3 to 6: the sparser the graph, the more.
        channels: The width of the states. 32 and 64 have the fastest kernels.
        max_pairs: The most entities that a query gives a state; None for no limit.
        max_facts: The most facts that a query looks at; None for no limit.
        dropout: The share of facts hidden in each training step, besides the batch's own.
        batch_size: Queries per step, but never more than a tenth of the facts.
        learning_rate: AdamW's, at its peak.
        weight_decay: AdamW's.
        steps: Training steps. By default they grow with the root of the number of facts.
    """

    name: ClassVar[str] = "conditional"
    transfers: ClassVar[bool] = True

    depth: int | None = None
    channels: int = 32
    max_pairs: int | None = 512
    max_facts: int | None = 2048
    dropout: float = 0.1
    batch_size: int = 64
    learning_rate: float = 0.01
    weight_decay: float = 0.3
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require_count("depth", "channels", "max_pairs", "max_facts", "batch_size")
        self._require_count("steps", at_least=0)
        self._require_number("learning_rate")
        self._require_number("weight_decay", zero_allowed=True)
        self._require_number("dropout", zero_allowed=True, below=1)

    def suited_to(self, graph: KnowledgeGraph) -> Conditional:
        if self.depth is not None:
            return self
        member = graph.table.member
        # The geometric mean of a neighbour's degree: a few hubs don't make a graph dense.
        branching = float(member.bincount()[member].log().mean().exp()) - 1
        hops = math.ceil(math.log(_WALKS_TO_REACH, max(branching, 2)))
        return replace(self, depth=min(max(hops, _DEPTHS[0]), _DEPTHS[1]))

    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer:
        return ConditionalNetwork(self.suited_to(graph), graph)
