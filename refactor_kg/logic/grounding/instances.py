"""From hyperedges back to the ground formulas that they stand for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.conjunctions import stacked
from refactor_kg.logic.grounding.grounder import Grounder
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.syntax.formula import Formula
from refactor_kg.logic.syntax.program import HARD, WeightedFormula


def instances(
    world: PartialWorld, weighted: WeightedFormula, literals: Ids, complete: bool = True
) -> Iterator[tuple[int, Formula]]:
    """Each grounding that a row of `literals` violates, after the number of that row.

    A network doesn't store them, so this grounds the formula again. Without `complete`, a variable
    stays where any constant would do.
    """
    grounder, wanted = Grounder(world, weighted.formula), np.sort(literals, 1)[:, ::-1]
    for batch in grounder.violations(weighted.weight == HARD):
        batch = batch[np.isin(batch.literals[:, 0], wanted[:, 0])]
        first, kind, _ = distinct_rows(stacked([wanted, batch.literals]).T)
        source = first[kind[len(wanted) :]]
        if len(batch := replace(batch, source=source)[source < len(wanted)]):
            batch = grounder.completed(batch) if complete else batch
            for row, number in enumerate(batch.source.tolist()):
                yield number, grounder.instance(batch, row)
