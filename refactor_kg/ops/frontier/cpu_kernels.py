"""The loops of `expand_frontier` on the CPU, by the rules of `pruning`.

Nothing here has the size of the graph. Each look-up in the graph has a short loop to itself, with
no branch to mispredict, so that on a large graph its cache misses overlap.
"""

from functools import partial

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.frontier.pruning import (
    BUCKETS,
    START_MASS,
    Limits,
    bucket_of,
    connectedness,
    member_share,
)

PAIRS, FACTS, SLOTS = range(3)  # The last axis of `sizes` and `starts`.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing.


@compiled
def _fitting(bucket: Array, cost: Array, budget: int) -> Array:
    """The items whose buckets fit in the budget. One of no cost is left out."""
    if cost.sum() <= budget:
        return _true_places(cost > 0)
    total, lowest, highest = np.zeros(BUCKETS, np.int64), bucket[0], bucket[0]
    for item in range(len(bucket)):
        lowest, highest = min(lowest, bucket[item]), max(highest, bucket[item])
    for item in range(len(bucket)):
        total[bucket[item]] += cost[item]
    for rank in range(highest, lowest - 1, -1):
        total[rank] *= total[rank] <= budget
        budget -= total[rank]
    chosen, count = np.empty(len(bucket), np.uint32), 0
    for item in range(len(bucket)):
        chosen[np.uint64(count)] = item
        count += min(total[bucket[item]], cost[item]) > 0
    return chosen[:count]


@compiled
def _number(known: Array, keys: Array) -> tuple[Array, Array]:
    """Each key's index in `known` followed by the new keys as they come; and those new keys."""
    bits = 4
    while 1 << bits < 4 * (len(known) + len(keys)):
        bits += 1
    table, shift, last = np.zeros(1 << bits, np.uint32), np.uint64(64 - bits), (1 << bits) - 1
    index, count = np.empty(len(known) + len(keys), np.uint32), 0
    distinct = np.zeros(1 + len(index), np.int32)  # From 1, since 0 marks an empty place.
    for item in range(len(index)):
        key = known[item] if item < len(known) else keys[item - len(known)]
        place = np.int64(np.uint64(key) * _GOLDEN >> shift) & last
        while min(table[place], np.uint32(distinct[table[place]] ^ key)):  # Taken by another key.
            place = (place + 1) & last
        is_new, distinct[np.uint64(count + 1)] = table[place] == 0, key
        count += is_new
        index[item] = table[place] + is_new * count - 1
        table[place] = index[item] + 1
    return index[len(known) :], distinct[1 + len(known) : 1 + count]


@compiled
def _best_entries(graph: Adjacency, sources: Array, mass: Array, budget: int) -> tuple[Array, ...]:
    """The facts in those of the sources' groups that fit, and the mass that goes down each."""
    first, end = graph.node_groups[sources], graph.node_groups[1:][sources]
    begin, count, item = graph.group_ptr[first], end.sum() - first.sum(), np.uint64(0)
    start, size = np.empty(count, np.int32), np.empty(count, np.int32)
    share, fan, bucket = np.empty(count, np.int64), np.empty(count), np.empty(count, np.uint16)
    for source in range(len(sources)):
        entry, own_mass, groups = begin[source], mass[source], end[source] - first[source]
        for stop in graph.group_ptr[first[source] + 1 : end[source] + 1]:
            start[item], size[item], share[item], fan[item] = entry, stop - entry, own_mass, groups
            entry, item = stop, item + np.uint64(1)
    for group in range(count):  # Apart, so that it runs on SIMD lanes.
        share[group] = 1 + int(share[group] / (fan[group] * size[group]))
        bucket[group] = bucket_of(share[group])
        size[group] *= size[group] <= budget
    chosen = _fitting(bucket, size, budget)
    owner, entries = _ranges(start[chosen], size[chosen])
    return graph.entry_fact[entries], share[chosen[owner]]


@compiled
def _ranges(start: Array, size: Array) -> tuple[Array, Array]:
    """As `expand_ranges`, where no range is empty."""
    owner, shift, count = np.zeros(size.sum() + 1, np.uint32), np.empty(len(size), np.int64), 0
    for item in range(len(size)):
        shift[item] = start[item] - count
        count += size[item]
        owner[np.uint64(count)] = 1
    values, current = np.empty(count, np.uint32), 0
    for place in range(count):
        current += owner[place]
        owner[place], values[place] = current, place + shift[np.uint64(current)]
    return owner[:count], values


@compiled
def _true_places(mask: Array) -> Array:
    places, count = np.empty(len(mask), np.uint32), 0
    for place in range(len(mask)):
        places[np.uint64(count)] = place
        count += mask[place]
    return places[:count]


@compiled
def _best_entities(graph: Adjacency, candidates: Array, mass: Array, room: int) -> Array:
    degree, bucket = graph.degree[candidates], np.empty(len(candidates), np.uint16)
    for item in range(len(bucket)):
        bucket[item] = bucket_of(mass[item] * connectedness(degree[item]))
    return _fitting(bucket, np.ones(len(bucket), np.int32), room)


@compiled
def _reach(
    graph: Adjacency, known: Array, slots: Array, owner: Array, gain: Array, room: int
) -> tuple[Array, Array, Array]:
    """The best new entities in these slots, their mass, and each slot's pair, or -1."""
    index, candidates = _number(known, graph.member[slots])
    mass = np.zeros(len(known) + len(candidates), np.int64)
    for slot in range(len(index)):
        mass[index[slot]] += gain[owner[slot]]
    kept = _best_entities(graph, candidates, mass[len(known) :], room)
    pair = np.full(len(mass), -1, np.int32)
    for number in range(len(known)):
        pair[number] = number
    for number, item in enumerate(kept):
        pair[len(known) + item] = len(known) + number
    return candidates[kept], mass[len(known) :][kept], pair[index]


