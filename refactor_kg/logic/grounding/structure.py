"""What solvers derive from a ground network's tensors.

These expect CPU tensors, floats of 64 bits, and the columns of `hyperedge_index` in the order of
their hyperedges. Nothing is cached, since a `Data` can change.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Floats, Ids, Mask
from refactor_kg.facts.fact_table import offsets
from refactor_kg.logic.grounding.network import GroundNetwork, network_of
from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.ops.matching import expand_rows


def edge_table(network: GroundNetwork) -> FactTable:
    """The hyperedges' types and literals."""
    literal, edge = network.hyperedge_index
    arity = edge.bincount(minlength=network.num_edges)
    return FactTable(network.hyperedge_type, offsets(arity), literal)


def edge_costs(network: GroundNetwork) -> Floats:
    """A hyperedge that counts 0 times costs nothing, even if its formula is hard."""
    count = network.hyperedge_weight.numpy()
    weight = network.formula_weight.numpy()[network.hyperedge_type.numpy()]
    return np.where(count == 0, 0, weight) * count


def edge_blocks(network: GroundNetwork) -> Ids:
    """The block of each hyperedge's first literal."""
    edges = edge_table(network)
    return network.block_index.numpy()[edges.member.numpy()[edges.ptr.numpy()[:-1]] // 2]


def block_pointers(network: GroundNetwork) -> Ids:
    """Each block's first atom, and then the number of atoms."""
    return np.append(0, np.cumsum(np.bincount(network.block_index.numpy())))


def message_graph(network: GroundNetwork) -> Hypergraph:
    """With one weight id, because each hyperedge's cost is passed as its gate."""
    edges = edge_table(network)
    weight_id = torch.zeros_like(edges.member)
    return Hypergraph.from_slots(edges.member, edges.ptr, weight_id, network.num_nodes, 1)


def literal_states(probability: Floats) -> torch.Tensor:
    """`[2 · atoms, channels]` from the atoms' probabilities `[atoms, channels]`."""
    true = torch.from_numpy(probability)
    return torch.stack([1 - true, true], 1).flatten(0, 1)


def hard_part(network: GroundNetwork) -> GroundNetwork:
    return network.edge_subgraph(torch.from_numpy(np.isinf(edge_costs(network))))


def with_prior_as_edges(network: GroundNetwork) -> GroundNetwork:
    """The same distribution with a prior of 0, and without hyperedges that cost nothing.

    A logit becomes a cost of the less likely literal, so that a huge one is in no likely world's
    sum, where it would round the other costs away.
    """
    prior, weight = network.prior.numpy(), network.formula_weight.numpy()
    edges, count = edge_table(network), network.hyperedge_weight.numpy()
    if not (costly := edge_costs(network) != 0).all():
        edges, count = edges[torch.from_numpy(costly)], count[costly]
    atoms = np.flatnonzero(prior)
    literal = torch.from_numpy(2 * atoms + (prior[atoms] < 0))
    unary = FactTable.from_rows(torch.full_like(literal, len(weight)), literal[:, None])
    return network_of(
        FactTable.cat([edges, unary]),
        np.append(count, np.abs(prior[atoms])),
        np.append(weight, 1),
        network.block_index.numpy(),
    )


def components(network: GroundNetwork) -> Ids:
    """Each block's connected component, numbered in order of first appearance."""
    block, (literal, edge) = network.block_index.numpy(), network.hyperedge_index.numpy()
    if not len(block):
        return block
    links = np.ones(len(edge), bool), (edge_blocks(network)[edge], block[literal // 2])
    shape = block[-1] + 1, block[-1] + 1
    return connected_components(coo_array(links, shape), directed=False)[1].astype(np.int64)


def subnetworks(
    network: GroundNetwork, groups: Iterable[Ids]
) -> Iterator[tuple[GroundNetwork, Ids]]:
    """For each group of blocks, their network in this order, and its atoms' old ids.

    A group consists of whole components.
    """
    edges, block_ptr, first = edge_table(network), block_pointers(network), edge_blocks(network)
    by_block, new_id = np.argsort(first, kind="stable"), torch.empty_like(network.block_index)
    edge_ptr = np.append(0, np.cumsum(np.bincount(first, minlength=len(block_ptr) - 1)))
    count, prior = network.hyperedge_weight.numpy(), network.prior.numpy()
    for blocks in groups:
        block, atoms = expand_rows(block_ptr, blocks)
        kept = by_block[expand_rows(edge_ptr, blocks)[1]]
        new_id[atoms] = torch.arange(len(atoms))
        own = edges[torch.from_numpy(kept)]
        own = replace(own, member=2 * new_id[own.member // 2] + own.member % 2)
        weight = network.formula_weight.numpy()
        yield network_of(own, count[kept], weight, block, prior[atoms]), atoms


def world_costs(network: GroundNetwork, starts: Ids) -> Callable[[Mask], Floats]:
    """A function from truth values `[atoms, worlds]` to costs `[components, worlds]`.

    `starts` has each component's first atom.
    """
    graph, cost = message_graph(network), edge_costs(network)
    is_hard, arity = np.isinf(cost), graph.ptr.diff().numpy()
    sizes = 2 * np.diff(starts, append=network.num_atoms)
    owner = torch.from_numpy(np.repeat(np.arange(len(starts)), sizes))
    # Each of a hyperedge's literals receives the others' product, so it gets an equal share.
    soft_share, hard_share = np.where(is_hard, 0, cost) / arity, is_hard / arity

    def totals(x: torch.Tensor, share: Floats) -> Floats:
        out = pass_messages(graph, x, x.new_ones(1, x.size(1)), torch.from_numpy(share)) * x
        return x.new_zeros(len(starts), x.size(1)).index_add_(0, owner, out).numpy()

    def costs(truth: Mask) -> Floats:
        x = literal_states(truth.astype(np.float64))
        soft = totals(x, soft_share)
        return np.where(totals(x, hard_share) > 0, np.inf, soft) if is_hard.any() else soft

    return costs
