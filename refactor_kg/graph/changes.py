"""The facts that one graph has gained and lost against another."""

from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.graph.alignment import in_ids_of
from refactor_kg.graph.knowledge_graph import KnowledgeGraph


class Changes(NamedTuple):
    """In the new graph's ids. It must have all names of the old one."""

    added: FactTable
    removed: FactTable

    @classmethod
    def of(cls, old: KnowledgeGraph, new: KnowledgeGraph) -> Changes:
        before, after = in_ids_of(new.numbered, old.numbered, skip_unknown=True), new.table
        return cls(
            after[~AnswerIndex(before).contains(after)],
            before[~AnswerIndex(after).contains(before)],
        )

    def per_relation(self, num_relations: int) -> Tensor:
        return torch.cat([facts.relation for facts in self]).bincount(minlength=num_relations)
