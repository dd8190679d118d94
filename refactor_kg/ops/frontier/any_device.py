"""`expand_frontier` in plain torch, for a whole batch at once, by the rules of `frontier_rules`.

A pair's key is `query · entities + entity`, and a copied fact's is `query · facts + fact`. The host
waits only to learn a tensor's size, and whether a budget is settled.
"""

import weakref
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import expand_ranges, offsets
from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.frontier import pruning as rules
from refactor_kg.ops.frontier.pruning import BUCKETS, START_MASS, Expansion, Limits

GROUPS_AT_ONCE = 2**21  # No budget limits the roles of an entity, so they are ranked in blocks.
_ROUNDS_PER_CHECK = 4


class _Graph(NamedTuple):
    """`Adjacency` on a device."""

    ptr: Tensor
    member: Tensor
    role: Tensor
    node_groups: Tensor
    group_ptr: Tensor
    entry_fact: Tensor
    connectedness: Tensor  # From NumPy, since torch's roots can differ in the last bit.


_copies: dict[tuple[int, torch.device], _Graph] = {}


def _on_device(graph: Adjacency, device: torch.device) -> _Graph:
    """Copied on first use, and freed with the original."""
    key = id(graph.entry_fact), device
    if key not in _copies:
        arrays = [getattr(graph, name) for name in _Graph._fields[:-1]]
        arrays.append(rules.connectedness(graph.degree))
        _copies[key] = _Graph(*(torch.from_numpy(array).to(device, copy=True) for array in arrays))
        weakref.finalize(graph.entry_fact, _copies.pop, key, None)
    return _copies[key]


def expand(
    graph: Adjacency, given: Tensor, condition: Tensor, limits: Limits, visible: Tensor | None
) -> Expansion:
    device = given.device
    search = _Search(graph, given.long(), None if visible is None else visible.to(device).bool())
    work = near = search.num_pairs * 0
    for hop, (pairs, facts) in enumerate(zip(*(row.tolist() for row in limits), strict=True)):
        work = work + search.hop((pairs + near - search.num_pairs).clamp(min=0), facts - work)
        if hop == 0:
            near, work = search.num_pairs, near
    return search.result(condition.to(device).long(), max(1, graph.num_roles))


