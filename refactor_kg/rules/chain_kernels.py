"""The loops that find chains of links, and count their groundings without storing them.

A chain's key has a digit per step, in base `num_steps + 1`, after the digit of the rule's head.
A walk never uses the hidden fact and visits no entity twice.

An entity divides its budget equally among its steps, and a step its share among its links. A step
whose links outnumber its share is left out whole. So a hop has no more walks than the budget of
the head's step, and which ones doesn't depend on ids.
"""

from typing import Any, NamedTuple

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import Links, Starts

EMPTY = 0  # No key is 0, since no digit is.


class Trie(NamedTuple):
    """The rules' keys and their prefixes, in ascending order. Node `s` is the head's step `s`."""

    children: Array  # [nodes + 1]: each node's children are a range of nodes
    step: Array  # [nodes]: the last one
    use: Array  # [nodes]: of the rule that ends here, as in `Firings`, or negative


@compiled
def _hash(key: int, size: int) -> Any:
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(36)) & (size - 1)


@compiled
def _probe(table: Array, key: int) -> int:
    """The row with this key in column 0, or else the empty row where it belongs."""
    row = _hash(key, len(table))
    while table[row, 0] != key and table[row, 0] != EMPTY:
        row = (row + 1) & (len(table) - 1)
    return row


@compiled
def _shares(links: Links, node: int, budget: float) -> tuple[int, int, float]:
    first, end = links.node_groups[node], links.node_groups[node + 1]
    return first, end, budget / max(1, end - first)


@compiled
def _note(table: Array, key: int, example: int, room: int) -> int:
    """Count the key once per example. Returns the room that remains for new keys."""
    row = _probe(table, key)
    if table[row, 0] == EMPTY:
        if not room:
            return 0
        table[row, 0], room = key, room - 1
    if table[row, 2] != example + 1:
        table[row, 1] += 1
        table[row, 2] = example + 1
    return room


@compiled
def find_chains(
    links: Links,
    starts: Starts,
    targets: Array,
    length: int,
    budgets: Array,
    tables: Array,
    part: int,
    parts: int,
) -> None:
    """Fill this part's table with (key, examples, last example) of the chains to the targets."""
    table = tables[part]
    # The search meets in the middle: `last[entity]` heads a list of its steps to the target.
    last = np.zeros(len(links.node_groups) - 1, np.int32)
    most_ends = min(int(budgets.max()), len(links.other))
    ends = np.empty((most_ends + 1, 3), np.int64)  # entity, digit, next
    base, room, ptr = links.num_steps + 1, len(table) // 2, links.group_ptr
    for example in range(part, len(targets), parts):
        source, target, hidden = starts.entity[example], targets[example], starts.hidden[example]
        if source == target:
            continue
        num_ends, budget = 0, budgets[starts.step[example]]
        first, end, share = _shares(links, target, budget)
        for group in range(first, end):
            for link in range(
                ptr[group], ptr[group + 1] if ptr[group + 1] - ptr[group] <= share else 0
            ):
                node = links.other[link]
                if links.fact[link] != hidden and node != target:
                    num_ends += 1
                    ends[num_ends, 0], ends[num_ends, 2] = node, last[node]
                    ends[num_ends, 1], last[node] = (links.group_step[group] ^ 1) + 1, num_ends
        head = starts.step[example] + 1
        room = _close(table, head * base, last[source], ends, example, room)
        first, end, share = _shares(links, source, budget)
        for group in range(first, end if length > 1 else 0):
            size, key = ptr[group + 1] - ptr[group], head * base + links.group_step[group] + 1
            for link in range(ptr[group], ptr[group + 1] if size <= share else 0):
                middle = links.other[link]
                if links.fact[link] == hidden or middle == source or middle == target:
                    continue
                room = _close(table, key * base, last[middle], ends, example, room)
                first2, end2, share2 = _shares(links, middle, share / size)
                for group2 in range(first2, end2 if length > 2 else 0):
                    size2, key2 = (
                        ptr[group2 + 1] - ptr[group2],
                        key * base + links.group_step[group2] + 1,
                    )
                    for link2 in range(ptr[group2], ptr[group2 + 1] if size2 <= share2 else 0):
                        node = links.other[link2]
                        if (
                            last[node]
                            and links.fact[link2] != hidden
                            and node != source
                            and node != middle
                        ):
                            room = _close(table, key2 * base, last[node], ends, example, room)
        for row in range(1, num_ends + 1):
            last[ends[row, 0]] = 0


@compiled
def _close(table: Array, prefix: int, end: int, ends: Array, example: int, room: int) -> int:
    while end:
        room, end = _note(table, prefix + ends[end, 1], example, room), ends[end, 2]
    return room


