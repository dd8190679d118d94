"""Exact inference by enumeration: each channel of the operation is one world."""

import numpy as np

from refactor_kg.facts.arrays import Floats, Ids, Mask
from refactor_kg.logic.grounding.network import GroundNetwork, UnsatisfiableError
from refactor_kg.logic.grounding.structure import block_pointers, subnetworks, world_costs

_CELLS = 1 << 18  # atoms × worlds at a time
_LANES = 32


def world_bits(network: GroundNetwork, component: Ids) -> Floats:
    """The base-2 logarithm of each component's number of worlds."""
    return np.bincount(component, np.log2(_num_states(network))).astype(float)


def enumerate_worlds(network: GroundNetwork, component: Ids) -> tuple[Floats, Mask]:
    """Each atom's probability, and its value in the most probable world."""
    probability, best = np.empty(network.num_atoms), np.empty(network.num_atoms, bool)
    batches = _batches(network, component)
    for blocks, (part, atoms) in zip(batches, subnetworks(network, batches), strict=True):
        first_blocks = np.flatnonzero(np.diff(component[blocks], prepend=-1))
        try:
            probability[atoms], best[atoms] = _enumerate(part, first_blocks)
        except UnsatisfiableError as error:
            raise UnsatisfiableError(int(atoms[error.atom])) from None
    return probability, best


def _num_states(network: GroundNetwork) -> Ids:
    return np.maximum(2, np.diff(block_pointers(network)))


def _batches(network: GroundNetwork, component: Ids) -> list[Ids]:
    """The blocks of components that have about equally many worlds."""
    bits = np.ceil(world_bits(network, component)).astype(np.int64)
    size = np.bincount(component, np.diff(block_pointers(network))).astype(np.int64)
    batch = np.empty_like(bits)
    for level in np.unique(bits).tolist():
        members = bits == level
        cells = np.cumsum(size[members]) * min(max(2**level, _LANES), 1024)
        batch[members] = cells // _CELLS * 64 + level
    order = np.lexsort((component, batch[component]))
    return np.split(order, np.flatnonzero(np.diff(batch[component[order]])) + 1)


def _enumerate(network: GroundNetwork, first_blocks: Ids) -> tuple[Floats, Mask]:
    states, block = _num_states(network), network.block_index.numpy()
    block_ptr = block_pointers(network)
    owner = np.repeat(np.arange(len(first_blocks)), np.diff(first_blocks, append=len(states)))
    num_worlds = np.multiply.reduceat(states, first_blocks)
    # A world's number has a digit for each block. A lone atom is true when its digit is 0.
    stride = np.ones_like(states)
    place = np.arange(len(states)) - first_blocks[owner]
    for digit in range(1, place.max() + 1):
        later = np.flatnonzero(place == digit)
        stride[later] = stride[later - 1] * states[later - 1]
    value = np.arange(network.num_atoms) - block_ptr[block]
    atom_owner, starts = owner[block], block_ptr[first_blocks]

    def truth_in(worlds: Ids) -> Mask:
        digits = (
            worlds.astype(np.int32)
            // stride[:, None].astype(np.int32)
            % states[:, None].astype(np.int32)
        )
        return digits[block] == value[:, None]

    costs_of = world_costs(network, starts)
    least, best = np.full(len(starts), np.inf), np.zeros(len(starts), np.int64)
    total, mass = np.zeros(len(starts)), np.zeros(network.num_atoms)
    step = max(_LANES, _CELLS // network.num_atoms // _LANES * _LANES)
    for start in range(0, num_worlds.max(), step):
        worlds = np.arange(start, min(start + step, num_worlds.max()))
        truth = truth_in(worlds[None])
        cost = np.where(worlds < num_worlds[:, None], costs_of(truth), np.inf)
        best = np.where(cost.min(1) < least, worlds[cost.argmin(1)], best)
        earlier, least = least, np.minimum(least, cost.min(1))
        origin = np.where(np.isinf(least), 0, least)  # Sums are kept relative to the best world.
        fade, odds = np.exp(origin - earlier), np.exp(origin[:, None] - cost)
        total = total * fade + odds.sum(1)
        mass = mass * fade[atom_owner] + np.einsum("aw,aw->a", truth, odds[atom_owner])
    if not total.all():
        raise UnsatisfiableError(int(starts[total.argmin()]))
    return np.minimum(1, mass / total[atom_owner]), truth_in(best[owner, None])[:, 0]
