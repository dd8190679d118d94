"""Running inference on a ground network, with errors in the user's terms."""

from collections.abc import Callable

from refactor_kg.errors import NotFittedError
from refactor_kg.facts.names import quote
from refactor_kg.logic.grounding.building import conflict, ground
from refactor_kg.logic.grounding.network import GroundNetwork, UnsatisfiableError
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.inference.satisfiability import conflicting_edges
from refactor_kg.logic.inference.solver import Inference
from refactor_kg.logic.syntax.program import Program
from refactor_kg.tasks.markov_logic.inputs import check_sampling
from refactor_kg.training.slow_work import reporting_if_slow


def check_weighted(program: Program) -> None:
    for weighted in program.formulas:
        if weighted.weight is None:
            raise NotFittedError(
                f"The formula {quote(str(weighted))} has no weight. Write one before it, end "
                "it with a period to make it hard, or learn the weights with fit."
            )


def weighted_network(world: PartialWorld) -> GroundNetwork:
    check_weighted(world.program)
    return ground(world, world.program.formulas)


def solve(
    network: GroundNetwork, find: Callable[[Inference], None], seed: int, sweeps: int | None
) -> Inference:
    check_sampling(seed, sweeps)
    try:
        with reporting_if_slow("Sampling") as advance_to:
            inference = Inference(network, seed, sweeps, advance_to)
            find(inference)
    except UnsatisfiableError as error:
        raise conflict(network, conflicting_edges(network, error.atom)) from None
    return inference
