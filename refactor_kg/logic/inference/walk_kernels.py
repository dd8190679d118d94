"""Walks over the worlds that violate no binding edge."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled

# For functions that allocate nothing. Counting references to `Walk`'s arrays would be most of
# a move's time.
_uncounted = partial(compiled, fastmath=False, forceinline=True, _nrt=False)

_STRAY = 0.05  # The chance that a first repair is any block, which lets a walk reach every world.


class Walk(NamedTuple):
    """A network, and one chain's state in it."""

    block_ptr: Array
    block: Array  # [atoms]
    span: Array  # [blocks, 2]: the range of blocks in each one's component
    ptr: Array  # [edges + 1]
    member: Array  # [slots]
    node_ptr: Array  # [literals + 1]
    edge_of: Array  # [slots], by literal
    cost: Array  # [edges]: infinite while an edge binds
    state: Array  # [blocks]: the true atom's place; a lone atom is false in state 1
    lacking: Array  # [edges]: literals that don't hold
    violated: Array  # [1 + edges]: how many binding edges hold, and then which
    place: Array  # [edges]: in `violated`
    is_moved: Array  # [blocks]
    path: Array  # [blocks, 2]: the blocks of this move, and the state that each doesn't have now


@compiled
def recount(walk: Walk) -> None:
    """Derive `lacking` and `violated` from `state`."""
    walk.violated[0] = 0
    for edge in range(len(walk.cost)):
        lacking = 0
        for slot in range(walk.ptr[edge], walk.ptr[edge + 1]):
            atom = walk.member[slot] // 2
            is_true = walk.state[walk.block[atom]] == atom - walk.block_ptr[walk.block[atom]]
            lacking += is_true != walk.member[slot] % 2
        walk.lacking[edge] = lacking
        if not lacking and walk.cost[edge] == np.inf:
            walk.violated[0] += 1
            walk.violated[walk.violated[0]], walk.place[edge] = edge, walk.violated[0]


@_uncounted
def _assign(walk: Walk, block: int, state: int) -> float:
    """Returns the change in cost."""
    lacking, violated, place, cost = walk.lacking, walk.violated, walk.place, walk.cost
    edge_of, node_ptr = walk.edge_of, walk.node_ptr
    first, change = walk.block_ptr[block], 0.0
    for literal in (2 * (first + walk.state[block]), 2 * (first + state) + 1):  # These now hold.
        if literal // 2 == walk.block_ptr[block + 1]:
            continue
        for column in range(node_ptr[literal ^ 1], node_ptr[(literal ^ 1) + 1]):
            edge = edge_of[column]
            lacking[edge] += 1
            if lacking[edge] == 1 and cost[edge] == np.inf:
                last = violated[violated[0]]
                violated[place[edge]], place[last] = last, place[edge]
                violated[0] -= 1
            elif lacking[edge] == 1:
                change -= cost[edge]
        for column in range(node_ptr[literal], node_ptr[literal + 1]):
            edge = edge_of[column]
            lacking[edge] -= 1
            if lacking[edge] == 0 and cost[edge] == np.inf:
                violated[0] += 1
                violated[violated[0]], place[edge] = edge, violated[0]
            elif lacking[edge] == 0:
                change += cost[edge]
    walk.state[block] = state
    return change


@_uncounted
def _other_state(walk: Walk, block: int, draw: float) -> int:
    states = max(2, walk.block_ptr[block + 1] - walk.block_ptr[block])
    return (walk.state[block] + 1 + int(draw * (states - 1))) % states


