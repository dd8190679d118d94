"""Choosing facts to withhold, so that those kept still mention every entity and relation."""

from __future__ import annotations

from numbers import Integral, Real

import torch
from torch import Tensor

from refactor_kg.data.fact_table import FactTable
from refactor_kg.data.names import quote
from refactor_kg.errors import InputError


def choose_withheld(table: FactTable, num_entities: int, fraction: float, seed: int) -> Tensor:
    """A mask over the facts, true for `fraction` of them.

    Where too few facts can be spared, the names give up their claim to a fact in turn: first the
    entities that are down to one (a star's leaves), then all entities, then the relations.
    """
    wanted = _count(len(table), fraction)
    generator = seeded_generator(seed)
    table = table.to("cpu")
    # A mention is a (fact, name) pair, where relations are numbered after the entities.
    fact = torch.cat([table.slot_facts()[0], torch.arange(len(table))])
    name = torch.cat([table.member, table.relation + num_entities])
    withheld = torch.zeros(len(table), dtype=torch.bool)
    is_relation = name >= num_entities

    def withhold_sparing(protected: Tensor) -> None:
        while (missing := wanted - int(withheld.sum())) > 0:
            live = protected & ~withheld[fact]
            spare = _spare_facts(fact[live], name[live], withheld, generator)
            if not len(spare):
                return
            withheld[spare[-missing:]] = True

    withhold_sparing(torch.ones_like(is_relation))
    if withheld.sum() < wanted:
        mentions = torch.bincount(name, weights=(~withheld[fact]).double())
        for protected in (is_relation | (mentions[name] > 1), is_relation, name < 0):
            withhold_sparing(protected)
    return withheld


def seeded_generator(seed: int) -> torch.Generator:
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {quote(seed)}.")
    return torch.Generator().manual_seed(int(seed) % 2**64)


def _count(num_facts: int, fraction: float) -> int:
    if not isinstance(fraction, Real) or not 0 <= fraction <= 1:
        raise InputError(f"fraction is the share withheld, from 0 to 1, not {quote(fraction)}.")
    count = round(float(fraction) * num_facts)
    return min(max(count, 1), max(num_facts - 1, 0)) if 0 < fraction < 1 else count


def _spare_facts(
    fact: Tensor, name: Tensor, withheld: Tensor, generator: torch.Generator
) -> Tensor:
    """Facts, in random order, that can all go without any name losing its last mention.

    Each name holds on to its first fact in that order. Facts that must stay anyway come before
    all others, so the result is empty only if no fact can be spared.
    """
    order = torch.randperm(len(withheld), generator=generator)
    rank = torch.empty_like(order).index_put_((order,), torch.arange(len(order)))[fact]
    first = _per_name(rank, name, "amin")
    must_stay = torch.zeros_like(withheld)
    must_stay[fact[first == _per_name(rank, name, "amax")]] = True
    rank = rank.where(~must_stay[fact], -1)
    is_taken = withheld.clone()
    is_taken[fact[rank == _per_name(rank, name, "amin")]] = True
    return order[~is_taken[order]]


def _per_name(value: Tensor, name: Tensor, reduce: str) -> Tensor:
    """For each mention, the reduction of `value` over all mentions of its name."""
    reduced = value.new_zeros(int(name.max()) + 1 if len(name) else 0)
    return reduced.scatter_reduce_(0, name, value, reduce, include_self=False)[name]
