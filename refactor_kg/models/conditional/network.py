"""The conditional network: ReFactor's messages, sent from a query's own entities."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from refactor_kg.evaluation.split import Split
from refactor_kg.explain import Part
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts import FactTable
from refactor_kg.facts.devices import moved
from refactor_kg.facts.fact_table import Queries, offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.graph.overlap import Overlap
from refactor_kg.models.base.attribution import as_paths, gate_levels
from refactor_kg.models.base.features import match_features
from refactor_kg.models.conditional.encoder import EntityEncoder
from refactor_kg.models.conditional.method import Conditional
from refactor_kg.nn.conv.conditional_conv import INITIAL_STD, ConditionalConv
from refactor_kg.ops.frontier.expansion import Frontier, expand_frontier
from refactor_kg.training import Plan, ResumableBatches, Run, Scorer, Trainable, Training
from refactor_kg.training.negative_sampling import Negatives, Proposals, add_scores, filtered_loss

_MIN_STEPS, _STEPS_PER_ROOT_SLOT, _MOST_STEPS = 200, 9, 8000
_ADAPTING_RATE, _REHEARSING_STEPS = 0.4, 1.7  # As multiples of those of `fit`.
_NEAR_NEGATIVES = 16  # Per query, on a large graph.
_TRAINING_FACTS, _EXPLAINING_FACTS = 16, 128  # The most that the encoder reads of an entity there.
_DROPOUT_PERIOD = 2**18


class _Source(NamedTuple):
    """A graph to draw training queries from."""

    graph_index: GraphIndex
    sampled: bool | None
    asked: Tensor | None = None


class _Reach(NamedTuple):
    """A batch's frontier, and the ids that its states start from."""

    frontier: Frontier
    roles: Tensor  # [conditions]: the distinct asked roles
    seed: Tensor  # [given entities]: each one's pair,
    seed_role: Tensor  # the role that its query asks for,
    seed_position: Tensor  # and its own position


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
        self._rehearsal: _Source | None = None

    def forward(self, queries: Queries) -> Tensor:
        near = self._near(queries, self.graph_index, None)
        return add_scores(self._profile_scores(queries, self.encoded), near)

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        self.encoded = self._encode(self.graph_index).detach()
        self.average = self.encoded.mean(0)

    def rebind(self, source: Scorer, run: Run) -> None:
        assert isinstance(source, ConditionalNetwork)
        match_features(self.encoder.projection, source.encoder.projection)
        super().rebind(source, run)
        old, self._adapting = source.graph, run.adapting
        if run.adapting and old.num_facts and Overlap.of(old, self.graph).is_slight:
            graph_index = GraphIndex(old.table, old.num_nodes, self.graph.arity, old.x)
            self._rehearsal = _Source(graph_index, source.method.sampled)

    def fit(self, split: Split, run: Run) -> Training:
        training = super().fit(split, run)
        self._rehearsal = None  # A transferred model keeps nothing of the old graph.
        return training

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.steps
        if steps is None:
            steps = round(_STEPS_PER_ROOT_SLOT * math.sqrt(len(facts.member)))
            steps = min(max(steps, _MIN_STEPS), _MOST_STEPS)
        peak = _ADAPTING_RATE if self._adapting else 1.0
        if self._rehearsal is not None:
            steps = round(_REHEARSING_STEPS * steps)
        return Plan(steps, checks=4, peak=peak, warm_up=0.1, cool_down=0.9)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.method.learning_rate, self.method.weight_decay
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        """While adapting, every other step is on the old graph, so that its lessons aren't lost."""
        own = _Source(self.graph_index.of(facts), self.method.sampled, batches.asked)
        streams = [self._losses_on(source, batches) for source in (own, self._rehearsal) if source]
        return (next(stream) for stream in batches.passes(lambda: streams))

    def _losses_on(self, source: _Source, batches: ResumableBatches) -> Iterator[Tensor]:
        graph_index, sampled, asked = source
        facts, generator = graph_index.facts, batches.generator
        size = max(1, min(self.method.batch_size, len(facts) // 10))

        def one_pass() -> tuple[Tensor, ...]:
            order = torch.randperm(len(facts.member), generator=generator)
            order = order if asked is None else order[asked[graph_index.slot_fact[order]]]
            return order.tensor_split(math.ceil(len(order) / size))

        def loss(slots: Tensor) -> Tensor:
            _, hidden = graph_index.hidden_together.members(graph_index.slot_fact[slots])
            visible = _visible(len(facts), hidden, self.method.dropout, generator)
            share = batches.own_share(len(slots))
            queries = facts.queries(slots[share.rows])
            if sampled:
                own = batches.own_generator()
                return share.of_mean(self._sampled_loss(queries, graph_index, visible, hidden, own))
            near, on_device = self._near(queries, graph_index, visible), queries.to(self.device)
            scores = self._profile_scores(on_device, self._encode(graph_index, visible))
            return share.of_mean(
                filtered_loss(add_scores(scores, near), queries, graph_index.known)
            )

        return map(loss, batches.passes(one_pass))

    def _sampled_loss(
        self,
        queries: Queries,
        graph_index: GraphIndex,
        visible: Tensor,
        hidden: Tensor,
        generator: torch.Generator,
    ) -> Tensor:
        reach = self._expand(queries, graph_index, visible)
        score = self._pair_scores(moved(reach, self.device))
        near = Proposals(reach.frontier.query, reach.frontier.entity, score)
        negatives = Negatives.of(queries, graph_index, near, _NEAR_NEGATIVES, generator)
        entity = torch.cat([negatives.entity, queries.given.clamp(min=0).flatten()])
        encoded = self.encoder.estimate(graph_index, entity, hidden, _TRAINING_FACTS, generator)
        keys, given = encoded.split([len(negatives.entity), queries.rows.numel()])
        scores = self._match(queries.to(self.device), given, keys)
        return negatives.loss(negatives.add(scores, near), queries, graph_index.known)

    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        query, visible = query.to(self.device), None
        if hidden >= 0:
            visible = torch.ones(len(self.graph_index.facts), dtype=torch.bool)
            visible[hidden] = False
        scores = self._profiles_without(query, hidden, visible)
        profile = float(scores[0, query.answer])
        scores = add_scores(scores, self._near(query, self.graph_index, visible))[0]
        parts = [Part("network: entities' profiles", profile, is_prior=True)]
        level, width = (values.to(self.device) for values in gate_levels())
        copies = query[torch.zeros(len(level), dtype=torch.long)]
        reach = moved(self._expand(copies, self.graph_index, visible), self.device)
        frontier = reach.frontier
        if (is_answer := frontier.entity == query.answer).any():
            copy = frontier.query[frontier.graph.slots[frontier.graph.ptr[:-1], 0]]
            with torch.enable_grad():
                gate = level[copy].requires_grad_()
                (gradient,) = torch.autograd.grad(
                    self._pair_scores(reach, gate)[is_answer].sum(), gate
                )
            paths = as_paths(self.graph, query, frontier.fact, gradient * width[copy], via)
            parts.insert(0, Part("network: paths", float(scores[query.answer]) - profile, paths))
        return Reasons(scores.cpu(), parts=parts)

    def _encode(self, graph_index: GraphIndex, visible: Tensor | None = None) -> Tensor:
        gate = None if visible is None else visible.to(self.encoded.dtype)
        return self.encoder(graph_index, gate)

    def _profiles_without(self, query: Queries, hidden: int, visible: Tensor | None) -> Tensor:
        """On a large graph, only the hidden fact's own entities are encoded again."""
        if hidden < 0:
            return self._profile_scores(query, self.encoded)
        if not self.method.sampled:
            return self._profile_scores(query, self._encode(self.graph_index, visible))
        entity, generator = query.rows[0], torch.Generator().manual_seed(0)
        states = self.encoder.estimate(
            self.graph_index, entity.cpu(), torch.tensor([hidden]), _EXPLAINING_FACTS, generator
        )
        scores = self._match(query, states, self.encoded)
        scores[:, entity] = self._match(query, states, states)
        return scores

    def _near(self, queries: Queries, graph_index: GraphIndex, visible: Tensor | None) -> Proposals:
        """The entities that each query reaches, with their states' scores."""
        reach = moved(self._expand(queries, graph_index, visible), self.device)
        return Proposals(reach.frontier.query, reach.frontier.entity, self._pair_scores(reach))

    def _profile_scores(self, queries: Queries, encoded: Tensor) -> Tensor:
        states = encoded.index_select(0, queries.given.clamp(min=0).flatten())
        return self._match(queries, states, encoded)

    def _match(self, queries: Queries, states: Tensor, keys: Tensor) -> Tensor:
        """`[queries, keys]`, from the encoded state of each of the queries' slots."""
        given, role = queries.given, self.first_role[queries.relation] + queries.position
        context = self.context((states.view(*given.shape, -1) * (given >= 0)[:, :, None]).sum(1))
        gain = self.expected_gain.index_select(0, role)
        wanted = torch.addcmul(self.expected.index_select(0, role), gain, context)
        # The average entity scores 0, so that the sizes of a score's parts can be compared.
        return torch.addmm(-(wanted @ self.average).detach()[:, None], wanted, keys.t())

    def _expand(self, queries: Queries, graph_index: GraphIndex, visible: Tensor | None) -> _Reach:
        """On the CPU."""
        queries = queries.to("cpu")
        role = offsets(graph_index.arity)[queries.relation] + queries.position
        roles, condition = role.unique(return_inverse=True)
        most_pairs, most_facts = self.method.max_pairs, self.method.max_facts
        assert most_pairs != "auto" and most_facts != "auto", "the method must suit the graph"
        limits = len(self.layers), most_pairs, most_facts
        found = expand_frontier(graph_index.adjacency, queries.given, condition, *limits, visible)
        query, position = (found.seeds >= 0).nonzero().unbind(1)
        return _Reach(found, roles, found.seeds[query, position], role[query], position)

    def _pair_scores(self, reach: _Reach, gate: Tensor | None = None) -> Tensor:
        frontier, roles, seed, role, position = reach
        start = self.query.index_select(0, role) + self.position.index_select(0, position)
        sizes = [*frontier.num_pairs[1:], frontier.num_pairs[-1]]
        x = start.new_zeros(sizes[0], start.size(1)).index_add_(0, seed, start)
        conditions = self.query.index_select(0, roles)
        for hop, layer in enumerate(self.layers, 1):
            weight = layer.role_weights(conditions, frontier.weight_condition, frontier.weight_role)
            gates = None if gate is None else gate[: frontier.num_facts[hop]]
            x = layer.step(x, frontier.within(hop), weight, gates, padding=sizes[hop] - len(x))
        return self.readout(x)[:, 0]


def _visible(num_facts: int, hidden: Tensor, dropout: float, generator: torch.Generator) -> Tensor:
    """On a large graph the pattern repeats: a draw per fact would cost more than the step."""
    pattern = torch.rand(min(num_facts, _DROPOUT_PERIOD), generator=generator) >= dropout
    visible = pattern.repeat(math.ceil(num_facts / len(pattern)))[:num_facts]
    visible[hidden] = False
    return visible
