"""The conditional network: ReFactor's messages, sent from a query's own entities."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from refactor_kg.data import FactTable, KnowledgeGraph
from refactor_kg.data.fact_table import Queries, offsets
from refactor_kg.explain import Part
from refactor_kg.models.attribution import as_paths, gate_levels
from refactor_kg.models.encoder import EntityEncoder
from refactor_kg.models.features import match_features
from refactor_kg.nn.conditional_conv import INITIAL_STD, ConditionalConv
from refactor_kg.ops.frontier import Frontier, expand_frontier
from refactor_kg.training import Plan, Reasons, Scorer, Trainable, filtered_loss, own_share, passes
from refactor_kg.training.evidence import Evidence

if TYPE_CHECKING:
    from refactor_kg.models.conditional import Conditional

_MIN_STEPS, _STEPS_PER_ROOT_SLOT = 200, 9
_ADAPTING_RATE, _REHEARSING_STEPS = 0.4, 1.7  # As multiples of those of `fit`.


class ConditionalNetwork(Trainable):
    title = "network"
    queries_at_once = 128  # Their states then stay in cache.
    first_role: Tensor
    encoded: Tensor
    average: Tensor

    def __init__(self, method: Conditional, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        assert method.depth is not None
        self.method, channels = method, method.channels
        arities = graph.arity.tolist()

        def vectors(count: int, std: float = INITIAL_STD) -> nn.Parameter:
            return nn.Parameter(std * torch.randn(count, channels))

        self.query, self.position = vectors(sum(arities)), vectors(max(arities, default=0))
        self.layers: Any = nn.ModuleList(
            ConditionalConv(channels, len(arities), arities) for _ in range(method.depth)
        )
        self.readout = nn.Linear(channels, 1)
        self.encoder = EntityEncoder(graph, channels)
        self.expected, self.expected_gain = vectors(sum(arities), 0.1), vectors(sum(arities), 0.1)
        self.context = nn.Linear(channels, channels)
        self.register_buffer("first_role", offsets(graph.arity), persistent=False)
        self.register_buffer("encoded", torch.zeros(self.num_entities, channels))
        self.register_buffer("average", torch.zeros(channels))
        self._adapting = False
        self._rehearsed: Evidence | None = None

    def forward(self, queries: Queries) -> Tensor:
        return self._scores(queries, self.evidence, self.encoded)

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        self.encoded = self._encode(self.evidence).detach()
        self.average = self.encoded.mean(0)

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        assert isinstance(source, ConditionalNetwork)
        match_features(self.encoder.projection, source.encoder.projection)
        self.inherit(source)
        self._adapting = adapting
        if adapting and source.graph.num_facts and self.is_new_to(source):
            old = source.graph
            self._rehearsed = Evidence(old.table, old.num_nodes, self.graph.arity, old.x)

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
        streams = [self._losses_on(self.evidence.of(facts), self.asked, generator)]
        streams += [self._losses_on(rehearsed, None, generator)] if rehearsed else []
        return (next(stream) for stream in passes(lambda: streams, generator))

    def _losses_on(
        self, evidence: Evidence, asked: Tensor | None, generator: torch.Generator
    ) -> Iterator[Tensor]:
        facts = evidence.facts
        size = max(1, min(self.method.batch_size, len(facts) // 10))

        def one_pass() -> tuple[Tensor, ...]:
            order = torch.randperm(len(facts.member), generator=generator)
            order = order if asked is None else order[asked[evidence.slot_fact[order]]]
            return order.tensor_split(math.ceil(len(order) / size))

        def loss(slots: Tensor) -> Tensor:
            visible = torch.rand(len(facts), generator=generator) >= self.method.dropout
            visible[evidence.slot_fact[slots]] = False
            share = own_share(len(slots), generator)
            queries = facts.queries(slots[share.rows]).to(self.device)
            encoded = self._encode(evidence, visible)
            scores = self._scores(queries, evidence, encoded, visible)
            return share.of_mean(filtered_loss(scores, queries, evidence.known))

        return map(loss, passes(one_pass, generator))

    def explain(self, query: Queries, hidden: int) -> Reasons:
        query, visible, encoded = query.to(self.device), None, self.encoded
        if hidden >= 0:
            visible = torch.arange(len(self.evidence.facts)) != hidden
            encoded = self._encode(self.evidence, visible)
        scores = self._scores(query, self.evidence, encoded, visible)[0]
        profile = float(self._profile_scores(query, encoded)[0, query.answer])
        parts = [Part("network: entities' profiles", profile)]
        level, width = (values.to(self.device) for values in gate_levels())
        copies = query[torch.zeros(len(level), dtype=torch.long)]
        frontier = self._expand(copies, self.evidence, visible)
        if (is_answer := frontier.entity == query.answer).any():
            copy = frontier.query[frontier.graph.slots[frontier.graph.ptr[:-1], 0]]
            with torch.enable_grad():
                gate = level[copy].requires_grad_()
                (gradient,) = torch.autograd.grad(
                    self._pair_scores(copies, frontier, gate)[is_answer].sum(), gate
                )
            paths = as_paths(self.graph, query, frontier.fact, gradient * width[copy])
            parts.insert(0, Part("network: paths", float(scores[query.answer]) - profile, paths))
        return Reasons(scores.cpu(), parts=parts)

    def _encode(self, evidence: Evidence, visible: Tensor | None = None) -> Tensor:
        return self.encoder(evidence, None if visible is None else visible.to(self.encoded))

    def _scores(
        self, queries: Queries, evidence: Evidence, encoded: Tensor, visible: Tensor | None = None
    ) -> Tensor:
        """The encoder's score for every entity, plus its state's for those that a query reaches."""
        frontier, scores = (
            self._expand(queries, evidence, visible),
            self._profile_scores(queries, encoded),
        )
        place = frontier.query * len(encoded) + frontier.entity
        return (
            scores.view(-1)
            .index_add_(0, place, self._pair_scores(queries, frontier))
            .view(scores.shape)
        )

    def _role(self, queries: Queries) -> Tensor:
        return self.first_role[queries.relation] + queries.position

    def _profile_scores(self, queries: Queries, encoded: Tensor) -> Tensor:
        given, role = queries.given, self._role(queries)
        states = encoded.index_select(0, given.clamp(min=0).flatten()).view(*given.shape, -1)
        context = self.context((states * (given >= 0)[:, :, None]).sum(1))
        expected, gain = (
            self.expected.index_select(0, role),
            self.expected_gain.index_select(0, role),
        )
        wanted = torch.addcmul(expected, gain, context)
        # The average entity scores 0, so that the sizes of a score's parts can be compared.
        return torch.addmm(-(wanted @ self.average).detach()[:, None], wanted, encoded.t())

    def _expand(self, queries: Queries, evidence: Evidence, visible: Tensor | None) -> Frontier:
        condition = self._role(queries).unique(return_inverse=True)[1]
        limits = len(self.layers), self.method.max_pairs, self.method.max_facts
        return expand_frontier(evidence.adjacency, queries.given, condition, *limits, visible)

    def _pair_scores(
        self, queries: Queries, frontier: Frontier, gate: Tensor | None = None
    ) -> Tensor:
        role, (query, position) = self._role(queries), (frontier.seeds >= 0).nonzero().unbind(1)
        start = self.query.index_select(0, role[query]) + self.position.index_select(0, position)
        sizes = [*frontier.num_pairs[1:], frontier.num_pairs[-1]]
        x = start.new_zeros(sizes[0], start.size(1)).index_add_(
            0, frontier.seeds[query, position], start
        )
        conditions = self.query.index_select(0, role.unique())
        for hop, layer in enumerate(self.layers, 1):
            weight = layer.role_weights(conditions, frontier.weight_condition, frontier.weight_role)
            gates = None if gate is None else gate[: frontier.num_facts[hop]]
            x = layer.step(x, frontier.within(hop), weight, gates, padding=sizes[hop] - len(x))
        return self.readout(x)[:, 0]
