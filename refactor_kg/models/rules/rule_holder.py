"""What the scorers that hold weighted rules have in common."""

from collections.abc import Sequence

from torch import Tensor

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic import Implies
from refactor_kg.models.base.protocols import RuleTable
from refactor_kg.rules.formulas import RuleWriter
from refactor_kg.rules.weights import RuleWeights
from refactor_kg.training import Scorer

_ROWS, _ATOMS = "weights.rules", "atoms."


class RuleHolder(Scorer):
    """A model file has its rules as atoms, so the rows' layout is free to change."""

    def __init__(self, graph: KnowledgeGraph, added: Sequence[Implies] = ()) -> None:
        super().__init__(graph)
        self.weights, self.writer = RuleWeights(), RuleWriter(graph, added)

    def rule_tables(self) -> list[RuleTable]:
        return [RuleTable(self.weights, self.writer)]

    def stored_tensors(self) -> dict[str, Tensor]:
        tensors = self.state_dict()
        atoms = self.writer.codec.to_tensors(tensors.pop(_ROWS))
        return tensors | {_ATOMS + name: tensor for name, tensor in atoms.items()}

    def load_stored_tensors(self, tensors: dict[str, Tensor]) -> None:
        others = {name: tensor for name, tensor in tensors.items() if not name.startswith(_ATOMS)}
        atoms = {name.removeprefix(_ATOMS): tensors[name] for name in tensors.keys() - others}
        self.load_state_dict(others | {_ROWS: self.writer.codec.from_tensors(atoms)})
