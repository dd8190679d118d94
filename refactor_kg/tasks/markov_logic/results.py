"""A ground network and its inferred values, in the forms that users get."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from refactor_kg.explain import Explanation, Grounding, Part, RuleContribution
from refactor_kg.facts import Fact
from refactor_kg.facts.arrays import Ids
from refactor_kg.graph.interchange.pyg_data import HypergraphData, hyperedge_index
from refactor_kg.logic.grounding.network import Network
from refactor_kg.logic.grounding.world import PartialWorld, Table
from refactor_kg.logic.inference.blanket import ground_rules
from refactor_kg.logic.inference.components import Inference
from refactor_kg.logic.syntax.program import HARD

if TYPE_CHECKING:
    import pandas as pd

_NEGLIGIBLE = 1e-12


class AtomNames:
    """The `Fact` of each atom, made on demand. PyG would visit every item of a `Sequence`."""

    def __init__(self, world: PartialWorld) -> None:
        self._world = world

    def __len__(self) -> int:
        return self._world.num_atoms

    def __getitem__(self, index: int | slice | list[int] | Ids | Tensor) -> Fact | list[Fact]:
        """One fact for a number, and a list for a slice, a mask or several numbers."""
        atoms = range(len(self))
        if isinstance(index, slice):
            return list(map(self._world.fact, atoms[index]))
        chosen = torch.as_tensor(index).cpu()
        if chosen.dim() == 0:
            return self._world.fact(atoms[chosen])
        if chosen.dtype == torch.bool:
            chosen = torch.arange(len(self))[chosen]
        return [self._world.fact(atoms[atom]) for atom in chosen.tolist()]

    def __iter__(self) -> Iterator[Fact]:
        for name, atoms in self._world.atoms.items():
            yield from self._world.facts(name, atoms.unknown)

    def __repr__(self) -> str:
        return f"AtomNames({len(self)})"

    def __deepcopy__(self, memo: object) -> AtomNames:
        return self


def as_data(world: PartialWorld, network: Network) -> Data:
    edges, dtype = network.edges, torch.get_default_dtype()
    return HypergraphData(
        num_nodes=2 * world.num_atoms,
        hyperedge_index=hyperedge_index(edges),
        hyperedge_type=edges.relation,
        hyperedge_weight=torch.tensor(network.count, dtype=dtype),
        formula_weight=torch.tensor(network.weight, dtype=dtype),
        prior=torch.tensor(world.prior, dtype=dtype),
        block_index=torch.tensor(world.block),
        atoms=AtomNames(world),
    )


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
    return pd.DataFrame(
        {
            "fact": pd.Series(facts, dtype=object),
            column: np.concatenate(values).astype(dtype),
            "method": np.concatenate(methods),
            "converged": np.concatenate(converged),
        }
    )


def as_explanation(
    fact: Fact, world: PartialWorld, network: Network, inference: Inference, notes: list[str]
) -> Explanation:
    atom = world.find(Table.UNKNOWN, [fact])[fact]
    if atom < 0:
        is_true = world.find(Table.TRUE, [fact])[fact] >= 0
        return Explanation(fact, is_true, notes=[*notes, "Its exactly-one argument settles it."])
    edge_type = network.edges.relation[network.edges.slot_facts()[0]]
    rules, probabilities = [], {}
    for place in edge_type[network.edges.member // 2 == atom].unique().tolist():
        weighted, groundings = world.program.formulas[place], []
        weight = weighted.weight or 0.0
        for formula, effect, others in ground_rules(world, weighted, atom, inference.value):
            if abs(contribution := effect * (1 if weight == HARD else weight)) > _NEGLIGIBLE:
                groundings.append(Grounding(tuple(others), contribution, formula))
                probabilities.update(others)
        if groundings:
            total = math.fsum(grounding.contribution or 0 for grounding in groundings)
            rules.append(RuleContribution(weighted.formula, weight, total, groundings))
    parts = [Part("soft evidence", float(world.prior[atom]))] if world.prior[atom] else []
    notes = [*notes, *_caveats(fact, world, inference, atom)]
    return Explanation(fact, inference.value[atom], rules, parts, probabilities, notes)


def _caveats(fact: Fact, world: PartialWorld, inference: Inference, atom: int) -> Iterator[str]:
    if world.program.predicates[fact.relation].exclusive:
        yield "Exactly one value is true, so this score competes with those of the other values."
    if not inference.converged[atom]:
        yield f"The probability is uncertain: {inference.method[atom]} didn't converge."
