"""A network with no weight per relation: it has learned what a graph's counts mean."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from refactor_kg.facts.devices import moved
from refactor_kg.facts.fact_table import Queries
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.inputs import NUM_QUERY_FEATURES, Inputs
from refactor_kg.models.pretrained.paths import PathEncoder
from refactor_kg.models.pretrained.profiles import ProfileEncoder
from refactor_kg.models.pretrained.role_vectors import RoleVectors
from refactor_kg.models.pretrained.rule_votes import POWERS, RuleVoter, Votes
from refactor_kg.ops.walks.links import Steps
from refactor_kg.rules.table import Firings
from refactor_kg.training.negative_sampling import Proposals, add_scores


@dataclass(frozen=True, eq=False)
class ScoreTerms:
    """A batch's scores, as the sum of `profiles`, `paths`, `rules` and `joined`."""

    inputs: Inputs  # On the network's device
    role_profiles: Tensor  # [conditions, entities]
    column: Tensor  # [candidates], on the CPU: each one's place in `role_profiles`
    paths: Proposals  # For the pairs of `inputs.frontier`, in its order
    votes: Votes
    pool_scores: Tensor  # [pools, candidates]

    @property
    def profiles(self) -> Tensor:
        """`[queries, entities]`."""
        return self.role_profiles.index_select(0, self.inputs.condition)

    @property
    def candidate_profiles(self) -> Tensor:
        """`[candidates]`."""
        return self.role_profiles[self.inputs.condition[self.inputs.candidates.query], self.column]

    @property
    def rules(self) -> Proposals:
        candidates = self.inputs.candidates
        return Proposals(candidates.query, candidates.entity, self.pool_scores.sum(0))

    @property
    def joined(self) -> Proposals:
        return self.inputs.joined

    @property
    def proposals(self) -> Proposals:
        """Paths and rules together."""
        rules, paths = self.rules, self.paths.score
        return rules._replace(score=rules.score + pad(paths, (0, len(rules.score) - len(paths))))

    def total(self) -> Tensor:
        """`[queries, entities]`."""
        return add_scores(add_scores(self.profiles, self.proposals), self.joined)

    def firings(self) -> tuple[Firings, Tensor]:
        """Each firing of a rule of `counts.rules`, and its part of the `rules` term."""
        found = self.inputs.candidates
        candidate, use = found.firing_candidate, found.use[found.firing_use]
        columns = found.query[candidate], found.entity[candidate], use, found.groundings
        firings = Firings._make(column.cpu().numpy() for column in columns)
        return firings, self.votes.shared_out(self.pool_scores, candidate)


class PretrainedNetwork(nn.Module):
    """Scores the queries of any graph, given its `Counts`. `load_network` gives a trained one."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, width = config, config.hidden_channels
        self.profiles = ProfileEncoder(config)
        self.paths = PathEncoder(config)
        self.voter = RuleVoter(config)
        self.lin_state = nn.Linear(config.channels, width, bias=False)
        self.lin_profile = nn.Linear(config.profile_channels, width)
        self.lin_query = nn.Linear(NUM_QUERY_FEATURES, width, bias=False)
        self.path_readout = nn.Linear(width, 1)
        self.lin_votes = nn.Linear(len(POWERS), width, bias=False)
        self.trust_readout = nn.Linear(width, len(POWERS))

    @property
    def device(self) -> torch.device:
        return self.lin_state.weight.device

    def forward(self, counts: Counts, queries: Queries) -> Tensor:
        """`[queries, entities]` scores."""
        return self.terms(Inputs.of(counts, queries)).total()

    def terms(self, inputs: Inputs, gate: Tensor | None = None, whole: bool = True) -> ScoreTerms:
        """The same scores, term by term.

        Args:
            inputs: A batch of queries.
            gate: A factor on the messages of each link of `inputs.frontier`.
            whole: If False, only the candidates' entities get profiles, so that the cost doesn't
                grow with the graph. `profiles` and `total` are then meaningless.
        """
        entity, place = None, inputs.candidates.entity
        if not whole:
            entity, place = place.unique(return_inverse=True)
        condition, inputs = inputs.condition[inputs.candidates.query], moved(inputs, self.device)
        frontier, candidates = inputs.frontier, inputs.candidates
        scores, profile = self._profiles(inputs, entity, condition, place)
        num_pairs = len(frontier.query)
        state = self.lin_state(self.paths(inputs, gate))
        hidden = self.lin_profile(profile) + pad(state, (0, 0, 0, len(profile) - len(state)))
        hidden = hidden + self.lin_query(inputs.query_features).index_select(0, candidates.query)
        paths = self.path_readout(hidden[:num_pairs].relu())[:, 0]
        votes = self.voter(inputs)
        pooled = votes.pooled
        trust = self.trust_readout((hidden + self.lin_votes(pooled.t())).relu())
        near = Proposals(frontier.query, frontier.entity, paths)
        return ScoreTerms(inputs, scores, place, near, votes, softplus(trust).t() * pooled)

    def profile_scores(self, inputs: Inputs, entity: Tensor) -> Tensor:
        """The `profiles` term of just these entities: `[queries, len(entity)]`."""
        condition = inputs.condition.to(self.device)
        return self.role_profiles(inputs, entity).index_select(0, condition)

    def role_profiles(self, inputs: Inputs, entity: Tensor) -> Tensor:
        """The same by condition."""
        none = inputs.condition[:0]
        return self._profiles(inputs, entity, none, none)[0]

    def add_role_vectors(self, arity: Tensor) -> None:
        """For a graph whose relations have these arities. They change no score until trained."""
        num_roles, device = int(arity.sum()), self.device
        of_links = RoleVectors(num_roles, Steps(arity).count, self.config.pair_channels)
        of_roles = RoleVectors(num_roles, num_roles, self.config.hidden_channels)
        self.paths.role_vectors, self.profiles.role_vectors = (
            of_links.to(device),
            of_roles.to(device),
        )

    def _profiles(
        self, inputs: Inputs, entity: Tensor | None, condition: Tensor, place: Tensor
    ) -> tuple[Tensor, Tensor]:
        ids = None if entity is None else entity.numpy()
        holdings = inputs.counts.holdings(ids, inputs.hidden, self.device)
        return self.profiles(inputs.overlaps, holdings, condition, place)
