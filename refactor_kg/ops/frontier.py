"""The part of a graph that a batch of queries reaches, as a graph of (query, entity) pairs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.ops import frontier_kernels
from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.frontier_kernels import FACTS, PAIRS, SLOTS
from refactor_kg.ops.hypergraph import MAX_INDEX, Hypergraph
from refactor_kg.ops.threads import available_threads


class Frontier(NamedTuple):
    """Pairs and facts are numbered by the hop that reached them, so each hop's are a prefix."""

    graph: Hypergraph
    query: Tensor  # [pairs]
    entity: Tensor  # [pairs]
    fact: Tensor  # [facts of `graph`]: the fact that each is a copy of
    seeds: Tensor  # like `given`: the pair of each given entity, else -1
    weight_condition: Tensor  # [weights]: each weight id stands for a condition and a role,
    weight_role: Tensor  # and only combinations that occur have one
    num_pairs: list[int]  # [hops + 1]: how many are reached by each hop
    num_facts: list[int]

    def within(self, hops: int) -> Hypergraph:
        return self.graph.prefix(self.num_pairs[hops], self.num_facts[hops])


def expand_frontier(
    graph: Adjacency,
    given: Tensor,
    condition: Tensor,
    hops: int,
    max_pairs: int | None = None,
    max_facts: int | None = None,
    visible: Tensor | None = None,
) -> Frontier:
    """Each hop adds the facts of the entities that the last one reached, with their members.

    Over budget, a query keeps what a random walk from its entities most likely reaches. The result
    depends on neither the ids nor the rest of the batch.

    Args:
        given: `[queries, width]`: the entities that each query starts from, or -1.
        condition: `[queries]`: small ids. Queries with the same one share weight ids.
        max_pairs: The most entities per query, which never cuts the given ones.
        max_facts: The most facts that a query looks at. The first hop has half of each budget to
            itself, since direct neighbours matter most. The other half is released hop by hop.
        visible: `[facts]`: which facts exist; all by default.
    """
    device = given.device
    sources, conditions = (np.ascontiguousarray(t.cpu(), np.int64) for t in (given, condition))
    mask = np.ascontiguousarray([] if visible is None else visible.cpu(), bool)
    _check(graph, sources, conditions, None if visible is None else mask)
    unlimited = 2 * MAX_INDEX * max(1, hops)
    max_pairs, max_facts = (unlimited if n is None else n for n in (max_pairs, max_facts))
    if hops < 0 or min(max_pairs, max_facts) < 1:
        raise ValueError("hops can't be negative, and budgets must be positive")
    pair_limits, fact_limits = _limits(max_pairs, hops), _limits(max_facts, hops)
    buffers = _buffers(graph, sources, max_pairs, max_facts)
    sizes, seeds = np.zeros((len(sources), hops + 1, 3), np.int64), np.empty_like(sources)
    used = np.zeros((conditions.max(initial=-1) + 1, graph.num_roles), bool)
    frontier_kernels.explore(
        graph, mask, sources, conditions, pair_limits, fact_limits, *buffers, sizes, seeds, used
    )

    by_hop = sizes.transpose(1, 0, 2)
    ends = by_hop.reshape(-1, 3).cumsum(0).reshape(by_hop.shape)
    starts, totals = (ends - by_hop).transpose(1, 0, 2).copy(), by_hop.sum(1).cumsum(0)
    pairs, facts, slots = totals[-1, [PAIRS, FACTS, SLOTS]].tolist()
    if slots > MAX_INDEX:
        raise ValueError("the frontier is too large: set a budget, or expand fewer queries at once")
    weight_ids = used.cumsum(dtype=np.int32).reshape(used.shape) - 1
    entity, query, fact = (np.empty(size, np.int64) for size in (pairs, pairs, facts))
    ptr, member, weight_id = (np.empty(size, np.int32) for size in (facts + 1, slots, slots))
    ptr[-1] = slots
    outputs = entity, query, fact, ptr, member, weight_id
    frontier_kernels.interleave(graph, conditions, weight_ids, *buffers, sizes, starts, *outputs)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    weight_condition, weight_role = np.divmod(np.flatnonzero(used), max(1, graph.num_roles))
    return Frontier(
        Hypergraph.from_slots(
            tensor(member), tensor(ptr), tensor(weight_id), pairs, len(weight_role)
        ),
        tensor(query),
        tensor(entity),
        tensor(fact),
        tensor(np.where(seeds < 0, -1, seeds + starts[:, :1, PAIRS])),
        tensor(weight_condition),
        tensor(weight_role),
        totals[:, PAIRS].tolist(),
        totals[:, FACTS].tolist(),
    )


def _limits(budget: int, hops: int) -> np.ndarray:
    """How much may be used in the first hop; and for each later one, from the second up to it."""
    first = budget if hops == 1 else budget - budget // 2
    return np.array(
        [0, first, *((budget - first) * hop // hops for hop in range(2, hops + 1))][: hops + 1]
    )


def _buffers(
    graph: Adjacency, given: np.ndarray, max_pairs: int, max_facts: int
) -> list[np.ndarray]:
    """Room for each thread's entities, facts and slots. Pages that stay unused cost nothing."""
    parts = max(1, min(available_threads(), len(given)))
    queries = -(-len(given) // parts)
    facts = min(max_facts, graph.num_facts)
    slots = min(facts * graph.max_arity, len(graph.member))
    pairs = min(max_pairs + given.shape[1], graph.num_entities)
    # Candidates wait behind the kept entities, and there is at most one per slot.
    return [
        np.empty((parts, room), np.int32)
        for room in (queries * pairs + slots, queries * facts, queries * slots)
    ]


def _check(
    graph: Adjacency, given: np.ndarray, condition: np.ndarray, visible: np.ndarray | None
) -> None:
    if given.ndim != 2 or condition.shape != given.shape[:1]:
        raise ValueError("expected given [queries, width] and condition [queries]")
    if visible is not None and visible.shape != (graph.num_facts,):
        raise ValueError(f"visible must be [{graph.num_facts}], got {list(visible.shape)}")
    if given.max(initial=-1) >= graph.num_entities or condition.min(initial=0) < 0:
        raise IndexError("a given entity or a condition is out of range")
