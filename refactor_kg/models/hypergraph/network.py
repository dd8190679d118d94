"""The hypergraph network: embeddings, then convolutions, then a multilinear score."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from refactor_kg.facts.fact_table import FactTable, Queries, offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.changes import Changes
from refactor_kg.graph.interchange.pyg_data import hyperedge_index
from refactor_kg.graph.overlap import Overlap
from refactor_kg.models.base.features import FeatureProjection, match_features
from refactor_kg.models.embeddings.rebuilding import least_connected
from refactor_kg.models.hypergraph.method import HypergraphGNN
from refactor_kg.nn import RelationalHypergraphConv
from refactor_kg.nn.loading.sampler import FactSampler
from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.training import Plan, ResumableBatches, Run, Scorer, Trainable
from refactor_kg.training.negative_sampling import Negatives
from refactor_kg.training.optimizers import LazyAdam, read_rows

_INITIAL_STD = 0.1
_MIN_STEPS, _STEPS_PER_ROOT_FACT, _CHECKS = 200, 10, 4


class HypergraphNetwork(Trainable):
    title, memorises = "network", True
    first_role: Tensor
    states: Tensor

    def __init__(self, method: HypergraphGNN, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.method, channels = method, method.channels
        max_arity, num_roles = int(graph.arity.max()), int(graph.arity.sum())
        self.entity = nn.Parameter(_INITIAL_STD * torch.randn(self.num_entities, channels))
        self.projection = None if graph.x is None else FeatureProjection(graph.x, channels, 0.5)
        sizes = channels, channels, len(graph.relations), max_arity
        convs = [
            RelationalHypergraphConv(*sizes, root_weight=False, plain_edges=False)
            for _ in range(method.depth)
        ]
        self.convs = nn.ModuleList(convs)
        self.role = nn.Parameter(_INITIAL_STD * torch.randn(num_roles, channels))
        # With offsets of 1, a product of many states starts neither tiny nor huge.
        self.offset = nn.Parameter(torch.ones(max_arity, channels))
        for conv in convs:
            nn.init.normal_(conv.weight, std=_INITIAL_STD)
            nn.init.ones_(conv.offset)
        self.register_buffer("first_role", offsets(graph.arity), persistent=False)
        self.register_buffer("states", torch.zeros(self.num_entities, channels))

    def forward(self, queries: Queries) -> Tensor:
        facts = queries.answered_by(torch.zeros_like(queries.position))  # Any entity will do.
        vectors = self._query_vectors(facts, self.states)
        return vectors[facts.ptr[:-1] + queries.position] @ self.states.t()

    def entity_vectors(self) -> Tensor:
        return self.states

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        self.states = self._encode(self.entity, slice(None), facts).detach()

    def rebind(self, source: Scorer, run: Run) -> None:
        """Embeddings stay only if they can give away no fact that is removed or withheld."""
        self._inherit(source)
        if run.adapting or not Overlap.of(source.graph, self.graph).keeps_all:
            self.entity.data.zero_()

    def follow(self, source: Scorer, changes: Changes, run: Run) -> None:
        """The entities that hold the most of a removed fact lose their embeddings."""
        self._inherit(source)
        degree = self.graph.table.member.bincount(minlength=self.num_entities)
        self.entity.data[least_connected(changes.removed, degree)] = 0

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.steps
        if steps is None:
            steps = max(_MIN_STEPS, round(_STEPS_PER_ROOT_FACT * math.sqrt(len(facts))))
        return Plan(steps, _CHECKS, self._num_batches(facts), warm_up=0.02, cool_down=0.7)

    def optimizer(self) -> torch.optim.Optimizer:
        return LazyAdam(self.parameters(), self.method.learning_rate)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        sampler, generator = FactSampler(facts, self.num_entities), batches.generator
        units, num_batches = self.graph_index.of(facts).hidden_together, self._num_batches(facts)
        mentions = facts.member.bincount(minlength=self.num_entities) / num_batches
        hops = [max(1, self.method.num_neighbors >> hop) for hop in range(self.method.depth)]
        for batch in batches.shuffled(len(facts), num_batches):
            asked = facts[batch]
            negatives = Negatives.around(asked.member, mentions, generator)
            near = sampler.sample(negatives.entity, hops, units.members(batch)[1], generator)
            is_kept = torch.rand(len(near.node), 1, generator=generator) >= self.method.dropout
            embedded = read_rows(self.entity, near.node, bool(self.method.sparse))
            x = self._encode(embedded * is_kept.to(embedded), near.node, near.table)
            keys = x.index_select(0, near.places(negatives.entity).to(self.device))
            asked = replace(asked, member=negatives.columns(asked.member)).to(self.device)
            vectors = self._query_vectors(asked, keys)
            logits = torch.addmm(-negatives.log_chance.to(keys), vectors, keys.t())
            yield cross_entropy(logits, asked.member)

    def _encode(self, x: Tensor, entity: Tensor | slice, facts: FactTable) -> Tensor:
        """From these entities' embeddings `x`, whose rows the facts name."""
        if self.projection is not None:
            x = x + self.projection(self.graph.x[entity])
        facts = facts.to(self.device)
        index = hyperedge_index(facts)
        for conv in self.convs:
            x = x + conv(x, index, facts.relation).tanh()  # A wide fact's product can be huge.
        return x

    def _query_vectors(self, facts: FactTable, x: Tensor) -> Tensor:
        """For each slot, `role ⊙ ∏ (offset + x / √n)` over the fact's `n` other slots."""
        others = (facts.arity - 1).clamp(min=1).repeat_interleave(facts.arity).to(x)
        factors = x.index_select(0, facts.member) * others.rsqrt()[:, None]
        own, role = torch.arange(len(facts.member)).to(facts.ptr), facts.slot_roles(self.first_role)
        apart = Hypergraph.from_slots(own, facts.ptr, role, len(own), len(self.role))
        return pass_messages(apart, factors, self.role, None, self.offset)

    def _inherit(self, source: Scorer) -> None:
        """Weights by relation and position, and embeddings by name. New entities get zeros."""
        assert isinstance(source, HypergraphNetwork)
        match_features(self.projection, source.projection)
        old = dict(source.named_parameters()) | dict(source.named_buffers())
        for name, tensor in self.state_dict().items():
            if name in old and name not in ("entity", "states"):
                shared = tuple(map(slice, map(min, tensor.shape, old[name].shape)))
                tensor[shared] = old[name][shared]
        self.entity.data = self._entity_rows(source, source.entity.data)

    def _num_batches(self, facts: FactTable) -> int:
        return math.ceil(len(facts) / max(1, min(self.method.batch_size, len(facts) // 10)))
