"""A ground network and its inferred values, in the forms that users get."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from refactor_kg.explain import Explanation, Grounding, Part, RuleContribution
from refactor_kg.facts import Fact
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.world import PartialWorld, TableKind
from refactor_kg.logic.inference.blanket import blanket_of, edge_effects, ground_rules
from refactor_kg.logic.inference.solver import Inference
from refactor_kg.logic.labels import Labels
from refactor_kg.logic.syntax.program import HARD

if TYPE_CHECKING:
    import pandas as pd

_NEGLIGIBLE = 1e-12


def as_frame(world: PartialWorld, inference: Inference, column: str, dtype: type) -> pd.DataFrame:
    """A row for each query atom that the evidence doesn't state as true or false."""
    import pandas as pd

    facts: list[Fact] = []
    values, methods, converged = [], [], []
    for name in world.query:
        atoms, place = world.atoms[name], list(world.atoms).index(name)
        span = slice(*world.predicate_ptr[place : place + 2])
        facts += world.facts(name, np.concatenate([atoms.unknown, atoms.implied]))
        values += [inference.value[span], atoms.implied_value]
        methods += [inference.method[span], np.full(len(atoms.implied), "exact", object)]
        converged += [inference.converged[span], np.ones(len(atoms.implied), bool)]
    frame = pd.DataFrame(
        {
            "fact": pd.Series(facts, dtype=object),
            column: np.concatenate(values).astype(dtype),
            "method": np.concatenate(methods),
            "converged": np.concatenate(converged),
        }
    )
    if labels := _labels(world):
        frame.insert(1, "fact_label", list(map(labels.text, facts)))
    return frame


def as_explanation(
    fact: Fact, network: GroundNetwork, inference: Inference, notes: list[str]
) -> Explanation:
    world = network.atoms.world
    atom, labels = world.find(TableKind.UNKNOWN, [fact])[fact], _labels(world)
    if atom < 0:
        is_true = world.find(TableKind.TRUE, [fact])[fact] >= 0
        notes = [*notes, "Its exactly-one argument settles it."]
        return Explanation(fact, is_true, notes=notes, labels=labels)
    blanket, probability = blanket_of(network, atom), inference.value
    effect, rules, probabilities = edge_effects(blanket, atom, probability), [], {}
    for place in blanket.hyperedge_type.unique().tolist():
        weight, groundings = float(network.formula_weight[place]), []
        unit = 1 if weight == HARD else weight
        for formula, share, others in ground_rules(blanket, place, effect, atom, probability):
            if abs(unit * share) > _NEGLIGIBLE:
                groundings.append(Grounding(tuple(others), unit * share, formula))
                probabilities.update(others)
        total = unit * math.fsum(effect[blanket.hyperedge_type.numpy() == place])
        if groundings or abs(total) > _NEGLIGIBLE:
            formula = network.atoms.formulas[place].formula
            rules.append(RuleContribution(formula, weight, total, groundings))
    prior = float(network.prior[atom])
    parts = (
        [Part("soft evidence" if prior == world.prior[atom] else "prior", prior)] if prior else []
    )
    notes = [*notes, *_caveats(fact, world, inference, atom)]
    return Explanation(fact, probability[atom], rules, parts, probabilities, notes, labels=labels)


def _labels(world: PartialWorld) -> Labels:
    return Labels() if world.graph is None else Labels.of(world.graph)


def _caveats(fact: Fact, world: PartialWorld, inference: Inference, atom: int) -> Iterator[str]:
    if world.program.predicates[fact.relation].exclusive:
        yield "Exactly one value is true, so this score competes with those of the other values."
    if not inference.converged[atom]:
        yield f"The probability is uncertain: {inference.method[atom]} didn't converge."
