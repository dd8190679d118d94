"""The types of entities that never fill a role, and so are no candidates for it."""

import torch
from torch import Tensor

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries, offsets
from refactor_kg.facts.rows import factorize
from refactor_kg.graph.knowledge_graph import KnowledgeGraph

_UNTYPED = 0


class TypeBan:
    """An entity without a type is never left out.

    Neither is any entity from a role whose fillers mostly have no type: they could be of any.
    """

    def __init__(self, graph: KnowledgeGraph) -> None:
        self.applies, self.names = False, [""]
        if not (types := graph.entities.types):
            return
        self.names, codes = factorize(["", *(types.get(name, "") for name in graph.entities)])
        self.entity_type, self.first_role = codes[1:], offsets(graph.arity.cpu())
        role, filler = self._slots(graph.table.to("cpu"))
        num_roles = int(self.first_role[-1])
        typed, slots = (r.bincount(minlength=num_roles) for r in (role[filler != _UNTYPED], role))
        self.is_banned = (2 * typed > slots)[:, None].repeat(1, len(self.names))  # [roles, types]
        self.is_banned[role, filler] = False
        self.is_banned[:, _UNTYPED] = False
        self.applies = bool(self.is_banned.any())

    def masked(self, queries: Queries, values: Tensor, fill: float) -> Tensor:
        """`[queries, entities]`, with `fill` for those left out. `values` stay as they are."""
        if not self.applies:
            return values
        role = self.first_role[queries.relation.cpu()] + queries.position.cpu()
        is_banned = self.is_banned[role].index_select(1, self.entity_type)
        return values.masked_fill(is_banned.to(values.device), fill)

    def count_others(self, queries: Queries, known: AnswerIndex) -> Tensor:
        """For each query, how many entities are left out, besides its `known` answers."""
        if not self.applies:
            return torch.zeros_like(queries.relation)
        role = self.first_role[queries.relation] + queries.position
        sizes = self.entity_type.bincount(minlength=len(self.names))
        query, answer = known.answers(queries)
        among_known = query[self.is_banned[role[query], self.entity_type[answer]]]
        return (self.is_banned * sizes).sum(1)[role] - among_known.bincount(minlength=len(queries))

    def rules_out(self, facts: FactTable) -> Tensor:
        """Whether any of a fact's entities is left out of its slot."""
        if not self.applies:
            return torch.zeros_like(facts.relation, dtype=torch.bool)
        own = facts.to("cpu")
        fact = own.slot_facts()[0][self.is_banned[self._slots(own)]]
        return (fact.bincount(minlength=len(own)) > 0).to(facts.relation.device)

    def misplaced(self, relation: Tensor, rows: Tensor) -> Tensor:
        """For each place in `rows`, whether it holds an entity that is left out of that slot."""
        is_misplaced = torch.zeros_like(rows, dtype=torch.bool)
        if self.applies:
            row, position = (rows != NO_ENTITY).nonzero().unbind(1)
            role = self.first_role[relation[row]] + position
            kind = self.entity_type[rows[row, position]]
            is_misplaced[row, position] = self.is_banned[role, kind]
        return is_misplaced

    def common_type(self, is_chosen: Tensor) -> str | None:
        """The type that all of these entities have, if there is one."""
        if len(self.names) == 1:
            return None
        found = self.entity_type[is_chosen.cpu()].unique().tolist()
        return self.names[found[0]] or None if len(found) == 1 else None

    def _slots(self, facts: FactTable) -> tuple[Tensor, Tensor]:
        return facts.slot_roles(self.first_role), self.entity_type[facts.member]
