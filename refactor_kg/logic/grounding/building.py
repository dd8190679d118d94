"""From a world and its formulas to a ground network, and back to the formulas in conflict."""

from dataclasses import replace

import numpy as np
import torch

from refactor_kg.errors import ContradictionError, LimitError
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Floats, Ids
from refactor_kg.facts.names import quote
from refactor_kg.logic.grounding.conjunctions import MAX_LITERALS, NO_LITERAL, stacked
from refactor_kg.logic.grounding.grounder import Grounder
from refactor_kg.logic.grounding.instances import instances
from refactor_kg.logic.grounding.network import AtomNames, GroundNetwork, network_of
from refactor_kg.logic.grounding.structure import edge_table
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.labels import with_names
from refactor_kg.logic.syntax.formula import Formula
from refactor_kg.logic.syntax.program import HARD, WeightedFormula

MOST_SHOWN = 12


def ground(world: PartialWorld, formulas: tuple[WeightedFormula, ...]) -> GroundNetwork:
    """An edge's type is its formula's place. Equal conjunctions of a formula become one edge."""
    if world.graph is not None:  # A formula may call a constant by its label.
        name_for = world.graph.entities.name_for
        formulas = tuple(replace(f, formula=with_names(f.formula, name_for)) for f in formulas)
    none = torch.zeros(0, dtype=torch.long)
    tables = [FactTable.from_rows(none, none.view(0, 1))]
    counts: list[Floats] = [np.zeros(0)]
    num_literals = 0
    for place, weighted in enumerate(formulas):
        try:
            literals, count = _merged_violations(world, weighted)
            if (num_literals := num_literals + literals.size) > MAX_LITERALS:
                raise LimitError(f"It takes the network past {MAX_LITERALS:,} literals.")
        except LimitError as error:
            raise LimitError(
                f"Can't ground the formula {quote(str(weighted))}. {error} Tie its variables "
                "together with evidence predicates, query fewer predicates, or split the database."
            ) from None
        if len(count):
            kind = torch.full((len(count),), place)
            tables.append(FactTable.from_rows(kind, torch.from_numpy(literals)))
            counts.append(count)
    weight = np.array([weighted.weight or 0.0 for weighted in formulas])
    edges, count = FactTable.cat(tables), np.concatenate(counts)
    network = network_of(edges, count, weight, world.block, world.prior)
    network.atoms = AtomNames(world, formulas)
    return network


def _merged_violations(world: PartialWorld, weighted: WeightedFormula) -> tuple[Ids, Floats]:
    batches, counts = [], [np.zeros(0)]
    if _is_in_world(weighted.formula, world):
        grounder = Grounder(world, weighted.formula)
        for batch in grounder.violations(weighted.weight == HARD):
            if len(broken := np.flatnonzero((batch.literals == NO_LITERAL).all(1))):
                groundings = [grounder.instance(batch, row) for row in broken[:MOST_SHOWN]]
                raise _contradiction(groundings, len(broken))
            batches.append(batch.literals)
            counts.append(np.full(len(batch), grounder.multiplicity(batch)))
    literals = stacked(batches)
    first, kind, _ = distinct_rows(literals.T)
    return literals[first], np.bincount(kind, np.concatenate(counts)).astype(float)


def _is_in_world(formula: Formula, world: PartialWorld) -> bool:
    """A `+` variable's constant may come from another of the training worlds."""
    return all(
        term in world.ids[kind]
        for atom in formula.atoms
        for term, kind in zip(
            atom.terms, world.program.predicates[atom.relation].types, strict=True
        )
        if isinstance(term, str)
    )


def conflict(network: GroundNetwork, edges: Ids) -> ContradictionError:
    """The error for hard hyperedges that can't all be avoided, with the groundings behind them."""
    shown, groundings = edge_table(network)[torch.from_numpy(edges[:MOST_SHOWN])], []
    for place in shown.relation.unique().tolist():
        literals = shown[shown.relation == place].rows().numpy()
        found = instances(network.atoms.world, network.atoms.formulas[place], literals, False)
        groundings += [formula for _, formula in found]
    return _contradiction(groundings, len(edges))


def _contradiction(groundings: list[Formula], total: int) -> ContradictionError:
    lines = [f"  {formula.to_mln()}." for formula in dict.fromkeys(groundings)]
    if total > MOST_SHOWN:
        lines.append(f"  and {total - MOST_SHOWN:,} more")
    return ContradictionError(
        "These groundings of hard formulas can't all hold, given the evidence and any exactly-one "
        "arguments (an unstated atom is false, unless it is being inferred):\n" + "\n".join(lines)
    )
