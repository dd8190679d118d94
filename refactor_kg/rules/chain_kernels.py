"""The loops that find chains of links, and count their groundings without storing them.

A chain's key has a digit per step, in base `num_steps + 1`, after the digit of the rule's head.
A walk never uses the hidden fact and visits no entity twice.

An entity divides its budget equally among its steps, and a step its share among its links. A step
whose links outnumber its share is left out whole. So a hop has no more walks than the budget of
the head's step, and which ones doesn't depend on ids.
"""

from typing import Any

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import Links, Starts

EMPTY = 0  # No key is 0, since no digit is.
QUERY, ENTITY, RULE, COUNT = range(4)  # The rows that `count_groundings` returns.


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
def build_trie(keys: Array, base: int, size: int) -> Array:
    """A table of every key and prefix: (key, 2 × (1 + its index, or 0) + whether it continues)."""
    table = np.zeros((size, 2), np.int64)
    for index, key in enumerate(keys):
        flags = 2 * (index + 1)
        while key:
            row = _probe(table, key)
            table[row, 0] = key
            table[row, 1] |= flags
            key, flags = key // base, 1
    return table


@compiled
def count_groundings(
    links: Links, trie: Array, starts: Starts, budgets: Array, part: int, parts: int
) -> Array:
    """A column (query, entity, rule, count) per rule and entity that this part's starts reach."""
    out, filled, size = np.empty((4, 4096), np.int32), 0, 4096
    index, found = np.zeros(size, np.int32), np.empty((size // 2, 4), np.int32)
    for start in range(part, len(starts.query), parts):
        while True:  # Most walks are short, and a small table stays in cache.
            walk = starts.entity[start], starts.step[start], starts.hidden[start]
            count = _walk(links, trie, *walk, budgets[starts.step[start]], index, found)
            if count < len(found):
                break
            size *= 4
            index, found = np.zeros(size, np.int32), np.empty((size // 2, 4), np.int32)
        if filled + count > out.shape[1]:
            out = np.concatenate((out, np.empty((4, filled + count), np.int32)), axis=1)
        for row in range(count):
            index[found[row, 0]], out[QUERY, filled] = 0, starts.query[start]
            for column in range(ENTITY, COUNT + 1):
                out[column, filled] = found[row, column]
            filled += 1
    return out[:, :filled].copy()


@compiled
def _tally(index: Array, found: Array, count: int, rule: int, entity: int) -> int:
    """Add a grounding. Column 0 of `found` is the row's place in `index`."""
    place = _hash((np.int64(rule) << 32) + entity, len(index))
    while index[place]:
        row = index[place]
        if found[row - 1, RULE] == rule and found[row - 1, ENTITY] == entity:
            found[row - 1, COUNT] += 1
            return count
        place = (place + 1) & (len(index) - 1)
    if count == len(found):
        return count
    found[count, 0], found[count, ENTITY], found[count, RULE], found[count, COUNT] = (
        place,
        entity,
        rule,
        1,
    )
    index[place] = count + 1
    return count + 1


@compiled
def _walk(
    links: Links,
    trie: Array,
    source: int,
    step: int,
    hidden: int,
    budget: float,
    index: Array,
    found: Array,
) -> int:
    """Fill `found` from one start. If that fills it up, some groundings may be missing."""
    base, ptr, other, fact, count = links.num_steps + 1, links.group_ptr, links.other, links.fact, 0
    flags = trie[_probe(trie, step + 1), 1]
    if flags > 1:  # The chain of no steps.
        count = _tally(index, found, count, flags // 2 - 1, source)
    first, end, share = _shares(links, source, budget)
    for group in range(first, end):
        size, key = ptr[group + 1] - ptr[group], (step + 1) * base + links.group_step[group] + 1
        flags = trie[_probe(trie, key), 1] if size <= share else 0
        for link in range(ptr[group], ptr[group + 1] if flags else 0):
            near = other[link]
            if fact[link] == hidden or near == source:
                continue
            if flags > 1:
                count = _tally(index, found, count, flags // 2 - 1, near)
            first2, end2, share2 = _shares(links, near, share / size)
            for group2 in range(first2, end2 if flags & 1 else 0):
                size2, key2 = (
                    ptr[group2 + 1] - ptr[group2],
                    key * base + links.group_step[group2] + 1,
                )
                flags2 = trie[_probe(trie, key2), 1] if size2 <= share2 else 0
                for link2 in range(ptr[group2], ptr[group2 + 1] if flags2 else 0):
                    far = other[link2]
                    if fact[link2] == hidden or far == source or far == near:
                        continue
                    if flags2 > 1:
                        count = _tally(index, found, count, flags2 // 2 - 1, far)
                    first3, end3, share3 = _shares(links, far, share2 / size2)
                    for group3 in range(first3, end3 if flags2 & 1 else 0):
                        size3, key3 = (
                            ptr[group3 + 1] - ptr[group3],
                            key2 * base + links.group_step[group3] + 1,
                        )
                        flags3 = trie[_probe(trie, key3), 1] if size3 <= share3 else 0
                        for link3 in range(ptr[group3], ptr[group3 + 1] if flags3 else 0):
                            node = other[link3]
                            if (
                                fact[link3] != hidden
                                and node != source
                                and node != near
                                and node != far
                            ):
                                count = _tally(index, found, count, flags3 // 2 - 1, node)
    return count
