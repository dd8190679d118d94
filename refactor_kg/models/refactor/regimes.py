"""The choice between ReFactor GNN's two regimes."""

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.refactor.bounded import BoundedStates
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.refactor.states import States
from refactor_kg.models.refactor.unbounded import UnboundedStates


def refactor_scorer(method: ReFactor, graph: KnowledgeGraph) -> States:
    return (UnboundedStates if method.depth is None else BoundedStates)(method, graph)
