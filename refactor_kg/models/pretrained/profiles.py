"""How well each entity suits an asked role, judged by the roles that it fills."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.devices import moved
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.holdings import PER_ENTITY, PER_ROLE, Holdings
from refactor_kg.models.pretrained.role_statistics import (
    NUM_OVERLAP_FEATURES,
    NUM_ROLE_FEATURES,
    Overlaps,
)
from refactor_kg.models.pretrained.role_vectors import RoleVectors

_MOST_NUMBERS = 2**23  # In the profiles, or their weights, that are held at once.
_ENTITIES_IN_CACHE = 2**14


class _RolePairs(NamedTuple):
    """What the weights for some asked roles are made from. A pair is an asked role and a held one
    that overlap."""

    asked_features: Tensor
    held_features: Tensor
    features: Tensor  # [pairs, features]
    row: Tensor  # [pairs]: among these asked roles
    asked: Tensor  # [pairs]
    held: Tensor  # [pairs]
    place: Tensor  # [pairs × PER_ROLE]: among the weights

    @classmethod
    def of(cls, overlaps: Overlaps, index: Ids, held: Ids) -> _RolePairs:
        row, column = overlaps.of_answers[index][:, held].nonzero()
        role, of_roles = held[column], overlaps.roles.features
        features = np.hstack([overlaps.features(index[row], role), of_roles[role]])
        place = (PER_ROLE * column[:, None] + np.arange(PER_ROLE)) * len(index) + row[:, None]
        ids = row, overlaps.asked[index[row]], role, place.ravel().astype(np.int64)
        arrays = overlaps.asked_features[index], of_roles[held], features, *ids
        return cls._make(map(torch.from_numpy, arrays))


class ProfileEncoder(nn.Module):
    """A profile sums a vector for each role that the entity fills. The vector comes from that
    role's overlap with the asked one or, if there is none, from the two roles' own features."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.channels, width = config.profile_channels, config.hidden_channels
        self.lin_asked = nn.Linear(2 * NUM_ROLE_FEATURES, width)
        self.lin_pair = nn.Linear(NUM_OVERLAP_FEATURES + NUM_ROLE_FEATURES, width, bias=False)
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.of_pair = nn.Linear(width, PER_ROLE * self.channels)
        self.of_role = nn.Linear(NUM_ROLE_FEATURES, PER_ROLE * self.channels)
        self.of_asked = nn.Linear(width, (PER_ENTITY + PER_ROLE) * self.channels)
        self.readout = nn.Linear(self.channels, 1, bias=False)
        self.role_vectors: RoleVectors | None = None

    def forward(
        self, overlaps: Overlaps, holdings: Holdings, condition: Tensor, entity: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`[asked roles, entities]` scores, and the profiles of some (condition, entity) pairs.

        The pairs' ids are on the CPU.
        """
        num_entities = len(holdings.of_entity)
        rows = max(1, num_entities, PER_ROLE * len(holdings.role))
        at_once = max(1, _MOST_NUMBERS // (rows * self.channels))
        scores = [holdings.value.new_zeros(0, num_entities)]
        picked = holdings.value.new_zeros(len(entity), self.channels)
        for start in range(0, len(overlaps.asked), at_once):
            index = np.arange(start, min(start + at_once, len(overlaps.asked)))
            own, place = None, entity * len(index) + condition - start
            if len(index) < len(overlaps.asked):
                own = ((condition >= start) & (condition < start + len(index))).nonzero().flatten()
                place = place[own]
            pairs = _RolePairs.of(overlaps, index, holdings.role)
            pairs, own, place = moved((pairs, own, place), picked.device)
            profiles = self._profiles(holdings, *self._weights(pairs))
            scores.append(self.readout(profiles).view(-1, len(index)).t())
            if own is None:
                return scores[-1], profiles.index_select(0, place)
            picked.index_copy_(0, own, profiles.index_select(0, place))
        return torch.cat(scores), picked

    def scores_of_role(self, overlaps: Overlaps, holdings: Holdings) -> Tensor:
        """`[entities]`, for one asked role, with only a few profiles at a time."""
        pairs = _RolePairs.of(overlaps, np.arange(1), holdings.role)
        weights = self._weights(moved(pairs, holdings.value.device))
        pieces = holdings.split(_ENTITIES_IN_CACHE)
        return torch.cat(
            [self._profiles(piece, *weights) @ self.readout.weight[0] for piece in pieces]
        )

    def _profiles(self, holdings: Holdings, of_entity: Tensor, of_role: Tensor) -> Tensor:
        """`[entities × asked roles, channels]`."""
        return holdings.summed(of_entity, of_role).relu_().view(-1, self.channels)

    def _weights(self, pairs: _RolePairs) -> tuple[Tensor, Tensor]:
        """For `Holdings.summed`, with the channels of each of these asked roles side by side."""
        asked = self.lin_asked(pairs.asked_features)
        vectors = self.of_asked(asked.relu()).view(len(asked), -1, self.channels).transpose(0, 1)
        of_entity, gain = vectors.split([PER_ENTITY, PER_ROLE])
        of_role = self.of_role(pairs.held_features).view(-1, PER_ROLE, 1, self.channels) * gain
        of_pair = self._pair_vectors(pairs, asked).view(-1, self.channels)
        of_role = of_role.flatten(0, 2).index_add(0, pairs.place, of_pair)
        of_entity = of_entity.flatten(1)
        return of_entity, of_role.view(-1, of_entity.size(1))

    def _pair_vectors(self, pairs: _RolePairs, asked: Tensor) -> Tensor:
        hidden = self.mlp(self.lin_pair(pairs.features) + asked.index_select(0, pairs.row))
        if self.role_vectors is not None:
            hidden = hidden + self.role_vectors(pairs.asked, pairs.held)
        return self.of_pair(hidden)
