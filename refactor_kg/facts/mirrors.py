"""Facts that a graph stores both ways, as `has(a, b)` and `of(b, a)`, or in a symmetric relation.

Such a fact and its mirror say the same thing, so either gives the other away. A *step* is a
relation read from head to tail, as `2r`, or from tail to head, as `2r + 1`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable, expand_ranges

# WN18RR's symmetric relations are 93% mirrored in its training graph, and up to 97% with `valid`.
_LEAST_SHARE = 0.98
_STRAYS = 1  # Exceptions that are allowed besides, so that a small relation can have one too.
_LEAST_FACTS = 20  # Of a relation, with a mirror. Fewer may be a coincidence.
_RELATIONS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Units:
    """A table's facts in groups: each with its mirrors, or else alone."""

    leader: Tensor  # [facts]: the first fact of each one's unit

    @classmethod
    def of(cls, facts: FactTable) -> Units:
        """Two relations, or one and itself, are mirrored if the reverse of practically every
        triple of either is in the other. Loops don't count."""
        triples, leader = _Triples(facts.to("cpu")), np.arange(len(facts))
        if len(mirrored := triples.mirrored_relations()):
            fact, key = triples.unit_keys(mirrored)
            _, first, unit = np.unique(key, return_index=True, return_inverse=True)
            leader[fact] = fact[first][unit]
        return cls(torch.from_numpy(leader))

    @classmethod
    def singles(cls, num_facts: int) -> Units:
        return cls(torch.arange(num_facts))

    @property
    def has_mirrors(self) -> bool:
        return len(self._followers[0]) > 0

    def parted(self, every: int, relation: Tensor) -> Units:
        """With one in this many of the units that have mirrors broken up into single facts.

        They are taken by `relation`, which has each fact's, so that no relation is passed over.
        """
        leaders = self._followers[0].unique()
        leaders = leaders[relation[leaders].argsort(stable=True)]
        is_parted = torch.isin(self.leader, leaders[::every])
        return Units(torch.arange(len(self.leader)).where(is_parted, self.leader))

    def leaders(self, facts: Tensor) -> Tensor:
        """A negative number stands for no fact, and stays."""
        if not self.has_mirrors:
            return facts
        return self.leader[facts.clamp(min=0)].to(facts).where(facts >= 0, facts)

    def members(self, facts: Tensor) -> tuple[Tensor, Tensor]:
        """Every fact of these facts' units, as (index into `facts`, fact)."""
        leader, (led_by, follower) = self.leaders(facts), self._followers
        start, stop = torch.searchsorted(led_by, torch.stack([leader, leader + 1]))
        index, place = expand_ranges(start, stop - start)
        return torch.cat([torch.arange(len(facts)), index]), torch.cat([leader, follower[place]])

    def mask(self, facts: Tensor) -> Tensor:
        """Over all facts: whether each is in the unit of one of these."""
        return self.members(facts)[1].bincount(minlength=len(self.leader)) > 0

    @cached_property
    def _followers(self) -> tuple[Tensor, Tensor]:
        """The facts that don't lead their unit, as (leader, fact), sorted."""
        follower = (self.leader != torch.arange(len(self.leader))).nonzero().flatten()
        led_by, order = self.leader[follower].sort(stable=True)
        return led_by, follower[order]


def has_mirror_in(graph: FactTable, new: FactTable, true: FactTable) -> Tensor:
    """Whether `graph` has a mirror of each `new` fact.

    A random split parts many facts from their mirrors. So a relation counts if it is mirrored in
    the graph alone, or among all `true` facts, which include the graph's and the new.
    """
    mirrored = np.concatenate([_Triples(facts).mirrored_relations() for facts in (graph, true)])
    found = np.zeros(len(graph) + len(new), bool)
    if len(mirrored):
        fact, key = _Triples(FactTable.cat([graph, new])).unit_keys(mirrored)
        found[fact] = np.isin(key, key[fact < len(graph)])
    return torch.from_numpy(found[len(graph) :])


