"""The sparse operations that everything else runs on."""

from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.allocator import keep_freed_memory
from refactor_kg.ops.compiling.threading_layer import prefer_safe_layer
from refactor_kg.ops.frontier.expansion import Frontier, expand_frontier
from refactor_kg.ops.messages.hypergraph import Hypergraph
from refactor_kg.ops.messages.operation import pass_messages

__all__ = ["Adjacency", "Frontier", "Hypergraph", "expand_frontier", "pass_messages"]

keep_freed_memory()
prefer_safe_layer()
