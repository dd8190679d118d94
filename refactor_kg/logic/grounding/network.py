"""The ground Markov network as a PyG graph, on which all inference and learning run."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from refactor_kg.errors import UnknownNameError
from refactor_kg.facts import Fact, FactLike, FactTable, as_fact
from refactor_kg.facts.arrays import Floats, Ids
from refactor_kg.graph.interchange.pyg_data import HypergraphData, hyperedge_index
from refactor_kg.logic.grounding.instances import instances
from refactor_kg.logic.grounding.world import PartialWorld, TableKind
from refactor_kg.logic.labels import fact_by_name
from refactor_kg.logic.syntax.formula import Formula
from refactor_kg.logic.syntax.program import WeightedFormula, misfit

# PyG guesses what a tensor belongs to from its length, which these may share by chance.
_BY_ATOM_OR_FORMULA = ("prior", "block_index", "formula_weight")


class GroundNetwork(HypergraphData):
    r"""`p(world) ∝ exp(Σ prior of the true atoms − Σ cost of the hyperedges that hold)`.

    Atom `a` has the nodes `2a` (false) and `2a + 1` (true), its *literals*. A hyperedge is a
    conjunction of literals that violates a formula, and its cost is
    `formula_weight[hyperedge_type] · hyperedge_weight`. An infinite cost is hard.

    A *block* is one random variable: a lone atom, or adjacent atoms of which exactly one is true.
    No hyperedge has two literals of one block.

    Attributes:
        hyperedge_index: `[2, slots]`: literal, hyperedge.
        hyperedge_type: `[hyperedges]`: the formula's place in the network.
        hyperedge_weight: `[hyperedges]`: how many groundings each one stands for.
        formula_weight: `[formulas]`.
        prior: `[atoms]`: logits.
        block_index: `[atoms]`.
        atoms: The `Fact` of each atom.

    Example:
        >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
        >>> data = mln.ground(["Rain(Monday)"], "Wet")
        >>> data.hyperedge_index.tolist()  # One violation: that Wet(Monday), atom 0, is false.
        [[0], [0]]
    """

    @property
    def num_atoms(self) -> int:
        """The number of unknown atoms, which is half that of the nodes."""
        return self.num_nodes // 2

    def ground_formulas(self, hyperedge: int) -> list[Formula]:
        r"""The groundings that a hyperedge violates. Each call grounds its formula again.

        Args:
            hyperedge: Its number.

        Returns:
            Its formula with constants for the variables, once for each grounding.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> print(*mln.ground(["Rain(Monday)"], "Wet").ground_formulas(0))
            Rain(Monday) => Wet(Monday)
        """
        hyperedge = range(self.num_edges)[hyperedge]
        literal, owner = self.hyperedge_index.cpu().numpy()
        weighted = self.atoms.formulas[int(self.hyperedge_type[hyperedge])]
        found = instances(self.atoms.world, weighted, literal[None, owner == hyperedge])
        return [formula for _, formula in found]

    def is_node_attr(self, key: str) -> bool:
        return key not in _BY_ATOM_OR_FORMULA and super().is_node_attr(key)

    def is_edge_attr(self, key: str) -> bool:
        return key not in _BY_ATOM_OR_FORMULA and super().is_edge_attr(key)


class AtomNames:
    r"""The `Fact` of each atom, made on demand. A ground network has one as its `atoms`.

    Index it like `prior`: by a number, a slice, a mask or several numbers.

    Args:
        world: The evidence that was ground, which numbers the atoms.
        formulas: The formulas that were ground, in the order of their hyperedge types.

    Example:
        >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
        >>> print(mln.ground(["Rain(Monday)"], "Wet").atoms[0])
        Wet(Monday)
    """

    # It is no `Sequence`, because PyG would visit every item of one.
    def __init__(self, world: PartialWorld, formulas: tuple[WeightedFormula, ...]) -> None:
        self.world, self.formulas = world, formulas

    def __len__(self) -> int:
        return self.world.num_atoms

    def __getitem__(self, index: int | slice | list[int] | Ids | Tensor) -> Fact | list[Fact]:
        """One fact for a number, and a list for a slice, a mask or several numbers."""
        atoms = range(len(self))
        if isinstance(index, slice):
            return list(map(self.world.fact, atoms[index]))
        chosen = torch.as_tensor(index).cpu()
        if chosen.dim() == 0:
            return self.world.fact(atoms[chosen])
        if chosen.dtype == torch.bool:
            chosen = torch.arange(len(self))[chosen]
        return [self.world.fact(atoms[atom]) for atom in chosen.tolist()]

    def __iter__(self) -> Iterator[Fact]:
        for name, atoms in self.world.atoms.items():
            yield from self.world.facts(name, atoms.unknown)

    def index(self, fact: FactLike) -> int:
        r"""The number of a fact's atom.

        Args:
            fact: A fact that the evidence leaves unknown.

        Returns:
            Its place in `prior`.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> mln.ground(["Rain(Monday)", "Rain(Friday)"], "Wet").atoms.index("Wet(Friday)")
            1
        """
        world, fact = self.world, as_fact(fact)
        if world.graph is not None:
            fact = fact_by_name(fact, world.graph)
        problem = misfit(fact.relation, len(fact.entities), world.program.predicates)
        if problem or (atom := world.find(TableKind.UNKNOWN, [fact])[fact]) < 0:
            raise UnknownNameError(
                f"{fact} is no atom of this ground network: "
                f"{problem or 'the evidence settles it, or lacks one of its constants'}."
            )
        return atom

    def __repr__(self) -> str:
        return f"AtomNames({len(self)})"

    def __deepcopy__(self, memo: object) -> AtomNames:
        return self


def network_of(
    edges: FactTable, count: Floats, weight: Floats, block: Ids, prior: Floats | None = None
) -> GroundNetwork:
    """From hyperedges as types and literals, in the form that `structure.py` expects."""
    return GroundNetwork(
        num_nodes=2 * len(block),
        hyperedge_index=hyperedge_index(edges),
        hyperedge_type=edges.relation,
        hyperedge_weight=torch.from_numpy(count),
        formula_weight=torch.from_numpy(weight),
        prior=torch.from_numpy(np.zeros(len(block)) if prior is None else prior.copy()),
        block_index=torch.tensor(block),
    )


class UnsatisfiableError(Exception):
    """No world avoids all the hard edges of the component with this atom."""

    def __init__(self, atom: int) -> None:
        self.atom = atom
