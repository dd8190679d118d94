"""A target: the few relations of a graph that a model is for."""

from collections.abc import Iterable

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.graph.knowledge_graph import KnowledgeGraph


def as_target(graph: KnowledgeGraph, target: str | Iterable[str] | None) -> tuple[str, ...]:
    """The names of these relations, each once and in the graph's order. Labels do as well."""
    if target is None:
        return ()
    texts = (
        list(target) if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    )
    if not texts:
        raise InputError(
            f"target must name a relation or several, or be None, not {quote(target)}."
        )
    return tuple(graph.relations[index] for index in sorted({*map(graph.relations.index, texts)}))


def is_of(graph: KnowledgeGraph, facts: FactTable, target: tuple[str, ...]) -> Tensor:
    """Which of these facts, in the graph's ids, have one of the relations."""
    ids = facts.relation.new_tensor([graph.relations.index(name) for name in target])
    return torch.isin(facts.relation, ids)
