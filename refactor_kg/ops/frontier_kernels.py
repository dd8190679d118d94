"""The loops of `expand_frontier`.

A random walk picks one of an entity's roles, then one fact in which it has that role, then another
member. Its probability, the *mass*, decides what a budget keeps. Mass is an integer, so that its
sums don't depend on the order of the facts.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.threads import compiled, threaded

Array = NDArray[Any]

PAIRS, FACTS, SLOTS = range(3)  # The last axis of `sizes` and `starts`.
_START_MASS = 2**52
_BUCKET_BITS = 4  # 16 buckets per doubling of the score.
_BUCKETS = 64 << _BUCKET_BITS
_UNSEEN, _CANDIDATE = 0, -1  # Otherwise `local` holds 1 + the pair's number within its query.


@compiled
def _bucket(score: float) -> Any:
    """The top bits of a float's logarithm, for a score from 1 to 2**64."""
    return (np.float32(score).view(np.int32) >> (23 - _BUCKET_BITS)) - (127 << _BUCKET_BITS)


@compiled
def _admit(cost: Array, budget: int) -> None:
    """Zero the buckets that don't fit, best first. Equal scores stay or go together, so ids never
    break a tie."""
    for bucket in range(_BUCKETS - 1, -1, -1):
        if cost[bucket] <= budget:
            budget -= cost[bucket]
        else:
            cost[bucket] = 0


@compiled
def _share(mass: int, groups: int, size: int) -> int:
    """The mass that goes down each fact of one of an entity's groups."""
    return 1 + int(mass / (np.float64(groups) * size))


@compiled
def _scan(
    graph: Adjacency,
    visible: Array,
    sources: Array,
    budget: int,
    local: Array,
    mass: Array,
    seen: Array,
    cost: Array,
    found: Array,
    candidates: Array,
) -> tuple[int, int, int]:
    """Follow the sources' best groups. Counts the new facts, their new members and the work."""
    cost[:] = 0
    for node in sources:
        first, end = graph.node_groups[node], graph.node_groups[node + 1]
        for group in range(first, end):
            size = graph.group_ptr[group + 1] - graph.group_ptr[group]
            if size <= budget:
                cost[_bucket(_share(mass[node], end - first, size))] += size
    _admit(cost, budget)
    num_found = num_candidates = work = 0
    for node in sources:
        first, end = graph.node_groups[node], graph.node_groups[node + 1]
        for group in range(first, end):
            size = graph.group_ptr[group + 1] - graph.group_ptr[group]
            share = _share(mass[node], end - first, size)
            if size > budget or not cost[_bucket(share)]:
                continue
            work += size
            for entry in range(graph.group_ptr[group], graph.group_ptr[group + 1]):
                fact = graph.entry_fact[entry]
                if len(visible) and not visible[fact]:
                    continue
                if not seen[fact]:
                    seen[fact], found[num_found] = True, fact
                    num_found += 1
                start, stop = graph.ptr[fact], graph.ptr[fact + 1]
                for slot in range(start, stop):
                    other = graph.member[slot]
                    if local[other] == _UNSEEN:
                        local[other], mass[other], candidates[num_candidates] = _CANDIDATE, 0, other
                        num_candidates += 1
                    if local[other] == _CANDIDATE:
                        mass[other] += share if stop - start == 2 else 1 + share // (stop - start)
    return num_found, num_candidates, work


@compiled
def _node_bucket(mass: int, degree: int) -> int:
    """Between equally likely entities, the better connected."""
    return _bucket(mass * np.sqrt(np.sqrt(np.float32(degree))))


@compiled
def _keep_best(
    graph: Adjacency, candidates: Array, budget: int, local: Array, mass: Array, cost: Array
) -> int:
    """Move the candidates that fit to the front, forget the others, and count the former."""
    if len(candidates) <= budget:
        return len(candidates)
    cost[:] = 0
    for node in candidates:
        cost[_node_bucket(mass[node], graph.degree[node])] += 1
    _admit(cost, budget)
    kept = 0
    for node in candidates:
        if cost[_node_bucket(mass[node], graph.degree[node])]:
            candidates[kept] = node
            kept += 1
        else:
            local[node] = _UNSEEN
    return kept


@threaded
def explore(
    graph: Adjacency,
    visible: Array,
    given: Array,
    condition: Array,
    pair_limits: Array,  # [hops + 1]: how many a query may have, not counting hop 1 after it
    fact_limits: Array,
    entities: Array,  # The rest is output. [parts, room]: each query's entities, in turn
    facts: Array,  # [parts, room]
    members: Array,  # [parts, room]: each slot's pair, numbered within its query
    sizes: Array,  # [queries, hops + 1, 3]: how many pairs, facts and slots each hop adds
    seeds: Array,  # like `given`: each given entity's pair, numbered within its query
    used: Array,  # [conditions, roles]
) -> None:
    for part in prange(len(entities)):
        _explore_part(
            graph, visible, given, condition, pair_limits, fact_limits,
            entities[part], facts[part], members[part], sizes, seeds, used, part, len(entities),
        )  # fmt: skip


