"""MC-SAT, for hard formulas and for weights so strong that Gibbs sampling sticks.

Where Poon and Domingos call SampleSAT, which is only roughly uniform, this takes
Metropolis-Hastings steps that repair what they break, so the distribution is exactly right.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Floats, Ids, Mask
from refactor_kg.logic.grounding.network import GroundNetwork, UnsatisfiableError
from refactor_kg.logic.grounding.structure import (
    block_pointers,
    edge_costs,
    edge_table,
    message_graph,
    subnetworks,
    world_costs,
)
from refactor_kg.logic.inference import walk_kernels
from refactor_kg.logic.inference.sampling import Chains, affordable_sweeps
from refactor_kg.logic.inference.satisfiability import satisfying_world
from refactor_kg.ops.messages.hypergraph import FACT

CHAINS = 12
_WIDEST_SLICED = 4


class McSat:
    """`component` gives each block's component, in ascending order."""

    def __init__(self, network: GroundNetwork, component: Ids, random: np.random.Generator) -> None:
        self._network, self._component, self._random = network, component, random
        self._walk, self._group = _new_walk(network, component), _groups(network)
        self._cost = edge_costs(network)  # A walk changes its own.
        self._solved: dict[int, Ids] = {}
        self._states = [self._valid_state() for _ in range(CHAINS)]
        self.work = sweep_work(len(self._walk.member), network.num_atoms)

    def run(self, coldness: Floats) -> Floats:
        total = np.zeros((CHAINS, self._network.num_atoms))
        for state, counts in zip(self._states, total, strict=True):
            walk = self._walk._replace(state=state)
            walk_kernels.recount(walk)
            walk_kernels.sweep(walk, self._cost, self._group, coldness, self._random, counts)
        return total.T / len(coldness)

    def anneal(self, sweeps: int | None, advance_to: Callable[[float], None]) -> tuple[Mask, Mask]:
        """The best world that a chain freezes into, and per atom whether another found as good."""
        walk, cost = self._walk, np.abs(self._cost)
        soft = cost[np.isfinite(cost)] if np.isfinite(cost).any() else np.ones(1)
        length = sweeps or min(2048, affordable_sweeps(self))
        Chains(self, length, advance_to).run(
            np.geomspace(0.1 / soft.max(), 20 / soft.min(), length)
        )
        truth = self.run(np.full(1, 1e6 / soft.min())) > 0
        starts = walk.block_ptr[np.flatnonzero(np.diff(self._component, prepend=-1))]
        costs, owner = world_costs(self._network, starts)(truth), self._component[walk.block]
        is_confirmed = np.isclose(costs, costs.min(1, keepdims=True), 1e-12, 1e-9).sum(1) > 1
        return truth[np.arange(len(truth)), costs.argmin(1)[owner]], is_confirmed[owner]

    def _valid_state(self) -> Ids:
        state = self._random.integers(np.maximum(2, np.diff(self._walk.block_ptr)))
        walk = self._walk._replace(state=state)
        walk_kernels.recount(walk)
        walk_kernels.repair(walk, 100_000 + 100 * len(walk.block), self._random)
        literal = walk.member[walk.ptr[walk.violated[1 : 1 + walk.violated[0]]]]
        stuck = {
            component: np.arange(*np.searchsorted(self._component, [component, component + 1]))
            for component in np.unique(self._component[walk.block[literal // 2]]).tolist()
        }
        unsolved = [component for component in stuck if component not in self._solved]
        parts = subnetworks(self._network, map(stuck.__getitem__, unsolved))
        self._solved |= {component: _solve(*next(parts)) for component in unsolved}
        for component, blocks in stuck.items():
            state[blocks] = self._solved[component]
        return state


def _solve(part: GroundNetwork, atoms: Ids) -> Ids:
    """Each block's state in a world that the hard formulas allow."""
    if (truth := satisfying_world(part)) is None:
        raise UnsatisfiableError(int(atoms[0]))
    block_ptr, block = block_pointers(part), part.block_index.numpy()[truth]
    state = np.ones(len(block_ptr) - 1, np.int64)
    state[block] = np.flatnonzero(truth) - block_ptr[block]
    return state


def sweep_work(literals: Any, atoms: Any) -> Any:
    """In the unit of the sampling budget, for numbers or arrays."""
    return CHAINS * (12.0 * literals + 150.0 * atoms)


def _new_walk(network: GroundNetwork, component: Ids) -> walk_kernels.Walk:
    ptr, slots, node_ptr, incidence = (tensor.numpy() for tensor in message_graph(network)[:4])
    num_edges, num_blocks = network.num_edges, len(component)
    return walk_kernels.Walk(
        block_ptr=block_pointers(network),
        block=network.block_index.numpy(),
        span=np.searchsorted(component, np.stack([component, component + 1], 1)),
        ptr=ptr,
        member=slots[:, 0].copy(),
        node_ptr=node_ptr,
        edge_of=incidence[:, FACT].copy(),
        cost=edge_costs(network),
        state=np.zeros(num_blocks, np.int64),
        lacking=np.zeros(num_edges, np.int32),
        violated=np.zeros(1 + num_edges, np.int64),
        place=np.zeros(num_edges, np.int64),
        is_moved=np.zeros(num_blocks, bool),
        path=np.zeros((num_blocks, 2), np.int64),
    )


def _groups(network: GroundNetwork) -> Ids:
    """For each edge that may be sliced, the first of its group; else -1.

    A formula's edges over the same atoms exclude each other, so they can bind as one. The two
    halves of an equivalence must, or a cluster that moves together couldn't move back.
    """
    table, cost = edge_table(network), edge_costs(network)
    arity = table.arity.numpy()
    edges = np.flatnonzero((arity > 1) & (arity <= _WIDEST_SLICED) & (cost > 0) & (cost < np.inf))
    cost_rank = np.unique(cost[edges], return_inverse=True)[1]
    table = table[torch.from_numpy(edges)]
    keys = np.column_stack([table.relation.numpy(), cost_rank, np.sort(table.rows().numpy(), 1)])
    # Copies of an edge, which only a user can make, don't exclude each other.
    originals = np.sort(distinct_rows(keys.T)[0])
    edges, keys = edges[originals], keys[originals]
    keys[:, 2:] //= 2
    first, kind, _ = distinct_rows(keys.T)
    group = np.full(len(cost), -1)
    group[edges] = edges[first[kind]]
    return group
