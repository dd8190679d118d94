"""The conditional network's hyper-parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.conditional.network import ConditionalNetwork
from refactor_kg.training import Method, Scorer

_DEPTHS = 3, 6
_WALKS_TO_REACH = 400  # The default depth is the number of hops that gives this many walks.
_BUDGETS = {"max_pairs": 512, "max_facts": 2048}
_WIDER, _TRIPLES_FOR_WIDER = 4, 50_000  # On fewer, the usual budgets already reach enough.


@dataclass(frozen=True)
class Conditional(Method):
    """A network whose states belong to (query, entity) pairs, over the part that a query reaches.

    Args:
        depth: Layers, each one hop. By default 3 to 6: the sparser the graph, the more.
        channels: The width of the states. 32 and 64 have the fastest kernels.
        max_pairs: The most entities that a query gives a state; None for no limit. By default 512,
            or 2,048 if the training graph has over 50,000 triples.
        max_facts: The most facts that a query looks at; None for no limit. By default 2,048 or
            8,192, likewise.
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
    max_pairs: int | Literal["auto"] | None = "auto"
    max_facts: int | Literal["auto"] | None = "auto"
    dropout: float = 0.1
    batch_size: int = 64
    learning_rate: float = 0.01
    weight_decay: float = 0.3
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require_count("depth", "channels", "batch_size")
        self._require_count(*(name for name in _BUDGETS if getattr(self, name) != "auto"))
        self._require_count("steps", at_least=0)
        self._require_number("learning_rate")
        self._require_number("weight_decay", zero_allowed=True)
        self._require_number("dropout", zero_allowed=True, below=1)

    def suited_to(self, graph: KnowledgeGraph) -> Conditional:
        times = _WIDER if int((graph.table.arity == 2).sum()) > _TRIPLES_FOR_WIDER else 1
        budgets = {name: times * n for name, n in _BUDGETS.items() if getattr(self, name) == "auto"}
        return replace(self, depth=self.depth or _depth_for(graph), **budgets)

    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer:
        return ConditionalNetwork(self.suited_to(graph), graph)


def _depth_for(graph: KnowledgeGraph) -> int:
    member = graph.table.member
    # The geometric mean of a neighbour's degree: a few hubs don't make a graph dense.
    branching = float(member.bincount()[member].log().mean().exp()) - 1
    hops = math.ceil(math.log(_WALKS_TO_REACH, max(branching, 2)))
    return min(max(hops, _DEPTHS[0]), _DEPTHS[1])