@compiled
def _new_facts(known: Array, found: Array, owner: Array, pair: Array) -> Array:
    """The first places in `found` of the new facts whose members all have a pair."""
    is_whole = np.ones(len(found), np.bool_)
    for slot in range(len(pair)):
        is_whole[owner[slot]] &= pair[slot] >= 0
    whole, count = _true_places(is_whole), 0
    for item, index in enumerate(_number(known, found[whole])[0]):
        whole[count] = whole[item]
        count += index == len(known) + count
    return whole[:count]


@partial(compiled, inline="always")  # Or else all that it calls is optimised once more.
def _explore_query(
    graph: Adjacency,
    visible: Array,
    given: Array,
    limits: Limits,
    buffers: tuple[Array, ...],
    sizes: Array,
    seeds: Array,
) -> None:
    entities, facts, arities, members, roles = buffers
    present = _true_places(given >= 0)
    index, sources = _number(entities[:0], given[present].astype(np.int32))
    for item, position in enumerate(present):
        seeds[position] = index[item]
    num_pairs = sizes[0, PAIRS] = _write(entities, 0, sources)
    mass = np.full(num_pairs, START_MASS)
    num_facts = num_slots = work = near = 0
    for hop in range(len(limits.pairs)):
        found, gain = _best_entries(graph, sources, mass, limits.facts[hop] - work)
        work += len(found)
        if len(visible):
            shown = _true_places(visible[found])
            found, gain = found[shown], gain[shown]
        start, arity = graph.ptr[found], graph.ptr[1:][found]
        for item in range(len(found)):
            arity[item] -= start[item]
            if arity[item] != 2:
                gain[item] = member_share(gain[item], arity[item])
        owner, slots = _ranges(start, arity)
        room = max(0, limits.pairs[hop] + near - num_pairs)
        sources, mass, pair = _reach(graph, entities[:num_pairs], slots, owner, gain, room)
        new = _new_facts(facts[:num_facts], found, owner, pair)
        kept = _ranges((arity.cumsum() - arity)[new].astype(np.int32), arity[new])[1]
        added = sizes[hop + 1]
        added[PAIRS], added[FACTS], added[SLOTS] = len(sources), len(new), len(kept)
        _write(arities, num_facts, arity[new])
        _write(roles, num_slots, graph.role[slots[kept]])
        num_pairs = _write(entities, num_pairs, sources)
        num_facts = _write(facts, num_facts, found[new])
        num_slots = _write(members, num_slots, pair[kept])
        if hop == 0:
            near, work = num_pairs, 0


@compiled
def _write(buffer: Array, start: int, values: Array) -> int:
    free = buffer[start:]
    for item in range(len(values)):
        free[item] = values[item]
    return start + len(values)


@compiled
def explore(
    graph: Adjacency,
    visible: Array,
    given: Array,
    condition: Array,
    limits: Limits,
    buffers: tuple[Array, ...],  # The rest is output. Each of these is [parts, room].
    sizes: Array,  # [queries, hops + 1, 3]: how many pairs, facts and slots each hop adds
    seeds: Array,  # like `given`: each given entity's pair, numbered within its query
    used: Array,  # [conditions, roles]
    part: int,
    parts: int,
) -> None:
    """Write each query's entities, facts, facts' arities, and slots' pairs and roles, in turn."""
    entities, facts, arities, members, roles = buffers
    pair = fact = slot = 0
    for query in range(part, len(given), parts):
        free = (
            entities[part, pair:], facts[part, fact:], arities[part, fact:],
            members[part, slot:], roles[part, slot:],
        )  # fmt: skip
        _explore_query(graph, visible, given[query], limits, free, sizes[query], seeds[query])
        is_used, first_slot = used[condition[query]], slot
        for added in sizes[query]:
            pair, fact, slot = pair + added[PAIRS], fact + added[FACTS], slot + added[SLOTS]
        for role in roles[part, first_slot:slot]:
            is_used[role] = True


@compiled
def interleave(
    condition: Array,
    weight_ids: Array,  # [conditions, roles]
    buffers: tuple[Array, ...],
    sizes: Array,
    starts: Array,  # Like `sizes`: where each goes when the batch is ordered by hop, then query.
    pair_entity: Array,  # The rest is output.
    pair_query: Array,
    fact_id: Array,
    ptr: Array,
    member: Array,
    weight_id: Array,
    part: int,
    parts: int,
) -> None:
    entities, facts, arities, members, roles = buffers
    number = np.empty(sizes[:, :, PAIRS].sum(), np.int32)
    pairs_read = facts_read = slots_read = 0
    for query in range(part, len(sizes), parts):
        first_pair, own_weight_ids = pairs_read, weight_ids[condition[query]]
        for hop in range(sizes.shape[1]):
            pair, slot = starts[query, hop, PAIRS], starts[query, hop, SLOTS]
            for step in range(sizes[query, hop, PAIRS]):
                number[pairs_read - first_pair] = pair + step
                pair_entity[pair + step] = entities[part, pairs_read]
                pair_query[pair + step] = query
                pairs_read += 1
            for step in range(sizes[query, hop, SLOTS]):
                member[slot + step] = number[members[part, slots_read]]
                weight_id[slot + step] = own_weight_ids[roles[part, slots_read]]
                slots_read += 1
            for step in range(sizes[query, hop, FACTS]):
                place = starts[query, hop, FACTS] + step
                fact_id[place], ptr[place] = facts[part, facts_read], slot
                slot += arities[part, facts_read]
                facts_read += 1
