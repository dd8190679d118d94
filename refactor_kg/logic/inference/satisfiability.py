"""Whether hard formulas can all hold, as an integer program, and which of them conflict."""

import time

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from refactor_kg.errors import LimitError
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.atoms import Mask
from refactor_kg.logic.grounding.network import Network

MAX_SECONDS = 60
_SHRINKING_SECONDS = 5
_INFEASIBLE = 2  # a status of `milp`


def satisfying_world(network: Network) -> Mask | None:
    """Truth values that violate no hard edge, or None if there are none."""
    edges, size = network.with_edges(np.isinf(network.cost)).edges, network.num_atoms
    literal, edge = edges.member.numpy(), edges.slot_facts()[0].numpy()
    # An edge is avoided when: its true atoms − its false atoms ≤ their number of true atoms − 1.
    signs = coo_array((2.0 * (literal % 2) - 1, (edge, literal // 2)), (len(edges), size))
    blocks = coo_array((np.ones(size), (network.block, np.arange(size))))
    constraints = [
        LinearConstraint(signs, ub=np.bincount(edge, literal % 2, len(edges)) - 1),
        LinearConstraint(blocks, lb=np.diff(network.block_ptr) > 1, ub=1),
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


def conflicting_edges(network: Network, atom: int) -> Ids:
    """Hard edges of this atom's component that can't all be avoided: as few as time allows."""
    component = network.components()
    is_near = component[network.edge_block] == component[network.block[atom]]
    edges = np.flatnonzero(is_near & np.isinf(network.cost))
    network_part, _ = network.select(np.flatnonzero(component == component[network.block[atom]]))
    # `select` orders edges by block, and keeps their order within one.
    edges = edges[np.argsort(network.edge_block[edges], kind="stable")]
    hard = network_part.with_edges(np.isinf(network_part.cost))
    kept, chunk = np.arange(len(edges)), len(edges)
    deadline = time.monotonic() + _SHRINKING_SECONDS
    while chunk > 1:
        chunk, start = (chunk + 1) // 2, 0
        while start < len(kept) and time.monotonic() < deadline:
            rest = np.delete(kept, slice(start, start + chunk))
            if len(rest) and satisfying_world(hard.with_edges(rest)) is None:
                kept = rest
            else:
                start += chunk
    return edges[kept]
