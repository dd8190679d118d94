"""How large each role is, and how often entities fill two roles."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from refactor_kg.facts.arrays import Array, Floats, Ids, expand_ids
from refactor_kg.models.pretrained.sampling import Hashes, lowest_of_each_group
from refactor_kg.ops import Adjacency

NUM_ROLE_FEATURES, NUM_OVERLAP_FEATURES = 17, 10
_PRIOR_OVERLAP = 0.3  # Keeps a lift finite, and near 1 for rare roles.


@dataclass(frozen=True, eq=False)
class RoleStatistics:
    """An entity that fills a role is its *holder*. A role's *siblings* are the other roles of its
    relation: those of a query's given entities."""

    features: Floats  # [roles, NUM_ROLE_FEATURES]
    relation: Ids  # [roles]
    num_holders: Array  # [roles]
    holds: csr_array  # [entities, roles]
    sample: csr_array  # [roles, entities]: some holders, each weighted by how many it stands for
    siblings: csr_array  # [roles, roles]: a row takes the mean over them

    @classmethod
    def of(
        cls, graph: Adjacency, arity: Ids, of_rules: Floats, colour: Hashes, max_holders: int
    ) -> RoleStatistics:
        role, shape = graph.group_role, (graph.num_entities, graph.num_roles)
        # With int32 indices throughout, SciPy's products needn't copy `holds`.
        entity = np.arange(graph.num_entities, dtype=np.int32).repeat(np.diff(graph.node_groups))
        num_holders = np.bincount(role, minlength=graph.num_roles)
        chosen = lowest_of_each_group(role, colour[entity], max_holders)
        weight = (num_holders / max_holders).clip(min=1)[role[chosen]]
        relation = np.arange(len(arity)).repeat(arity)
        columns = [*_sizes(graph, entity), np.log(arity[relation] / 2), *of_rules.T]
        return cls(
            np.stack(columns, 1, dtype=np.float32),
            relation,
            num_holders,
            csr_array((np.ones(len(role)), role, graph.node_groups), shape),
            csr_array((weight, (role[chosen], entity[chosen])), shape[::-1]),
            _siblings(arity, relation),
        )

    def overlaps(self, asked: Ids) -> Overlaps:
        siblings = self.siblings[asked]
        of_answers, of_given = self.sample[asked] @ self.holds, siblings @ self.sample @ self.holds
        for counts in (of_answers, of_given):
            counts.sort_indices()
        features = np.hstack([self.features[asked], siblings @ self.features], dtype=np.float32)
        return Overlaps(self, asked, features, of_answers, of_given, siblings @ self.num_holders)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """For a few asked roles: how many of their holders, and of their siblings', hold each role."""

    roles: RoleStatistics
    asked: Ids
    asked_features: Floats  # [asked, 2 × NUM_ROLE_FEATURES]: each one's own, then its siblings'
    of_answers: csr_array  # [asked, roles]
    of_given: csr_array
    num_given: Array  # [asked]

    def features(self, index: Ids, role: Ids) -> Floats:
        """`[pairs, NUM_OVERLAP_FEATURES]`, for the pairs of `asked[index]` and `role`."""
        if not len(index):
            return np.zeros((0, NUM_OVERLAP_FEATURES), np.float32)
        asked, size = self.asked[index], self.roles.num_holders
        columns = [
            *self._compared(self.of_answers[index, role], size[asked], size[role]),
            *self._compared(self.of_given[index, role], self.num_given[index], size[role]),
            asked == role,
            self.roles.relation[asked] == self.roles.relation[role],
        ]
        return np.stack(columns, 1, dtype=np.float32)

    def _compared(self, both: Array, first: Array, second: Array) -> list[Array]:
        """The overlap as a share of each role, as a count, and against chance."""
        both, expected = np.minimum(both, second), first * second / self.roles.holds.shape[0]
        lift = np.log((both + _PRIOR_OVERLAP) / (expected + _PRIOR_OVERLAP))
        shares = np.sqrt(both / (first + 1)), np.sqrt(both / (second + 1))
        return [*shares, np.log1p(both) / 4, lift / 3]


def _sizes(graph: Adjacency, entity: Array) -> list[Array]:
    """For each role. The divisors bring every column to about unit size."""
    size = np.diff(graph.group_ptr).astype(float)

    def summed(values: Array | None) -> Array:
        return np.bincount(graph.group_role, values, graph.num_roles)

    facts, holders = summed(size) + 1, summed(None) + 1
    return [
        np.log(facts) / 5,
        np.log(facts / (graph.num_facts + 1)) / 5,
        np.log(holders / (graph.num_entities + 1)) / 5,
        np.log(facts / holders) / 2,
        summed(size > 1) / holders,
        summed(size * np.log(size)) / facts / 3,
        np.sqrt(summed(size**2)) / facts,  # Near 1 if one hub has most of the facts.
        summed(np.log(graph.degree[entity])) / holders / 3,
    ]


def _siblings(arity: Ids, relation: Ids) -> csr_array:
    role, other = expand_ids((arity.cumsum() - arity)[relation], arity[relation])
    role, other = np.stack([role, other], dtype=np.int32)[:, role != other]
    return csr_array((1 / (arity[relation[role]] - 1), (role, other)), (len(relation),) * 2)
