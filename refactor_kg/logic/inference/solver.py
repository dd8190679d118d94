"""Choosing a method for each connected component, and running it."""

from collections.abc import Callable

import numpy as np
import torch

from refactor_kg.errors import InputError, LimitError
from refactor_kg.facts.arrays import Floats, Ids, Mask
from refactor_kg.facts.names import quote
from refactor_kg.logic.grounding.network import GroundNetwork, UnsatisfiableError
from refactor_kg.logic.grounding.structure import (
    components,
    edge_blocks,
    edge_costs,
    edge_table,
    message_graph,
    subnetworks,
    with_prior_as_edges,
)
from refactor_kg.logic.inference.exact import enumerate_worlds, world_bits
from refactor_kg.logic.inference.gibbs import Gibbs
from refactor_kg.logic.inference.mcsat import McSat, sweep_work
from refactor_kg.logic.inference.sampling import BUDGET, MIN_SWEEPS, TOLERATED_ERROR, estimate
from refactor_kg.nn.conv.mean_field_conv import MeanFieldConv

METHODS = ("auto", "exact", "gibbs", "mcsat", "mean_field")
MAX_EXACT_BITS = 24

_ALWAYS_EXACT_BITS = 8
_EXACT_BUDGET = 1e8  # worlds × (atoms + literals / 16): a second or two
_WIDE_EDGES = 32  # The operation is quadratic in an edge's arity, and MC-SAT is linear.
_MEAN_FIELD_ITERATIONS = 500


