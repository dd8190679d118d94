"""Facts that name an entity twice, and the relations in which they are out of the question."""

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries

_MANY_IN_A_RELATION = 30  # Were one fact in ten a loop, 96% of such relations would show one.
_MANY_IN_A_GRAPH = 100


def repeating_slots(facts: FactTable) -> Tensor:
    """The slots whose entity their fact has in an earlier slot too."""
    position = facts.slot_facts()[1]
    later, found = position.nonzero().flatten(), [position[:0]]
    for distance in range(1, int(facts.arity.max()) if len(facts) else 0):
        later = later[position[later] >= distance]
        found.append(later[facts.member[later] == facts.member[later - distance]])
    return torch.cat(found)


def is_loop(facts: FactTable) -> Tensor:
    fact = facts.slot_facts()[0][repeating_slots(facts)]
    return fact.bincount(minlength=len(facts)) > 0


def is_usual_loop(facts: FactTable) -> Tensor:
    """The loops of relations in which most entities have one."""
    loops, relation = is_loop(facts), facts.relation.repeat_interleave(facts.arity)
    if not loops.any():
        return loops
    num_entities, num_relations = int(facts.member.max()) + 1, int(relation.max()) + 1

    def entities_by_relation(slots: Tensor | slice) -> Tensor:
        pairs = np.unique((relation[slots] * num_entities + facts.member[slots]).numpy())
        return torch.from_numpy(pairs // num_entities).bincount(minlength=num_relations)

    looped = entities_by_relation(repeating_slots(facts))
    everyone = entities_by_relation(slice(None))
    return loops & (2 * looped > everyone)[facts.relation]


class LoopBan:
    """No loop is suggested where many facts show none: a relation's, or the whole graph's."""

    def __init__(self, facts: FactTable, num_relations: int) -> None:
        size = facts.relation.bincount(minlength=num_relations)
        loops = facts.relation[is_loop(facts)].bincount(minlength=num_relations)
        graph_has_none = len(facts) >= _MANY_IN_A_GRAPH and not loops.any()
        self.applies = (loops == 0) & (size >= _MANY_IN_A_RELATION) | graph_has_none

    def rules_out(self, facts: FactTable) -> Tensor:
        return is_loop(facts) & self.applies.to(facts.relation.device)[facts.relation]

    def answers(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """(query, entity) for the answers that would close a loop."""
        given, applies = queries.given, self.applies.to(queries.rows.device)[queries.relation]
        query, position = ((given != NO_ENTITY) & applies[:, None]).nonzero().unbind(1)
        return query, given[query, position]

    def masked(self, queries: Queries, values: Tensor, fill: float) -> Tensor:
        """A copy of `[queries, entities]`, with `fill` for those answers."""
        return values.index_put(self.answers(queries), values.new_tensor(fill))
