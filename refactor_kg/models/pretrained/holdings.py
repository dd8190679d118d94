"""The roles that entities fill, arranged so that one sparse product sums them into profiles."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.devices import moved
from refactor_kg.facts.mirrors import Units
from refactor_kg.ops import Adjacency
from refactor_kg.rules.roles import held_roles

PER_ENTITY, PER_ROLE = 3, 2  # How many numbers describe an entity, and each role that it fills.


class Holdings(NamedTuple):
    """Some entities' numbers. Those about roles are a sparse matrix, stored by rows."""

    role: Ids  # Ascending: those that any of the entities fills
    of_entity: Tensor  # [entities, PER_ENTITY]
    row_start: Tensor  # [entities]
    column: Tensor  # PER_ROLE for each of `role`
    value: Tensor

    @classmethod
    def of(cls, graph: Adjacency, entity: Ids, hidden: int, device: torch.device) -> Holdings:
        units = Units.singles(graph.num_facts if hidden >= 0 else 0)
        owner, role, count = held_roles(graph, entity, np.full(len(entity), hidden), units)
        num_roles, degree = (np.bincount(owner, n, len(entity)) for n in (None, count))
        of_entity = np.ones(len(entity)), np.log1p(degree) / 2, np.log1p(num_roles) / 2
        of_role = 1 / np.sqrt(num_roles[owner]), np.log1p(count) / 2
        is_held = np.bincount(role, minlength=graph.num_roles) > 0
        first_column = PER_ROLE * (is_held.cumsum() - 1)[role]
        arrays = (
            np.stack(of_entity, 1, dtype=np.float32),
            PER_ROLE * (num_roles.cumsum() - num_roles),
            (first_column[:, None] + np.arange(PER_ROLE)).ravel(),
            np.stack(of_role, 1, dtype=np.float32).ravel(),
        )
        return moved(cls(np.flatnonzero(is_held), *map(torch.from_numpy, arrays)), device)

    def split(self, size: int) -> Iterator[Holdings]:
        """Those of this many entities at a time."""
        bounds = [*self.row_start[::size].tolist(), len(self.column)]
        pieces = self.of_entity.split(size), self.row_start.split(size), pairwise(bounds)
        for of_entity, row_start, (start, stop) in zip(*pieces, strict=True):
            own = self.column[start:stop], self.value[start:stop]
            yield Holdings(self.role, of_entity, row_start - start, *own)

    def summed(self, entity_weight: Tensor, role_weight: Tensor) -> Tensor:
        """`[entities, width]`, from a row of that width for each of an entity's own numbers, and
        one for each column."""
        sums = embedding_bag(
            self.column, role_weight, self.row_start, mode="sum", per_sample_weights=self.value
        )
        return sums.addmm_(self.of_entity, entity_weight)