class _Search:
    def __init__(self, graph: Adjacency, given: Tensor, visible: Tensor | None) -> None:
        self.graph, self.visible = _on_device(graph, given.device), visible
        self.entity_span, self.fact_span = max(1, graph.num_entities), max(1, graph.num_facts)
        query, position = (given >= 0).nonzero().unbind(1)
        keys = query * self.entity_span + given[query, position]
        self.pairs, pair = keys.unique(return_inverse=True)
        self.seeds = torch.full_like(given, -1).index_put_((query, position), pair)
        self.facts, self.mass = self.pairs[:0], torch.full_like(self.pairs, START_MASS)
        self.pairs_by_hop, self.facts_by_hop = [len(self.pairs)], [0]
        self.num_pairs = _sums(
            self.pairs // self.entity_span, torch.ones_like(self.pairs), len(given)
        )

    def hop(self, room: Tensor, budget: Tensor) -> Tensor:
        """Add up to `room` pairs from `budget` facts, and count the facts looked at, per query."""
        query, fact, share, work = self._best_entries(budget)
        start, arity = _runs(self.graph.ptr, fact)
        shown = arity if self.visible is None else arity * self.visible[fact]
        owner, slot = expand_ranges(start, shown)
        gain = torch.where(arity == 2, share, rules.member_share(share, arity))
        keys = query[owner] * self.entity_span + self.graph.member[slot]
        has_pair = self._add_pairs(keys, gain[owner], room)
        is_whole = _sums(owner, has_pair.long(), len(fact)) == arity
        self._add_facts(torch.where(is_whole, query * self.fact_span + fact, -1))
        return work

    def _best_entries(self, budget: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The query, fact and mass of each entry in the groups that fit; and each query's count."""
        sources = self.pairs[len(self.pairs) - len(self.mass) :]
        first, groups = _runs(self.graph.node_groups, sources % self.entity_span)
        bounds = offsets(groups)
        count = int(bounds[-1])

        @lru_cache(maxsize=1)
        def block(begin: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            item = torch.arange(begin, min(begin + GROUPS_AT_ONCE, count), device=budget.device)
            source = torch.searchsorted(bounds, item, right=True) - 1
            start, size = _runs(self.graph.group_ptr, item + (first - bounds[:-1])[source])
            share = 1 + (self.mass[source] / (groups[source].double() * size)).long()
            query = sources[source] // self.entity_span
            return _cell(query, share), size * (size <= budget[query]), start, share

        begins, cost = (
            range(0, max(1, count), GROUPS_AT_ONCE),
            budget.new_zeros(len(budget) * BUCKETS),
        )
        for begin in begins:
            cost.index_add_(0, *block(begin)[:2])
        cost, found = _admitted(cost, budget), []
        for cell, size, start, share in map(block, reversed(begins)):
            group, entry = expand_ranges(start, size * (cost[cell] > 0))
            found.append(
                (cell[group] // BUCKETS, self.graph.entry_fact[entry].long(), share[group])
            )
        query, fact, share = map(torch.cat, zip(*found, strict=True))
        return query, fact, share, cost.view(-1, BUCKETS).sum(1)

    def _add_pairs(self, keys: Tensor, gain: Tensor, room: Tensor) -> Tensor:
        """Keep the best of the new ones, and say which of the keys are pairs now."""
        keys, index, is_new = _merged(self.pairs, keys)
        mass, query = _sums(index, gain, len(keys)), keys // self.entity_span
        cell = _cell(query, mass.double() * self.graph.connectedness[keys % self.entity_span])
        cost = _admitted(_sums(cell, is_new.long(), len(room) * BUCKETS), room)
        is_kept = is_new & (cost[cell] > 0)
        kept = is_kept.nonzero()[:, 0]
        self.pairs, self.mass = torch.cat([self.pairs, keys[kept]]), mass[kept]
        self.num_pairs = self.num_pairs + cost.view(-1, BUCKETS).sum(1)
        self.pairs_by_hop.append(len(self.pairs))
        return (is_kept | ~is_new)[index]

    def _add_facts(self, keys: Tensor) -> None:
        keys, _, is_new = _merged(self.facts, keys)
        self.facts = torch.cat([self.facts, keys[is_new & (keys >= 0)]])
        self.facts_by_hop.append(len(self.facts))

    def result(self, condition: Tensor, num_roles: int) -> Expansion:
        fact = self.facts % self.fact_span
        start, arity = _runs(self.graph.ptr, fact)
        owner, slot = expand_ranges(start, arity)
        rules.check_size(len(slot))
        query, (keys, pair) = self.facts[owner] // self.fact_span, self.pairs.sort()
        member = pair[torch.searchsorted(keys, query * self.entity_span + self.graph.member[slot])]
        weights = condition[query] * num_roles + self.graph.role[slot]
        weights, weight_id = weights.unique(return_inverse=True)
        return Expansion(
            member,
            offsets(arity),
            weight_id,
            self.pairs // self.entity_span,
            self.pairs % self.entity_span,
            fact,
            self.seeds,
            weights // num_roles,
            weights % num_roles,
            self.pairs_by_hop,
            self.facts_by_hop,
        )


def _runs(ptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The starts and lengths of these runs."""
    start = ptr[index].long()
    return start, ptr[1:][index] - start


def _sums(index: Tensor, values: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).index_add_(0, index, values)


def _merged(known: Tensor, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct values of both, each key's index among them, and which of them are new."""
    distinct, index = torch.cat([known, keys]).unique(return_inverse=True)
    is_new = torch.ones_like(distinct, dtype=torch.bool).index_fill_(0, index[: len(known)], False)
    return distinct, index[len(known) :], is_new


def _cell(query: Tensor, score: Tensor) -> Tensor:
    """The place in a flat table `[queries, BUCKETS]`, where the best bucket comes first."""
    bucket = rules.bucket_of_bits(score.float().view(torch.int32)).clamp(0, BUCKETS - 1)
    return query * BUCKETS + (BUCKETS - 1 - bucket)


def _admitted(cost: Tensor, budget: Tensor) -> Tensor:
    """The table of costs, with 0 for each bucket that no longer fits when its turn comes.

    A round settles the buckets up to the first that overflows, and drops all that exceed the rest.
    """
    cost, budget = cost.view(-1, BUCKETS), budget[:, None]
    while True:
        for _ in range(_ROUNDS_PER_CHECK):
            fits = cost.cumsum(1) <= budget
            rest = budget - (cost * fits).sum(1, keepdim=True)
            cost = cost * (fits | (cost <= rest))
        if (cost.sum(1, keepdim=True) <= budget).all():
            return cost.flatten()
