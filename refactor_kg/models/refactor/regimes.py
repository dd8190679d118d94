"""The choice between ReFactor GNN's two regimes."""

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.refactor.bounded import BoundedStates
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.refactor.states import States
from refactor_kg.models.refactor.unbounded import UnboundedStates
from refactor_kg.models.refactor.unbounded_nary import UnboundedNAryStates


def refactor_scorer(method: ReFactor, graph: KnowledgeGraph) -> States:
    if method.depth is not None:
        return BoundedStates(method, graph)
    return (UnboundedStates if (graph.arity == 2).all() else UnboundedNAryStates)(method, graph)
