"""The sparse operations that everything else runs on."""

from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.frontier import Frontier, expand_frontier
from refactor_kg.ops.hypergraph import Hypergraph
from refactor_kg.ops.messages import pass_messages
from refactor_kg.ops.threading_layer import prefer_safe_layer

__all__ = ["Adjacency", "Frontier", "Hypergraph", "expand_frontier", "pass_messages"]

prefer_safe_layer()