class Inference:
    """Holds a `value`, its `method` and whether that `converged`, for each atom."""

    def __init__(
        self,
        network: GroundNetwork,
        seed: int,
        sweeps: int | None,
        advance_to: Callable[[float], None] = lambda _: None,
    ) -> None:
        self.network = network = with_prior_as_edges(network)
        self.sweeps, self._advance_to = sweeps, advance_to
        self.random = np.random.default_rng(seed)
        self.component = components(network)
        self._atom_component = self.component[network.block_index.numpy()]
        self._edge_component = self.component[edge_blocks(network)]
        self._sizes = np.bincount(self._atom_component)
        self._arity = edge_table(network).arity.numpy()
        self.value: Floats = np.zeros(network.num_atoms)
        self.method = np.full(network.num_atoms, "", object)
        self.converged = np.ones(network.num_atoms, bool)
        self._error = np.full(network.num_atoms, np.inf)
        self._is_unsettled = np.zeros(network.num_atoms, bool)

    def find_marginals(self, method: str) -> None:
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {quote(method)}.")
        exact, arity = self._to_enumerate(method), self._arity
        by_mcsat = self._per_component(np.isinf(edge_costs(self.network))) > 0
        if method == "auto":
            by_mcsat |= self._per_component(arity**2) > _WIDE_EDGES * self._per_component(arity)
        by_mcsat |= method == "mcsat"
        self._run(exact, self._exact_marginals)
        self._run(~exact & by_mcsat, self._mcsat)
        self._run(~exact & ~by_mcsat, self._mean_field if method == "mean_field" else self._gibbs)
        if method == "auto":
            unsettled = np.bincount(self._atom_component, self._is_unsettled) > 0
            work = sweep_work(self._per_component(arity), self._sizes) * MIN_SWEEPS
            retried = ~by_mcsat & unsettled
            self._run(retried & _cheapest(work * retried, 2 * BUDGET), self._mcsat)

    def find_most_probable(self) -> None:
        exact = self._to_enumerate("auto")
        self._run(exact, self._exact_best)
        self._run(~exact, self._anneal)

    def _per_component(self, of_edges: Ids | Mask) -> Floats:
        return np.bincount(self._edge_component, of_edges, len(self._sizes)).astype(float)

    def _to_enumerate(self, method: str) -> Mask:
        bits = world_bits(self.network, self.component)
        if method == "exact" and bits.max(initial=0) > MAX_EXACT_BITS:
            raise LimitError(
                f"A connected component has 2^{bits.max():.0f} worlds, and exact inference takes "
                f"at most 2^{MAX_EXACT_BITS}. Leave method out, to sample it."
            )
        if method != "auto":
            return np.full(len(bits), method == "exact")
        size = self._sizes + self._per_component(self._arity) / 16
        always = (bits <= _ALWAYS_EXACT_BITS) | (np.bincount(self.component) == 1)
        return _cheapest(np.where(always, 0, 2 ** np.minimum(bits, 60) * size), _EXACT_BUDGET)

    def _run(self, chosen: Mask, solve: Callable[[GroundNetwork, Ids, Ids], None]) -> None:
        """Call `solve` on these components, with their atoms' ids and their blocks' components."""
        if not chosen.any():
            return
        blocks = np.flatnonzero(chosen[self.component])
        blocks = blocks[np.argsort(self.component[blocks], kind="stable")]
        part, atoms = next(subnetworks(self.network, [blocks]))
        try:
            solve(part, atoms, (np.cumsum(chosen) - 1)[self.component[blocks]])
        except UnsatisfiableError as error:
            raise UnsatisfiableError(int(atoms[error.atom])) from None

    def _exact_marginals(self, part: GroundNetwork, atoms: Ids, component: Ids) -> None:
        self.value[atoms], self.method[atoms] = enumerate_worlds(part, component)[0], "exact"

    def _exact_best(self, part: GroundNetwork, atoms: Ids, component: Ids) -> None:
        self.value[atoms], self.method[atoms] = enumerate_worlds(part, component)[1], "exact"

    def _gibbs(self, part: GroundNetwork, atoms: Ids, component: Ids) -> None:
        self._sample("gibbs", Gibbs(part, self.random), atoms, component[part.block_index.numpy()])

    def _mcsat(self, part: GroundNetwork, atoms: Ids, component: Ids) -> None:
        self._sample(
            "mcsat", McSat(part, component, self.random), atoms, component[part.block_index.numpy()]
        )

    def _sample(self, name: str, sampler: Gibbs | McSat, atoms: Ids, component: Ids) -> None:
        """A second sampler's result replaces the first's where its error is smaller."""
        result = estimate(sampler, component, self.sweeps, self._advance_to)
        self._is_unsettled[atoms] = ~result.is_settled(component)
        errors = np.bincount(component, result.error), np.bincount(component, self._error[atoms])
        better = (errors[0] < errors[1])[component]
        atoms = atoms[better]
        self.value[atoms], self._error[atoms] = result.probability[better], result.error[better]
        self.method[atoms], self.converged[atoms] = name, self._error[atoms] <= TOLERATED_ERROR

    def _anneal(self, part: GroundNetwork, atoms: Ids, component: Ids) -> None:
        best = McSat(part, component, self.random).anneal(self.sweeps, self._advance_to)
        (self.value[atoms], self.converged[atoms]), self.method[atoms] = best, "annealing"

    @torch.no_grad()
    def _mean_field(self, part: GroundNetwork, atoms: Ids, component: Ids) -> None:
        conv = MeanFieldConv(1).double()
        conv.weight.fill_(1)
        graph, block = message_graph(part), part.block_index
        gate = torch.from_numpy(edge_costs(part))
        q = conv.probabilities(gate.new_zeros(len(atoms), 1), block)
        for iteration in range(self.sweeps or _MEAN_FIELD_ITERATIONS):
            change = conv.probabilities(conv.messages(graph, q, gate), block) - q
            q += change * (0.5 if iteration < 100 else 0.1)  # Smaller steps end most oscillation.
            if change.abs().max() < 1e-7:
                break
        owner = component[part.block_index.numpy()]
        is_moving = np.bincount(owner, change[:, 0].abs().numpy() > 1e-4) > 0
        self.value[atoms], self.method[atoms] = q[:, 0].numpy(), "mean_field"
        self.converged[atoms] = ~is_moving[owner]


def _cheapest(work: Floats, budget: float) -> Mask:
    """As many jobs as the budget pays for."""
    order, spent = np.argsort(work, kind="stable"), np.empty(len(work))
    spent[order] = np.cumsum(work[order])
    return spent <= budget