@compiled
def _explore_part(
    graph: Adjacency,
    visible: Array,
    given: Array,
    condition: Array,
    pair_limits: Array,
    fact_limits: Array,
    entities: Array,
    facts: Array,
    members: Array,
    sizes: Array,
    seeds: Array,
    used: Array,
    first_query: int,
    stride: int,
) -> None:
    num_entities = len(graph.node_groups) - 1
    local, mass = np.zeros(num_entities, np.int32), np.empty(num_entities, np.int64)
    seen, cost = np.zeros(len(graph.ptr), np.bool_), np.zeros(_BUCKETS, np.int64)
    for query in range(first_query, len(given), stride):
        num_pairs = num_facts = num_slots = work = near = 0
        for position, node in enumerate(given[query]):
            if node >= 0 and local[node] == _UNSEEN:
                entities[num_pairs], local[node], mass[node] = node, num_pairs + 1, _START_MASS
                num_pairs += 1
            seeds[query, position] = local[node] - 1 if node >= 0 else -1
        sizes[query, 0, PAIRS] = num_pairs
        for hop in range(1, len(pair_limits)):
            sources = entities[num_pairs - sizes[query, hop - 1, PAIRS] : num_pairs]
            found, candidates = facts[num_facts:], entities[num_pairs:]
            num_found, num_candidates, spent = _scan(
                graph, visible, sources, fact_limits[hop] - work,
                local, mass, seen, cost, found, candidates,
            )  # fmt: skip
            work += spent
            room = max(0, pair_limits[hop] + near - num_pairs)
            kept = _keep_best(graph, candidates[:num_candidates], room, local, mass, cost)
            for node in candidates[:kept]:
                num_pairs += 1
                local[node] = num_pairs
            sizes[query, hop, PAIRS] = kept
            if hop == 1:
                near, work = num_pairs, 0
            for fact in found[:num_found]:
                start, arity = graph.ptr[fact], graph.ptr[fact + 1] - graph.ptr[fact]
                for position in range(arity):
                    members[num_slots + position] = local[graph.member[start + position]] - 1
                    if members[num_slots + position] < 0:
                        seen[fact] = False
                if seen[fact]:
                    for slot in range(start, start + arity):
                        used[condition[query], graph.role[slot]] = True
                    facts[num_facts] = fact
                    num_facts, num_slots = num_facts + 1, num_slots + arity
                    sizes[query, hop, FACTS] += 1
                    sizes[query, hop, SLOTS] += arity
        for node in entities[:num_pairs]:
            local[node] = _UNSEEN
        for fact in facts[:num_facts]:
            seen[fact] = False
        entities, facts, members = entities[num_pairs:], facts[num_facts:], members[num_slots:]


@threaded
def interleave(
    graph: Adjacency,
    condition: Array,
    weight_ids: Array,  # [conditions, roles]
    entities: Array,
    facts: Array,
    members: Array,
    sizes: Array,
    starts: Array,  # Like `sizes`: where each goes when the batch is ordered by hop, then query.
    pair_entity: Array,  # The rest is output.
    pair_query: Array,
    fact_id: Array,
    ptr: Array,
    member: Array,
    weight_id: Array,
) -> None:
    for part in prange(len(entities)):
        number = np.empty(sizes[:, :, PAIRS].sum(), np.int32)
        pairs_read = facts_read = slots_read = 0
        for query in range(np.int64(part), len(sizes), len(entities)):
            first_pair = pairs_read
            for hop in range(sizes.shape[1]):
                pair, slot = starts[query, hop, PAIRS], starts[query, hop, SLOTS]
                for step in range(sizes[query, hop, PAIRS]):
                    number[pairs_read - first_pair] = pair + step
                    pair_entity[pair + step] = entities[part, pairs_read]
                    pair_query[pair + step] = query
                    pairs_read += 1
                for step in range(sizes[query, hop, FACTS]):
                    fact, place = facts[part, facts_read], starts[query, hop, FACTS] + step
                    fact_id[place], ptr[place] = fact, slot
                    facts_read += 1
                    for source in range(graph.ptr[fact], graph.ptr[fact + 1]):
                        member[slot] = number[members[part, slots_read]]
                        weight_id[slot] = weight_ids[condition[query], graph.role[source]]
                        slot, slots_read = slot + 1, slots_read + 1
