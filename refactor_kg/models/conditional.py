"""The conditional network: ReFactor's messages, sent from a query's own entities."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from refactor_kg.data import FactTable, KnowledgeGraph
from refactor_kg.data.fact_table import Queries, offsets
from refactor_kg.models.encoder import EntityEncoder
from refactor_kg.models.evidence import Evidence
from refactor_kg.models.features import match_features
from refactor_kg.nn.conditional_conv import INITIAL_STD, ConditionalConv
from refactor_kg.ops.frontier import Frontier, expand_frontier
from refactor_kg.training import Method, Plan, Scorer

_DEPTHS = 3, 6
_WALKS_TO_REACH = 400  # The default depth is the number of hops that gives this many walks.
_MIN_STEPS, _STEPS_PER_ROOT_SLOT = 200, 9
_ADAPTING_RATE, _REHEARSING_STEPS = 0.4, 1.7  # As multiples of those of `fit`.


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
    max_pairs: int | None = 256
    max_facts: int | None = 1024
    dropout: float = 0.2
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


class ConditionalNetwork(Scorer):
    queries_at_once = 128  # Their states then stay in cache.
    first_role: Tensor
    encoded: Tensor

    def __init__(self, method: Conditional, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        assert method.depth is not None
        self.method, self.arity, channels = method, graph.arity, method.channels
        arities = graph.arity.tolist()

        def vectors(count: int, std: float = INITIAL_STD) -> nn.Parameter:
            return nn.Parameter(std * torch.randn(count, channels))

        self.query, self.position = vectors(sum(arities)), vectors(max(arities, default=0))
        self.layers = nn.ModuleList(
            ConditionalConv(channels, len(arities), arities) for _ in range(method.depth)
        )
        self.readout = nn.Linear(channels, 1)
        self.encoder = EntityEncoder(graph, channels)
        self.expected, self.expected_gain = vectors(sum(arities), 0.1), vectors(sum(arities), 0.1)
        self.context = nn.Linear(channels, channels)
        self.register_buffer("first_role", offsets(graph.arity), persistent=False)
        self.register_buffer("encoded", torch.zeros(self.num_entities, channels))
        self._facts = graph.table
        self._indexed: Evidence | None = None
        self._adapting = False
        self._rehearsed: Evidence | None = None

    @property
    def evidence(self) -> Evidence:
        return self._evidence_of(self._facts)

    def forward(self, queries: Queries) -> Tensor:
        return self._scores(queries, self.evidence, self.encoded)

    def observe(self, facts: FactTable) -> None:
        self._facts = facts
        self.encoded = self.encoder(self.evidence).detach()

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        assert isinstance(source, ConditionalNetwork)
        match_features(self.encoder.projection, source.encoder.projection)
        self.inherit(source)
        self._adapting = adapting
        if adapting and source.graph.num_facts and self.is_new_to(source):
            old = source.graph
            self._rehearsed = Evidence(old.table, old.num_nodes, self.arity, self.device, old.x)

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.steps
        if steps is None:
            steps = max(_MIN_STEPS, round(_STEPS_PER_ROOT_SLOT * math.sqrt(len(facts.member))))
        peak = _ADAPTING_RATE if self._adapting else 1.0
        if self._rehearsed is not None:
            steps = round(_REHEARSING_STEPS * steps)
        return Plan(steps, checks=4, peak=peak, warm_up=0.1, cool_down=0.9)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.method.learning_rate, self.method.weight_decay
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)

    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        """While adapting, every other step is on the old graph, so that its lessons aren't lost."""
        rehearsed, self._rehearsed = self._rehearsed, None
        sources = [self._evidence_of(facts), *([rehearsed] if rehearsed else [])]
        streams = [self._losses_on(evidence, generator) for evidence in sources]
        return (next(stream) for stream in cycle(streams))

    def _losses_on(self, evidence: Evidence, generator: torch.Generator) -> Iterator[Tensor]:
        facts = evidence.facts
        size = max(1, min(self.method.batch_size, len(facts) // 10))
        while True:
            order = torch.randperm(len(facts.member), generator=generator)
            for slots in order.tensor_split(math.ceil(len(order) / size)):
                visible = torch.rand(len(facts), generator=generator) >= self.method.dropout
                visible[evidence.slot_fact[slots]] = False
                queries = facts.queries(slots).to(self.device)
                encoded = self.encoder(evidence, visible.to(self.device, torch.float32))
                scores = self._scores(queries, evidence, encoded, visible)
                query, answer = evidence.known.answers(queries)
                is_other = answer != queries.answer[query]
                scores[query[is_other], answer[is_other]] = -math.inf
                yield cross_entropy(scores, queries.answer)

    def _evidence_of(self, facts: FactTable) -> Evidence:
        if self._indexed is None or self._indexed.facts is not facts:
            self._indexed = Evidence(
                facts, self.num_entities, self.arity, self.device, self.graph.x
            )
        return self._indexed

    def _scores(
        self, queries: Queries, evidence: Evidence, encoded: Tensor, visible: Tensor | None = None
    ) -> Tensor:
        """The encoder's score for every entity, plus its state's for those that a query reaches."""
        role, given = self.first_role[queries.relation] + queries.position, queries.given
        roles, condition = role.unique(return_inverse=True)
        budget = self.method.max_pairs, self.method.max_facts
        frontier = expand_frontier(
            evidence.adjacency, given, condition, len(self.layers), *budget, visible
        )
        query, position = (given >= 0).nonzero().unbind(1)
        start = self.query.index_select(0, role[query]) + self.position.index_select(0, position)
        states = self._propagate(frontier, roles, frontier.seeds[query, position], start)

        context = encoded.new_zeros(len(queries), encoded.size(1))
        context = self.context(
            context.index_add(0, query, encoded.index_select(0, given[query, position]))
        )
        expected, gain = (
            table.index_select(0, role) for table in (self.expected, self.expected_gain)
        )
        scores = torch.addcmul(expected, gain, context) @ encoded.t()
        return scores.index_put_(
            (frontier.query, frontier.entity), self.readout(states)[:, 0], accumulate=True
        )

    def _propagate(self, frontier: Frontier, roles: Tensor, seeds: Tensor, start: Tensor) -> Tensor:
        sizes = [*frontier.num_pairs[1:], frontier.num_pairs[-1]]
        x = start.new_zeros(sizes[0], start.size(1)).index_add_(0, seeds, start)
        conditions = self.query.index_select(0, roles)
        for hop, layer in enumerate(self.layers, 1):
            weight = layer.role_weights(conditions, frontier.weight_condition, frontier.weight_role)
            x = layer.step(x, frontier.within(hop), weight, padding=sizes[hop] - len(x))
        return x
