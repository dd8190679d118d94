"""An atom's Markov blanket: the ground formulas that it is in, and what each adds to its logit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.atoms import Floats
from refactor_kg.logic.grounding.conjunctions import NO_LITERAL
from refactor_kg.logic.grounding.grounder import Grounder
from refactor_kg.logic.grounding.network import Network, literal_states
from refactor_kg.logic.grounding.world import PartialWorld, Table
from refactor_kg.logic.syntax.formula import Formula
from refactor_kg.logic.syntax.program import HARD, WeightedFormula
from refactor_kg.ops import pass_messages


class GroundRule(NamedTuple):
    formula: Formula
    effect: float  # E[satisfied if the atom is true − satisfied if it is false]
    others: dict[Fact, float]  # its other atoms, with their probabilities


def ground_rules(
    world: PartialWorld, weighted: WeightedFormula, atom: int, probability: Floats
) -> Iterator[GroundRule]:
    """The expectation takes the other atoms as independent, with these probabilities."""
    grounder = Grounder(world, weighted.formula)
    effects: dict[Formula, float] = defaultdict(float)
    unknown: dict[Formula, set[int]] = defaultdict(set)
    for batch in grounder.violations(weighted.weight == HARD):
        if not len(batch := grounder.completed(batch[(batch.literals // 2 == atom).any(1)])):
            continue
        for row, effect in enumerate(
            conjunction_effects(batch.literals, atom, probability).tolist()
        ):
            formula, literals = grounder.instance(batch, row), batch.literals[row]
            effects[formula] += effect
            unknown[formula].update((literals[literals != NO_LITERAL] // 2).tolist())
    named = [_facts_in(formula) for formula in effects]
    distinct, fact = set().union(*named), world.fact(atom)
    number, place = (world.find(table, distinct) for table in (Table.UNKNOWN, Table.TRUE))
    for (formula, effect), facts in zip(effects.items(), named, strict=True):
        others = {
            f: float(probability[number[f]] if number[f] >= 0 else place[f] >= 0) for f in facts
        }
        for other in sorted(unknown[formula].difference(map(number.get, facts))):  # Under EXIST
            others[world.fact(other)] = float(probability[other])
        del others[fact]
        yield GroundRule(formula, effect, others)


def conjunction_effects(literals: Ids, atom: int, probability: Floats) -> Floats:
    """Each conjunction's term in the atom's logit: the gradient of its gate."""
    edges = FactTable.from_rows(
        torch.zeros(len(literals), dtype=torch.long), torch.from_numpy(literals)
    )
    network = Network(np.arange(len(probability) + 1), edges, np.ones(len(edges)), np.ones(1))
    x = literal_states(probability[:, None])
    with torch.inference_mode(False), torch.enable_grad():
        gate = torch.ones(len(edges), dtype=x.dtype, requires_grad=True)
        cost = pass_messages(network.graph, x, x.new_ones(1, 1), gate)
        return torch.autograd.grad(cost[2 * atom, 0] - cost[2 * atom + 1, 0], gate)[0].numpy()


def _facts_in(formula: Formula) -> list[Fact]:
    return [Fact(a.relation, *map(str, a.terms)) for a in formula.atoms if not a.variables]
