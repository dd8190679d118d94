"""An atom's Markov blanket: the ground formulas that it is in, and what each adds to its logit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from refactor_kg.facts import Fact
from refactor_kg.facts.arrays import Floats
from refactor_kg.logic.grounding.conjunctions import NO_LITERAL
from refactor_kg.logic.grounding.instances import instances
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.structure import (
    edge_costs,
    edge_table,
    literal_states,
    message_graph,
)
from refactor_kg.logic.grounding.world import TableKind
from refactor_kg.logic.syntax.formula import Formula
from refactor_kg.ops import pass_messages


class GroundRule(NamedTuple):
    formula: Formula
    effect: float  # E[satisfied if the atom is true − satisfied if it is false]
    others: dict[Fact, float]  # its other atoms, with their probabilities


def blanket_of(network: GroundNetwork, atom: int) -> GroundNetwork:
    """With only the hyperedges that hold the atom and cost something."""
    literal, edge = network.hyperedge_index.numpy()
    near = edge[literal // 2 == atom]
    return network.edge_subgraph(torch.from_numpy(near[edge_costs(network)[near] != 0]))


def edge_effects(network: GroundNetwork, atom: int, probability: Floats) -> Floats:
    """Each hyperedge's term in the atom's logit, if its formula had the weight 1.

    It is the gradient of a mask on the hyperedge. The other atoms count as independent, with
    these probabilities.
    """
    with torch.inference_mode(False), torch.enable_grad():
        graph, x = message_graph(network), literal_states(probability[:, None])
        mask = torch.ones(network.num_edges, dtype=x.dtype, requires_grad=True)
        cost = pass_messages(graph, x, x.new_ones(1, 1), mask)
        (slope,) = torch.autograd.grad(cost[2 * atom, 0] - cost[2 * atom + 1, 0], mask)
    return slope.numpy() * network.hyperedge_weight.numpy()


def ground_rules(
    blanket: GroundNetwork, place: int, effect: Floats, atom: int, probability: Floats
) -> Iterator[GroundRule]:
    """One formula's groundings. Those behind a hyperedge share its `effect` equally."""
    world, is_own = blanket.atoms.world, blanket.hyperedge_type == place
    literals = edge_table(blanket)[is_own].rows().numpy()
    found = list(instances(world, blanket.atoms.formulas[place], literals))
    sharing = np.bincount([edge for edge, _ in found], minlength=len(literals))
    share = (effect[is_own.numpy()] / np.maximum(sharing, 1)).tolist()
    effects: dict[Formula, float] = defaultdict(float)
    unknown: dict[Formula, set[int]] = defaultdict(set)
    for edge, formula in found:
        effects[formula] += share[edge]
        unknown[formula].update((literals[edge, literals[edge] != NO_LITERAL] // 2).tolist())
    named = [_facts_in(formula) for formula in effects]
    distinct, fact = set().union(*named), world.fact(atom)
    number, row = (world.find(table, distinct) for table in (TableKind.UNKNOWN, TableKind.TRUE))
    for (formula, total), facts in zip(effects.items(), named, strict=True):
        others = {
            f: float(probability[number[f]] if number[f] >= 0 else row[f] >= 0) for f in facts
        }
        for other in sorted(unknown[formula].difference(map(number.get, facts))):  # Under EXIST
            others[world.fact(other)] = float(probability[other])
        del others[fact]
        yield GroundRule(formula, total, others)


def _facts_in(formula: Formula) -> list[Fact]:
    return [Fact(a.relation, *map(str, a.terms)) for a in formula.atoms if not a.variables]