@_uncounted
def _num_unmoved(walk: Walk, edge: int) -> int:
    count = 0
    for slot in range(walk.ptr[edge], walk.ptr[edge + 1]):
        count += not walk.is_moved[walk.block[walk.member[slot] // 2]]
    return count


@_uncounted
def _choose_repair(walk: Walk, seed: int, step: int, random: Any) -> int:
    """An unmoved block of a violated edge, or -1."""
    if random.random() < _STRAY / step:
        block = walk.span[seed, 0] + int(
            random.random() * (walk.span[seed, 1] - walk.span[seed, 0])
        )
        return -1 if walk.is_moved[block] else block
    edge = walk.violated[1 + int(random.random() * walk.violated[0])]
    skip = int(random.random() * _num_unmoved(walk, edge))
    for slot in range(walk.ptr[edge], walk.ptr[edge + 1]):
        block = walk.block[walk.member[slot] // 2]
        if not walk.is_moved[block]:
            if not skip:
                return block
            skip -= 1
    return -1


@_uncounted
def _log_chance(walk: Walk, block: int, step: int) -> float:
    """That `_choose_repair` gives this block. A walk with nothing to repair has ended."""
    if not walk.violated[0]:
        return -np.inf
    share = 0.0
    for column in range(
        walk.node_ptr[2 * walk.block_ptr[block]], walk.node_ptr[2 * walk.block_ptr[block + 1]]
    ):
        edge = walk.edge_of[column]
        if not walk.lacking[edge] and walk.cost[edge] == np.inf:
            share += 1 / _num_unmoved(walk, edge)
    stray = _STRAY / step
    size = walk.span[block, 1] - walk.span[block, 0]
    return np.log(stray / size + (1 - stray) * share / walk.violated[0])


@_uncounted
def _swap(walk: Walk, step: int) -> float:
    block, state = walk.path[step, 0], walk.path[step, 1]
    walk.path[step, 1], walk.is_moved[block] = walk.state[block], True
    return _assign(walk, block, state)


@_uncounted
def _forget(walk: Walk, length: int) -> None:
    for step in range(length):
        walk.is_moved[walk.path[step, 0]] = False


@_uncounted
def _move(walk: Walk, seed: int, beta: float, random: Any) -> None:
    """Change one block, and then others until nothing is violated; keep that or undo it.

    Undoing the changes in the same order is the reverse move, so its chance gives the
    Metropolis-Hastings ratio. A move of k blocks is allowed one time in k, to bound the work.
    """
    longest = 4 / (1 - random.random())
    block, length, log_ratio = seed, 0, 0.0
    while block >= 0:
        if length:
            log_ratio -= _log_chance(walk, block, length)
        walk.path[length, 0], walk.path[length, 1] = (
            block,
            _other_state(walk, block, random.random()),
        )
        log_ratio -= beta * _swap(walk, length)
        length += 1
        goes_on = walk.violated[0] and length < longest
        block = _choose_repair(walk, seed, length, random) if goes_on else -1
    _forget(walk, length)
    is_valid = not walk.violated[0]
    draw = random.random()
    threshold = np.log(draw / (1 - draw))  # Barker's rule: Metropolis's would cycle on a tie.
    if is_valid and length == 1 and log_ratio > threshold:
        return
    for step in range(length):
        if step and is_valid:
            log_ratio += _log_chance(walk, walk.path[step, 0], step)
        _swap(walk, step)
    if is_valid and log_ratio > threshold:
        for step in range(length):
            _swap(walk, step)
    _forget(walk, length)


@compiled
def _slice(walk: Walk, cost: Array, group: Array, beta: float, random: Any) -> None:
    """MC-SAT's step: a satisfied group binds with chance `1 − e^−cost`, and else costs nothing."""
    draws = np.empty(len(cost))
    for edge in range(len(cost)):
        if group[edge] == edge:
            draws[edge] = random.standard_exponential()
    for edge in range(len(cost)):
        if group[edge] >= 0 and not walk.lacking[edge]:
            draws[group[edge]] = np.inf
    for edge in range(len(cost)):
        if group[edge] >= 0:
            walk.cost[edge] = np.inf if draws[group[edge]] < beta * cost[edge] else 0.0


@compiled
def sweep(
    walk: Walk, cost: Array, group: Array, coldness: Array, random: Any, total: Array
) -> None:
    """Every second sweep is sliced, so that strongly tied atoms can change together."""
    for number, beta in enumerate(coldness):
        if number % 2:
            _slice(walk, cost, group, beta, random)
        for block in walk.block:
            _move(walk, block, beta, random)
        for edge in range(len(cost)):
            walk.cost[edge] = cost[edge]
        for block, state in enumerate(walk.state):
            if walk.block_ptr[block] + state < walk.block_ptr[block + 1]:
                total[walk.block_ptr[block] + state] += 1


@compiled
def repair(walk: Walk, steps: int, random: Any) -> None:
    """Search for a world without violations: change a block of a violated edge, if that helps."""
    for _ in range(steps):
        before = walk.violated[0]
        if not before:
            return
        edge = walk.violated[1 + int(random.random() * before)]
        slot = walk.ptr[edge] + int(random.random() * (walk.ptr[edge + 1] - walk.ptr[edge]))
        block = walk.block[walk.member[slot] // 2]
        state = walk.state[block]
        _assign(walk, block, _other_state(walk, block, random.random()))
        if walk.violated[0] - before > random.standard_exponential() / 2:
            _assign(walk, block, state)
