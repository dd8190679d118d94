"""Whether hard formulas can all hold, as an integer program, and which of them conflict."""

import time

import numpy as np
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from refactor_kg.errors import LimitError
from refactor_kg.facts.arrays import Ids, Mask
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.structure import (
    block_pointers,
    components,
    edge_blocks,
    edge_costs,
    hard_part,
    subnetworks,
)

MAX_SECONDS = 60
_SHRINKING_SECONDS = 5
_INFEASIBLE = 2  # a status of `milp`


def satisfying_world(network: GroundNetwork) -> Mask | None:
    """Truth values that violate no hard edge, or None if there are none."""
    hard, size = hard_part(network), network.num_atoms
    literal, edge = hard.hyperedge_index.numpy()
    # An edge is avoided when: its true atoms − its false atoms ≤ their number of true atoms − 1.
    signs = coo_array((2.0 * (literal % 2) - 1, (edge, literal // 2)), (hard.num_edges, size))
    blocks = coo_array((np.ones(size), (network.block_index.numpy(), np.arange(size))))
    constraints = [
        LinearConstraint(signs, ub=np.bincount(edge, literal % 2, hard.num_edges) - 1),
        LinearConstraint(blocks, lb=np.diff(block_pointers(network)) > 1, ub=1),
    ]
    result = milp(
        np.zeros(size),
        integrality=np.ones(size),
        bounds=Bounds(0, 1),
        constraints=constraints,
        options={"time_limit": MAX_SECONDS},
    )
    if result.status == _INFEASIBLE:
        return None
    if result.x is None:
        raise LimitError(
            f"{MAX_SECONDS} seconds weren't enough to find a world that satisfies the hard "
            "formulas, or to show that there is none. Give some of them weights."
        )
    return result.x > 0.5


def conflicting_edges(network: GroundNetwork, atom: int) -> Ids:
    """Hard edges of this atom's component that can't all be avoided: as few as time allows."""
    component, block = components(network), edge_blocks(network)
    is_near = component == component[network.block_index.numpy()[atom]]
    edges = np.flatnonzero(is_near[block] & np.isinf(edge_costs(network)))
    # A subnetwork has its edges by block, and keeps their order within one.
    edges = edges[np.argsort(block[edges], kind="stable")]
    hard = hard_part(next(subnetworks(network, [np.flatnonzero(is_near)]))[0])
    kept, chunk = np.arange(len(edges)), len(edges)
    deadline = time.monotonic() + _SHRINKING_SECONDS
    while chunk > 1:
        chunk, start = (chunk + 1) // 2, 0
        while start < len(kept) and time.monotonic() < deadline:
            rest = np.delete(kept, slice(start, start + chunk))
            if len(rest) and satisfying_world(hard.edge_subgraph(torch.from_numpy(rest))) is None:
                kept = rest
            else:
                start += chunk
    return edges[kept]