@compiled
def count_groundings(
    links: Links, trie: Trie, starts: Starts, budgets: Array, room: int, part: int, parts: int
) -> tuple[int, int, Array, Array]:
    """What the rules conclude from this part's starts: the numbers of sets and of firings, then
    the rows of `Conclusions` for each. The numbers are -1 if `room` is too little.

    All walks that have taken the same steps go on together. So one rule's groundings come in a
    row, and an array over the entities can count them.
    """
    node_groups, group_step, ptr = links.node_groups, links.group_step, links.group_ptr
    other, fact, (children, last_step, uses) = links.other, links.fact, trie
    sets, firings = np.empty((3, room), np.int32), np.empty((2, room), np.int32)
    num_sets = filled = 0
    # A walk's entity and the one before, and the budget that it has left.
    walks, walk_budget = np.empty((room, 2), np.int32), np.empty(room, np.float64)
    queue = np.empty((room, 3), np.int32)  # A node, and the range of its walks
    # For each step, a list of the groups that take it: (group, walk, the list's next row).
    ways, first_way = np.empty((room + 1, 3), np.int32), np.empty(links.num_steps, np.int32)
    counts = np.zeros(len(node_groups) - 1, np.int32)
    for step in range(links.num_steps):
        first_way[step] = -1  # Which no chain takes from here

    for start in range(part, len(starts.query), parts):
        source, head, hidden = starts.entity[start], starts.step[start], starts.hidden[start]
        if filled + 1 >= room:
            return -1, -1, sets, firings
        if uses[head] >= 0:  # The chain of no steps.
            sets[0, num_sets], sets[1, num_sets] = starts.query[start], uses[head]
            sets[2, num_sets], firings[0, filled], firings[1, filled] = 1, source, 1
            num_sets, filled = num_sets + 1, filled + 1
        walks[0, 0], walks[0, 1], walk_budget[0] = source, source, budgets[head]
        queue[0, 0], queue[0, 1], queue[0, 2] = head, 0, 1
        turn, queued, num_walks = 0, 1, 1
        while turn < queued:
            first_child, end_child = children[queue[turn, 0]], children[queue[turn, 0] + 1]
            for child in range(first_child, end_child):
                first_way[last_step[child]] = 0
            num_ways = num_links = 0
            for walk in range(queue[turn, 1], queue[turn, 2]):
                first, end = node_groups[walks[walk, 0]], node_groups[walks[walk, 0] + 1]
                share = walk_budget[walk] / max(1, end - first)
                for group in range(np.uint32(first), np.uint32(end)):
                    taken, size = np.uint32(group_step[group]), ptr[group + 1] - ptr[group]
                    if first_way[taken] >= 0 and size <= share:
                        num_ways, num_links = num_ways + 1, num_links + size
                        if max(filled, num_walks) + num_links >= room:
                            return -1, -1, sets, firings
                        ways[num_ways, 0], ways[num_ways, 1] = group, walk
                        ways[num_ways, 2], first_way[taken] = first_way[taken], num_ways
            turn += 1

            for child in range(first_child, end_child):
                way, first_way[last_step[child]] = first_way[last_step[child]], -1
                is_rule, goes_on = uses[child] >= 0, children[child] < children[child + 1]
                first_firing, first_walk = filled, num_walks
                while way:
                    group, walk, way = ways[way, 0], ways[way, 1], ways[way, 2]
                    at, before, first, end = (
                        walks[walk, 0],
                        walks[walk, 1],
                        ptr[group],
                        ptr[group + 1],
                    )
                    for link in range(np.uint32(first), np.uint32(end)):
                        entity = np.uint32(other[link])
                        if (
                            fact[link] == hidden
                            or entity == source
                            or entity == at
                            or entity == before
                        ):
                            continue
                        if is_rule:
                            firings[0, np.uint64(filled)] = entity
                            filled += counts[entity] == 0
                            counts[entity] += 1
                        if goes_on:
                            share = walk_budget[walk] / (node_groups[at + 1] - node_groups[at])
                            walks[num_walks, 0], walks[num_walks, 1] = entity, at
                            walk_budget[num_walks] = share / (end - first)
                            num_walks += 1
                if filled > first_firing:
                    for firing in range(np.uint64(first_firing), np.uint64(filled)):
                        entity = np.uint32(firings[0, firing])
                        firings[1, firing], counts[entity] = counts[entity], 0
                    sets[0, num_sets], sets[1, num_sets] = starts.query[start], uses[child]
                    sets[2, num_sets] = filled - first_firing
                    num_sets += 1
                if num_walks > first_walk:
                    queue[queued, 0], queue[queued, 1] = child, first_walk
                    queue[queued, 2] = num_walks
                    queued += 1
    return num_sets, filled, sets, firings
