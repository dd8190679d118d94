"""A ground network that a user may have changed, checked before any kernel reads it."""

import numpy as np
import torch
from torch_geometric.data import Batch

from refactor_kg.errors import InputError
from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Floats, Mask
from refactor_kg.logic.grounding.network import AtomNames, GroundNetwork, network_of
from refactor_kg.logic.syntax.program import HARD, Program
from refactor_kg.nn.conv.hyperedges import Slots
from refactor_kg.tasks.markov_logic.inputs import Query, as_query
from refactor_kg.tasks.markov_logic.solving import check_weighted

_LARGEST = float(np.finfo(np.float32).max)  # Gibbs sampling adds up costs in 32 bits.


def checked_network(data: GroundNetwork, program: Program, query: Query | None) -> GroundNetwork:
    """The same network as solvers expect it: on the CPU, in 64 bits and without gradients."""
    atoms = _own_atoms(data, program)
    if query is not None and set(as_query(query, program)) != set(atoms.world.query):
        raise InputError("data was ground for another query. Leave query out, or ground again.")
    world, edges = atoms.world, _hyperedges(data, len(atoms), len(atoms.formulas))
    count = _numbers(data, "hyperedge_weight", len(edges), "hyperedge")
    _require("hyperedge_weight", count, (count >= 0) & (count <= _LARGEST), "finite and from 0")
    weight = _numbers(data, "formula_weight", len(atoms.formulas), "formula")
    is_valid = (abs(weight) <= _LARGEST) | (weight == HARD)
    _require("formula_weight", weight, is_valid, "finite, or inf for a hard formula")
    if not weight[[weighted.weight is None for weighted in atoms.formulas]].any():
        check_weighted(program)  # Unless the user has filled in what `ground` left at 0.
    prior = _numbers(data, "prior", len(atoms), "atom")
    _require("prior", prior, abs(prior) <= _LARGEST, "finite logits; certain facts are evidence")
    if not np.array_equal(_numbers(data, "block_index", len(atoms), "atom"), world.block):
        raise InputError("data.block_index was changed, but the ! arguments settle the blocks.")
    written = np.array([weighted.weight or 0.0 for weighted in atoms.formulas])
    network = network_of(
        edges, count, _unrounded(weight, written), world.block, _unrounded(prior, world.prior)
    )
    _check_blocks(network)
    network.atoms = atoms
    return network


def _own_atoms(data: GroundNetwork, program: Program) -> AtomNames:
    if isinstance(data, Batch):
        raise InputError("Expected one ground network, not a Batch. Use batch.to_data_list().")
    atoms = getattr(data, "atoms", None)
    if not isinstance(atoms, AtomNames) or data.num_nodes != 2 * len(atoms):
        raise InputError(
            "The atoms and nodes of data must stay as ground gave them. To leave out ground "
            "formulas, set their hyperedge_weight to 0."
        )
    if atoms.world.program != program:
        raise InputError("data comes from another network, or from before fit. Call ground again.")
    return atoms


def _hyperedges(data: GroundNetwork, num_atoms: int, num_formulas: int) -> FactTable:
    index, kind = _tensor(data, "hyperedge_index"), _tensor(data, "hyperedge_type")
    try:
        slots = Slots.of(index, kind, 2 * num_atoms, num_formulas)
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"In data.hyperedge_index or data.hyperedge_type: {error}.") from None
    if len(empty := (slots.ptr.diff() == 0).nonzero()):
        raise InputError(
            f"Hyperedge {int(empty[0])} has no column in data.hyperedge_index. To drop "
            "hyperedges, use data.edge_subgraph(kept)."
        )
    return FactTable(kind.long(), slots.ptr, slots.member)


def _check_blocks(network: GroundNetwork) -> None:
    literal, edge = network.hyperedge_index.numpy()
    pairs = np.sort(edge * network.num_atoms + network.block_index.numpy()[literal // 2])
    if len(repeated := pairs[1:][np.diff(pairs) == 0]):
        raise InputError(
            f"Hyperedge {repeated[0] // network.num_atoms} has two nodes of one atom, or of one "
            "exactly-one argument, in data.hyperedge_index."
        )


def _tensor(data: GroundNetwork, name: str) -> torch.Tensor:
    try:
        return torch.as_tensor(data[name]).detach().cpu()
    except KeyError, RuntimeError, TypeError, ValueError:
        raise InputError(f"data.{name} must be a tensor of numbers.") from None


def _numbers(data: GroundNetwork, name: str, size: int, owner: str) -> Floats:
    if (values := _tensor(data, name)).shape != (size,):
        raise InputError(
            f"data.{name} needs one number for each {owner}: the shape [{size}], "
            f"not {list(values.shape)}."
        )
    return values.double().numpy()


def _require(name: str, values: Floats, is_valid: Mask, rule: str) -> None:
    for place in np.flatnonzero(~is_valid)[:1]:
        raise InputError(f"data.{name}[{place}] is {values[place]:g}, but all must be {rule}.")


def _unrounded(values: Floats, original: Floats) -> Floats:
    """What the user left alone gets back the digits that `ground` dropped for torch's float32."""
    return np.where(values == original.astype(np.float32), original, values)
