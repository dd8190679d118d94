"""How many of one graph's facts another has, by name."""

from typing import NamedTuple

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.graph.alignment import in_ids_of
from refactor_kg.graph.knowledge_graph import KnowledgeGraph

_SLIGHT_SHARE = 0.05


class Overlap(NamedTuple):
    """Numbers of facts."""

    old: int
    new: int
    shared: int

    @classmethod
    def of(cls, old: KnowledgeGraph, new: KnowledgeGraph) -> Overlap:
        shared = old.num_facts
        if not extends(new, old):
            encoded = in_ids_of(new.numbered, old.numbered, skip_unknown=True)
            shared = int(AnswerIndex(new.table).contains(encoded).sum())
        return cls(old.num_facts, new.num_facts, shared)

    @property
    def is_slight(self) -> bool:
        """Whether the new graph is other evidence than the old, and not the same facts again."""
        return self.shared <= _SLIGHT_SHARE * self.new

    @property
    def keeps_all(self) -> bool:
        """If not, what a model knows of particular entities would give the lost facts away."""
        return self.shared == self.old


def extends(new: KnowledgeGraph, old: KnowledgeGraph) -> bool:
    """Whether it is the old graph itself, or that with further entities, which have no facts."""
    return new.fact_member is old.fact_member and new.fact_type is old.fact_type
