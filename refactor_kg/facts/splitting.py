"""Choosing facts to withhold, so that those kept still mention every entity and relation."""

from numbers import Integral, Real

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.mirrors import Units
from refactor_kg.facts.names import quote

Mask = NDArray[np.bool_]


def choose_withheld(
    table: FactTable, num_entities: int, fraction: float, seed: int, among: Tensor | None = None
) -> Tensor:
    """A mask over the facts, true for `fraction` of them. A fact and its mirrors count as one.

    Where too few facts can be spared, the names give up their claim to a fact in turn: first the
    entities that are down to one (a star's leaves), then all entities, then the relations.

    With the mask `among`, it is a fraction of those facts. The others stay, but for their mirrors.
    """
    mentions = _Mentions(table.to("cpu"), num_entities)
    withheld = np.zeros(mentions.num_units, bool)
    stays = np.zeros_like(withheld)
    if among is not None:
        stays = np.bincount(mentions.unit[among.numpy()], minlength=len(stays)) == 0
    at_risk = mentions.count(stays) == 0 if stays.any() else True
    wanted, generator = _count(int((~stays).sum()), fraction), _generator(seed)

    def withhold_sparing(protected: Mask) -> None:
        while (missing := wanted - int(withheld.sum())) > 0:
            order = torch.randperm(len(withheld), generator=generator).numpy()
            spare = mentions.spare_facts(order, protected & at_risk, withheld | stays)
            if not len(spare):
                return
            withheld[spare[-missing:]] = True

    is_relation = np.arange(mentions.num_names) >= num_entities
    withhold_sparing(np.ones_like(is_relation))
    if withheld.sum() < wanted:
        has_several = mentions.count(~withheld) > 1
        for protected in (is_relation | has_several, is_relation, np.zeros_like(is_relation)):
            withhold_sparing(protected)
    return torch.from_numpy(withheld[mentions.unit])


class _Mentions:
    """The names in each fact, where relations are numbered after the entities.

    To the methods, a fact with its mirrors is one fact, which mentions each one's relation.
    """

    def __init__(self, table: FactTable, num_entities: int) -> None:
        leader = Units.of(table).leader
        leads = leader == torch.arange(len(table))
        self.unit, leaders = (leads.cumsum(0) - 1)[leader].numpy(), table[leads]
        self.arity, self.num_units = leaders.arity.numpy(), len(leaders)
        self.name = torch.cat([leaders.member, table.relation + num_entities]).numpy()
        self.num_names = int(self.name.max(initial=0)) + 1

    def count(self, facts: Mask) -> Ids:
        """How often these facts mention each name."""
        return np.bincount(self.name[self._per_mention(facts)], minlength=self.num_names)

    def spare_facts(self, order: Ids, protected: Mask, withheld: Mask) -> Ids:
        """Facts, in this order, that can all go without a protected name losing its last mention.

        Each name holds on to its first fact, unless one that must stay anyway mentions it. So the
        result is empty only if no fact can be spared.
        """
        order = order[~withheld[order]] if withheld.any() else order
        first, last = self._first_and_last(order)
        protected = protected & (last >= 0)
        must_stay = np.zeros_like(withheld)
        must_stay[order[first[protected & (first == last)]]] = True
        is_spare = ~must_stay[order]
        is_spare[first[protected & (self.count(must_stay) == 0)]] = False
        return order[is_spare]

    def _first_and_last(self, order: Ids) -> NDArray[np.int32]:
        """For each name, the places in `order` of its first and last fact; or -1 if it has none."""
        place = np.full(len(self.arity), -1, np.int32)
        place[order] = np.arange(len(order), dtype=np.int32)
        place, ends = self._per_mention(place), np.full((2, self.num_names), -1, np.int32)
        # Read as unsigned, -1 is the highest number, so it loses both times.
        np.minimum.at(ends[0].view(np.uint32), self.name, place.view(np.uint32))
        np.maximum.at(ends[1], self.name, place)
        return ends

    def _per_mention(self, per_fact: np.ndarray) -> np.ndarray:
        return np.concatenate([per_fact.repeat(self.arity), per_fact[self.unit]])


def _generator(seed: int) -> torch.Generator:
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {quote(seed)}.")
    return torch.Generator().manual_seed(int(seed) % 2**64)


def _count(num_facts: int, fraction: float) -> int:
    if not isinstance(fraction, Real) or not 0 <= fraction <= 1:
        raise InputError(f"fraction is the share withheld, from 0 to 1, not {quote(fraction)}.")
    count = round(float(fraction) * num_facts)
    return min(max(count, 1), max(num_facts - 1, 0)) if 0 < fraction < 1 else count
