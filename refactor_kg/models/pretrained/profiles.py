"""How well each entity suits an asked role, judged by the roles that it fills."""

import numpy as np
import torch
from torch import Tensor, nn

from refactor_kg.facts.arrays import Array, Ids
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
        """`[asked roles, entities]` scores, and the profiles of some (condition, entity) pairs."""
        num_entities = len(holdings.of_entity)
        rows = max(1, num_entities, PER_ROLE * len(holdings.role))
        at_once = max(1, _MOST_NUMBERS // (rows * self.channels))
        scores = [holdings.value.new_zeros(0, num_entities)]
        picked = holdings.value.new_zeros(len(entity), self.channels)
        for start in range(0, len(overlaps.asked), at_once):
            index = np.arange(start, min(start + at_once, len(overlaps.asked)))
            profiles = self._profiles(holdings, *self._weights(overlaps, holdings, index))
            scores.append(self.readout(profiles).view(-1, len(index)).t())
            place = entity * len(index) + condition - start
            if len(index) == len(overlaps.asked):
                return scores[-1], profiles.index_select(0, place)
            own = ((condition >= start) & (condition < start + len(index))).nonzero().flatten()
            picked.index_copy_(0, own, profiles.index_select(0, place[own]))
        return torch.cat(scores), picked

    def scores_of_role(self, overlaps: Overlaps, holdings: Holdings) -> Tensor:
        """`[entities]`, for one asked role, with only a few profiles at a time."""
        weights = self._weights(overlaps, holdings, np.arange(1))
        pieces = holdings.split(_ENTITIES_IN_CACHE)
        return torch.cat(
            [self._profiles(piece, *weights) @ self.readout.weight[0] for piece in pieces]
        )

    def _profiles(self, holdings: Holdings, of_entity: Tensor, of_role: Tensor) -> Tensor:
        """`[entities × asked roles, channels]`."""
        return holdings.summed(of_entity, of_role).relu_().view(-1, self.channels)

    def _weights(self, overlaps: Overlaps, holdings: Holdings, index: Ids) -> tuple[Tensor, Tensor]:
        """For `Holdings.summed`, with the channels of each of these asked roles side by side."""
        asked = self.lin_asked(self._tensor(overlaps.asked_features[index]))
        vectors = self.of_asked(asked.relu()).view(len(index), -1, self.channels).transpose(0, 1)
        of_entity, gain = vectors.split([PER_ENTITY, PER_ROLE])
        role = self.of_role(self._tensor(overlaps.roles.features[holdings.role]))
        of_role = role.view(-1, PER_ROLE, 1, self.channels) * gain
        row, column = overlaps.of_answers[index][:, holdings.role].nonzero()
        pairs = self._pair_vectors(overlaps, asked, index, row, holdings.role[column])
        place = (PER_ROLE * column[:, None] + np.arange(PER_ROLE)) * len(index) + row[:, None]
        of_role = of_role.flatten(0, 2).index_add(
            0, self._tensor(place.ravel()).long(), pairs.view(-1, self.channels)
        )
        of_entity = of_entity.flatten(1)
        return of_entity, of_role.view(-1, of_entity.size(1))

    def _pair_vectors(
        self, overlaps: Overlaps, asked: Tensor, index: Ids, row: Ids, role: Ids
    ) -> Tensor:
        features = np.hstack([overlaps.features(index[row], role), overlaps.roles.features[role]])
        hidden = self.lin_pair(self._tensor(features)) + asked.index_select(0, self._tensor(row))
        hidden = self.mlp(hidden)
        if self.role_vectors is not None:
            asked_role = self._tensor(overlaps.asked[index[row]])
            hidden = hidden + self.role_vectors(asked_role, self._tensor(role))
        return self.of_pair(hidden)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.readout.weight.device)
