"""A set of facts with the indexes that models walk, each built on first use."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.loops import LoopBan
from refactor_kg.facts.mirrors import Units
from refactor_kg.ops import Hypergraph
from refactor_kg.ops.adjacency import Adjacency, Holders
from refactor_kg.ops.matching import BodyMatcher
from refactor_kg.ops.walks.links import Links, Steps

_SHOWN_MIRRORS = 10  # One unit in this many.


@dataclass(frozen=True, eq=False)
class GraphIndex:
    facts: FactTable  # On the CPU.
    num_entities: int
    arity: Tensor
    x: Tensor | None = None
    _hypergraphs: dict[torch.device, Hypergraph] = field(default_factory=dict, init=False)

    def of(self, facts: FactTable) -> GraphIndex:
        """The same entities with these facts; if they are the same too, with the same indexes."""
        return self if facts.member is self.facts.member else replace(self, facts=facts)

    @cached_property
    def holders(self) -> Holders:
        return Holders.of(self.adjacency)

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency.of(self.facts, self.num_entities, self.arity)

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.arity)

    @cached_property
    def links(self) -> Links:
        return Links.of_indexed(self.facts, self.adjacency, self.steps)

    @cached_property
    def matcher(self) -> BodyMatcher:
        return BodyMatcher(self.facts)

    def hypergraph(self, device: torch.device) -> Hypergraph:
        """With roles as weight ids."""
        if device not in self._hypergraphs:
            facts, role = self.facts.to(device), torch.from_numpy(self.adjacency.role)
            sizes = self.num_entities, self.adjacency.num_roles
            self._hypergraphs[device] = Hypergraph.from_slots(facts.member, facts.ptr, role, *sizes)
        return self._hypergraphs[device]

    @cached_property
    def known(self) -> AnswerIndex:
        return AnswerIndex(self.facts)

    @cached_property
    def hidden_together(self) -> Units:
        """What training hides with a fact that it asks about: its mirrors, or they would be all
        that a model learns. A few stay in view, to teach it to supply a mirror that is missing."""
        return Units.of(self.facts).parted(_SHOWN_MIRRORS, self.facts.relation)

    @cached_property
    def loop_ban(self) -> LoopBan:
        return LoopBan(self.facts, len(self.arity))

    @cached_property
    def slot_fact(self) -> Tensor:
        return self.facts.slot_facts()[0]

    def degree(self, gate: Tensor | None) -> Tensor:
        """Each entity's number of facts, each counted by its gate."""
        if gate is None:
            return torch.from_numpy(self.adjacency.degree).float()
        member, fact = self.facts.member.to(gate.device), self.slot_fact.to(gate.device)
        return gate.new_zeros(self.num_entities).index_add(0, member, gate.index_select(0, fact))
