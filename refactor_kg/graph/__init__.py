"""The graph that every task takes, its indexes, and its forms in other libraries."""

from refactor_kg.graph.knowledge_graph import KnowledgeGraph

__all__ = ["KnowledgeGraph"]
