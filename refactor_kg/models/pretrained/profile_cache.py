"""Scores on a large graph, where the profiles of all entities cost more than the rest."""

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.fact_table import Queries
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.training.negative_sampling import add_scores

_MOST_SCORES = 2**25


class ProfileCache:
    """The `profiles` term of the roles that were last asked for. It holds for one set of weights
    and counts."""

    def __init__(self) -> None:
        self._rows: dict[int, Tensor] = {}  # By role, the least recently used first

    def scores(self, network: PretrainedNetwork, counts: Counts, queries: Queries) -> Tensor:
        """What the network gives, without gradients."""
        inputs = Inputs.of(counts, queries)
        rows = [self._row(network, inputs, role) for role in inputs.overlaps.asked.tolist()]
        profiles = torch.stack([rows[condition] for condition in inputs.condition.tolist()])
        terms = network.terms(inputs, whole=False)
        return add_scores(add_scores(profiles, terms.proposals), terms.joined)

    def _row(self, network: PretrainedNetwork, inputs: Inputs, role: int) -> Tensor:
        if (row := self._rows.pop(role, None)) is None:
            counts, device = inputs.counts, network.device
            overlaps = counts.roles.overlaps(np.array([role]))
            row = network.profiles.scores_of_role(overlaps, counts.holdings(None, -1, device))
        self._rows[role] = row
        if len(self._rows) * len(row) > _MOST_SCORES:
            del self._rows[next(iter(self._rows))]
        return row
