"""Gibbs sampling of soft formulas: each channel of the operation is one chain.

Blocks of one colour share no edge, so they are resampled at once.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch

from refactor_kg.facts.arrays import Array, Floats
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.structure import (
    block_pointers,
    edge_costs,
    message_graph,
    subnetworks,
)
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.messages.hypergraph import FACT
from refactor_kg.ops.messages.ranges import CHANNELS, RangeMessages


class Gibbs:
    def __init__(self, network: GroundNetwork, random: np.random.Generator) -> None:
        ptr, slots, node_ptr, incidence = (tensor.numpy() for tensor in message_graph(network)[:4])
        colour = _colours(
            block_pointers(network),
            network.block_index.numpy(),
            ptr,
            slots[:, 0].copy(),
            node_ptr,
            incidence[:, FACT].copy(),
        )
        network, self._atoms = next(subnetworks(network, [np.argsort(colour, kind="stable")]))
        self._ranges = list(pairwise(np.append(0, np.cumsum(np.bincount(colour))).tolist()))
        self._block_ptr, self._random = block_pointers(network), random
        graph = message_graph(network)
        self._messages = RangeMessages(graph, torch.from_numpy(edge_costs(network)))
        products = float(graph.ptr.diff().long().square().sum())
        self.work = products + 100 * network.num_atoms + 10_000 * len(self._ranges)

    def run(self, coldness: Floats) -> Floats:
        """Averages each atom's probability given its blanket, which varies less than its value."""
        messages, block_ptr = self._messages, self._block_ptr
        total = np.zeros((len(self._atoms), CHANNELS))
        for beta in coldness:
            for first, last in self._ranges:
                messages.update(2 * block_ptr[first], 2 * block_ptr[last])
                blocks = block_ptr[first : last + 1]
                _resample(blocks, messages.out, beta, self._random, messages.x, total)
        means = np.empty(total.shape, np.float32)
        means[self._atoms] = np.divide(total, len(coldness), out=total)
        return means


@compiled
def _colours(
    block_ptr: Array, block: Array, ptr: Array, member: Array, node_ptr: Array, edge_of: Array
) -> Array:
    """Give each block the first colour that none of its neighbours has."""
    colour = np.full(len(block_ptr) - 1, -1)
    refused_for = np.full(len(block_ptr), -1)
    for own in range(len(colour)):
        for edge in edge_of[node_ptr[2 * block_ptr[own]] : node_ptr[2 * block_ptr[own + 1]]]:
            for literal in member[ptr[edge] : ptr[edge + 1]]:
                refused_for[colour[block[literal // 2]]] = own  # -1 lands in the spare last place.
        colour[own] = 0
        while refused_for[colour[own]] == own:
            colour[own] += 1
    return colour


@compiled
def _resample(
    block_ptr: Array, cost: Array, beta: float, random: Any, x: Array, total: Array
) -> None:
    for block in range(len(block_ptr) - 1):
        first, last = block_ptr[block], block_ptr[block + 1]
        for chain in range(x.shape[1]):
            # A lone atom competes with being false, whose logit is 0.
            highest = 0.0 if last - first == 1 else -np.inf
            for atom in range(first, last):
                highest = max(highest, beta * (cost[2 * atom, chain] - cost[2 * atom + 1, chain]))
            normaliser = _exp(-highest) if last - first == 1 else 0.0
            for atom in range(first, last):
                odds = _exp(beta * (cost[2 * atom, chain] - cost[2 * atom + 1, chain]) - highest)
                x[2 * atom + 1, chain] = odds
                normaliser += odds
            draw, is_drawn = random.random(), False
            for atom in range(first, last):
                probability = x[2 * atom + 1, chain] / normaliser
                total[atom, chain] += probability
                draw -= probability
                is_true = not is_drawn and (draw < 0 or first < atom == last - 1)
                is_drawn |= is_true
                x[2 * atom, chain], x[2 * atom + 1, chain] = not is_true, is_true


@compiled
def _exp(exponent: float) -> float:
    return np.exp(np.float32(max(exponent, -80.0)))  # Subnormal results are many times slower.
