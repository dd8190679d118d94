"""A set of facts with the indexes that models walk, each built on first use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from refactor_kg.data import FactTable
from refactor_kg.data.answers import AnswerIndex
from refactor_kg.ops import Hypergraph
from refactor_kg.ops.adjacency import Adjacency


@dataclass(frozen=True)
class Evidence:
    facts: FactTable  # On the CPU.
    num_entities: int
    arity: Tensor
    device: torch.device
    x: Tensor | None = None

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency.of(self.facts, self.num_entities, self.arity)

    @cached_property
    def hypergraph(self) -> Hypergraph:
        """With roles as weight ids."""
        facts, role = self.facts.to(self.device), torch.from_numpy(self.adjacency.role)
        sizes = self.num_entities, self.adjacency.num_roles
        return Hypergraph.from_slots(facts.member, facts.ptr, role, *sizes)

    @cached_property
    def known(self) -> AnswerIndex:
        return AnswerIndex(self.facts)

    @cached_property
    def slot_fact(self) -> Tensor:
        return self.facts.slot_facts()[0]

    def degree(self, gate: Tensor | None) -> Tensor:
        """Each entity's number of facts, each counted by its gate."""
        if gate is None:
            return torch.from_numpy(self.adjacency.degree).to(self.device, torch.float32)
        member, fact = self.facts.member.to(self.device), self.slot_fact.to(self.device)
        return gate.new_zeros(self.num_entities).index_add(0, member, gate.index_select(0, fact))
