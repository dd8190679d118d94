"""Weights by maximum pseudo-likelihood: each block's probability given all the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import Bounds, minimize

from refactor_kg.errors import warn
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Floats, Mask
from refactor_kg.logic.grounding.building import conflict, ground
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.structure import edge_costs, edge_table, literal_states
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.syntax.program import HARD, WeightedFormula
from refactor_kg.ops import Hypergraph, pass_messages

MAX_ITERATIONS = 2000
DEFAULT_L2 = 1.0

_RUNAWAY = 12  # Odds of 160,000 to 1 for each grounding.


class PseudoLikelihood:
    """A softmax for each block, over its observed state and its other states.

    Row `s` of `gain` holds, for each formula, the true groundings won by moving to other state s.
    """

    def __init__(
        self, worlds: Sequence[PartialWorld], formulas: tuple[WeightedFormula, ...]
    ) -> None:
        gains, blocks, num_blocks = [], [], 0
        for world in worlds:
            gain, block = _other_states(world, formulas)
            gains.append(gain)
            blocks.append(block + num_blocks)
            num_blocks += len(world.block_ptr)
        self.gain = sparse.vstack(gains, "csr")
        is_first = np.diff(np.concatenate(blocks), prepend=-1) > 0
        self._starts, self._block = np.flatnonzero(is_first), np.cumsum(is_first) - 1

    def loss(self, weight: Floats) -> tuple[float, Floats]:
        """The negative logarithm, but for a constant, and its gradient."""
        logit = self.gain @ weight
        highest = np.maximum(0, np.maximum.reduceat(logit, self._starts))
        odds = np.exp(logit - highest[self._block])
        total = np.bincount(self._block, odds) + np.exp(-highest)
        return (highest + np.log(total)).sum(), (odds / total[self._block]) @ self.gain


def learn(
    worlds: Sequence[PartialWorld],
    formulas: tuple[WeightedFormula, ...],
    l2: float,
    family: Sequence[int] = (),
) -> tuple[WeightedFormula, ...]:
    """Minimises the loss plus `l2 / 2 · ‖parameters‖²`, from zero.

    Each formula has a parameter. Those with the same number in `family` share a further one, and
    their weight is the sum of both. A hard formula stays hard. One that no query atom affects,
    even through its family, keeps its weight or gets 0.
    """
    objective, terms = PseudoLikelihood(worlds, formulas), _terms(len(formulas), family)
    gain = objective.gain @ terms
    curvature = np.asarray(gain.power(2).sum(0)).ravel() / 4
    weight = np.array([weighted.weight or 0.0 for weighted in formulas])
    if len(fitted := np.flatnonzero(curvature)):
        objective.gain, terms = gain[:, fitted], terms[:, fitted]
        scale = np.sqrt(curvature[fitted] + l2)
        found, has_ended = minimise(objective.loss, l2, scale, MAX_ITERATIONS)
        weight = np.where(terms.sum(1) > 0, terms @ found, weight)
        if not has_ended or (not l2 and np.abs(found).max() > _RUNAWAY):
            warn(
                "Some weights didn't settle, as happens when the training data never contradict a "
                "formula. A prior such as l2=1 keeps them moderate."
            )
    return tuple(replace(f, weight=w) for f, w in zip(formulas, weight.tolist(), strict=True))


def _terms(num_formulas: int, family: Sequence[int]) -> sparse.csr_array:
    """`[formulas, parameters]`: the parameters that add up to each weight."""
    number = np.array(family, np.int64)
    members = np.flatnonzero(np.bincount(number)[number] > 1)
    own = np.arange(num_formulas)
    entries = np.append(own, members), np.append(own, num_formulas + number[members])
    return sparse.csr_array((np.ones(len(entries[0])), entries), (num_formulas, 2 * num_formulas))


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    l2: float,
    scale: Floats,
    iterations: int,
    num_positive: int = 0,
) -> tuple[Floats, bool]:
    """The weights, and whether the search ended before its limit. The first `num_positive` can't
    be negative.

    Counts differ by orders of magnitude between formulas, so each weight gets its own unit.
    """

    def scaled(point: Floats) -> tuple[float, Floats]:
        weight = point / scale
        loss, gradient = objective(weight)
        return loss + l2 / 2 * float(weight @ weight), (gradient + l2 * weight) / scale

    options = {"maxiter": iterations, "maxcor": 30, "ftol": 1e-13, "gtol": 1e-6}
    start = np.zeros(len(scale))
    bounds = Bounds(np.where(np.arange(len(scale)) < num_positive, 0, -np.inf))
    result = minimize(scaled, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return result.x / scale, result.nit < iterations


def _other_states(
    world: PartialWorld, formulas: tuple[WeightedFormula, ...]
) -> tuple[sparse.csr_array, np.ndarray]:
    """The gains and the block of each state that isn't observed, and that hard formulas allow."""
    network, truth = ground(world, formulas), world.observed
    is_hard = network.formula_weight.numpy() == HARD
    if is_hard.any():
        _check_hard_formulas(network, truth)
    logits = logits_by_formula(network, truth.astype(float))
    is_lone = (np.diff(world.block_ptr) == 1)[world.block]
    atoms = np.flatnonzero(is_lone | ~truth)
    true_atom = np.zeros(len(world.block_ptr), np.int64)
    true_atom[world.block[truth]] = np.flatnonzero(truth)
    # A state turns on an atom, or turns off the true one, or both.
    on, off = np.flatnonzero(~truth[atoms]), np.flatnonzero(truth[atoms] | ~is_lone[atoms])
    entries = np.append(on, off), np.append(atoms[on], true_atom[world.block[atoms[off]]])
    signs = np.repeat([1.0, -1.0], [len(on), len(off)])
    gain = sparse.csr_array((signs, entries), (len(atoms), len(truth))) @ logits
    is_allowed = gain @ is_hard.astype(float) == 0
    is_constant = np.diff(gain.indptr) == 0
    kept = np.flatnonzero(is_allowed & ~(is_constant & is_lone[atoms]))
    return gain[kept] @ sparse.diags_array(1.0 - is_hard), world.block[atoms[kept]]


def logits_by_formula(network: GroundNetwork, probability: Floats) -> sparse.csr_array:
    """`[atoms, formulas]`. With a node for each literal and formula, one pass keeps them apart."""
    edges = edge_table(network)
    literal = edges.member.numpy()
    formula = np.repeat(edges.relation.numpy(), edges.arity.numpy())
    first, node, _ = distinct_rows([formula, literal])
    literal, formula = literal[first], formula[first]
    weight_id = torch.zeros_like(edges.member)
    graph = Hypergraph.from_slots(torch.from_numpy(node), edges.ptr, weight_id, len(first), 1)
    x = literal_states(probability[:, None])[literal]
    cost = pass_messages(graph, x, x.new_ones(1, 1), network.hyperedge_weight)[:, 0].numpy()
    signed = cost * (1 - 2 * (literal % 2))
    return sparse.csr_array(
        (signed, (literal // 2, formula)), (len(probability), len(network.formula_weight))
    )


def _check_hard_formulas(network: GroundNetwork, truth: Mask) -> None:
    literal, edge = network.hyperedge_index.numpy()
    lacking = np.bincount(edge, truth[literal // 2] != literal % 2, network.num_edges)
    if len(broken := np.flatnonzero((lacking == 0) & np.isinf(edge_costs(network)))):
        raise conflict(network, broken)
