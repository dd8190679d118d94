"""The sparse operations that everything else runs on."""

from refactor_kg.ops.hypergraph import Hypergraph
from refactor_kg.ops.messages import pass_messages

__all__ = ["Hypergraph", "pass_messages"]