def mirror_shares(facts: FactTable, least_share: float, least_facts: int) -> tuple[Ids, np.ndarray]:
    """`[found, 2]` relations that are mirrored by this looser measure, and for each pair the share
    of the first's triples whose reverse is in the second, by the rule of succession."""
    found, count, size = _Triples(facts).overlapping(least_share, least_facts)
    return found, (count + 1) / (size[found[:, 0]] + 2)


class _Triples:
    """The triples that aren't loops, each as a pair of entities and its step from the lower."""

    def __init__(self, facts: FactTable) -> None:
        fact, member = np.flatnonzero(facts.arity.numpy() == 2), facts.member.numpy()
        start = facts.ptr.numpy()[fact]
        head, tail = member[start], member[start + 1]
        self.fact, head, tail = (ids[head != tail] for ids in (fact, head, tail))
        self.step = 2 * facts.relation.numpy()[self.fact] + (head > tail)
        self.num_steps = 2 * (int(self.step.max(initial=0)) // 2 + 1)
        ends = np.minimum(head, tail) * (member.max(initial=0) + 1) + np.maximum(head, tail)
        pairs, self.pair = np.unique(ends, return_inverse=True)
        self.num_pairs = len(pairs)

    def mirrored_relations(self) -> Ids:
        """`[found, 2]`."""
        return self.overlapping(_LEAST_SHARE, _LEAST_FACTS)[0]

    def overlapping(self, least_share: float, least_facts: int) -> tuple[Ids, Ids, Ids]:
        """Pairs of relations, how many triples of each pair are mirrored, and all their sizes."""
        arc = 2 * self.pair + self.step % 2  # A pair with a direction; `arc ^ 1` is its reverse.
        forwards, backwards = self._incidence(arc), self._incidence(arc ^ 1)
        size = np.diff(forwards.indptr)
        needed = np.maximum(least_facts, least_share * size - _STRAYS)
        has_reverse = np.bincount(arc ^ 1, minlength=2 * self.num_pairs) > 0
        able = np.flatnonzero(forwards @ has_reverse >= needed)
        found = [np.zeros((0, 3), np.int64)]
        for first, second, count in _overlaps(forwards, backwards, able):
            is_enough = count >= np.maximum(needed[first], needed[second])
            found.append(np.stack([first, second, count], 1)[is_enough])
        rows = np.concatenate(found)
        return rows[:, :2], rows[:, 2], size

    def unit_keys(self, mirrored: Ids) -> tuple[Ids, Ids]:
        """The facts of these relations, each with a number that only its mirrors share."""
        steps = np.concatenate([2 * mirrored + [0, 1], 2 * mirrored + [1, 0]])
        size = max(self.num_steps, int(steps.max()) + 1)
        links = coo_array((np.ones(len(steps)), tuple(steps.T)), (size, size))
        _, meaning = connected_components(links, directed=False)
        kept = np.isin(self.step // 2, mirrored)
        return self.fact[kept], self.pair[kept] * size + meaning[self.step[kept]]

    def _incidence(self, arc: Ids) -> csr_array:
        """`[relations, arcs]`: 1 where there is a triple, however often it is repeated."""
        shape = self.num_steps // 2, 2 * self.num_pairs
        return csr_array((np.ones(len(arc), bool), (self.step // 2, arc)), shape).astype(np.int32)


def _overlaps(rows: csr_array, others: csr_array, chosen: Ids) -> Iterator[tuple[Ids, Ids, Ids]]:
    """(row, other row, how many columns they share) among the chosen rows, a block at a time."""
    columns = others[chosen].T.tocsr()
    for start in range(0, len(chosen), _RELATIONS_AT_ONCE):
        block = chosen[start : start + _RELATIONS_AT_ONCE]
        shared = (rows[block] @ columns).tocoo()
        yield block[shared.row], chosen[shared.col], shared.data
