"""Rules that need facts of more than two entities, where a chain ties only two slots together.

A *mapping* has one atom, which binds three or more of the head's slots in any order. A *join* has
two atoms, which bind them all between them.
"""

import numpy as np
from torch import Tensor

from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.ops import Adjacency
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.walks.links import MAX_POSITIONS
from refactor_kg.rules import mapping_kernels
from refactor_kg.rules.conclusions import Conclusions
from refactor_kg.rules.mapping_kernels import FREE, SHARED
from refactor_kg.rules.table import JOIN, MAPPING, NONE, Firings, rule_rows

_BUDGETS = 2**13, 2**9  # Facts to try for one query: for a mapping, and for an atom of a join.


def mine_mappings(facts: FactTable, graph: Adjacency, examples: Ids) -> tuple[Ids, Ids]:
    """The mappings and joins that give these facts from others, and for how many of them."""
    examples = examples[graph.ptr[examples + 1] - graph.ptr[examples] <= MAX_POSITIONS]
    found = np.zeros((0, 6), np.int64)
    if graph.max_arity > 2:
        found = mapping_kernels.find_mappings(graph, facts.relation.numpy(), examples)
    return rule_rows(np.where(found[:, 3] == NONE, MAPPING, JOIN), *found.T[:5]), found[:, 5]


def decoded_terms(terms: Ids, arity: Ids | int) -> Ids:
    """With a further axis, of positions. Those past an atom's arity are FREE."""
    position = np.arange(MAX_POSITIONS)
    is_inside = position < np.asarray(arity)[..., None]
    return np.where(is_inside, (terms[..., None] >> 4 * position) & FREE, FREE)


def body_terms(rules: Ids, arity: Ids) -> Ids:
    """`[rules, 2, positions]`, for mappings and joins. A mapping's second atom is all FREE."""
    relation = rules[:, 2::2]
    return decoded_terms(rules[:, 3::2], np.where(relation == NONE, 0, arity[relation]))


def slots_bound(rules: Ids, arity: Ids) -> Ids:
    """`[rules, positions]`: which of the head's slots each mapping or join binds."""
    return (body_terms(rules, arity)[..., None] == np.arange(SHARED)).any((1, 2))


def per_fact(rules: Ids, hits: Array, misses: Array, arity: Ids) -> tuple[Array, Array]:
    """From `[rules, 2]` counts of queries. A wide fact is an example for each slot that a mapping
    or join binds, but one piece of support."""
    is_wide, slots = np.isin(rules[:, 0], (MAPPING, JOIN)), np.ones((len(rules), 1))
    slots[is_wide, 0] = slots_bound(rules[is_wide], arity).sum(1)
    return np.ceil(hits / slots), misses / slots


class Mappings:
    def __init__(self, rules: Ids, graph: Adjacency, first_role: Tensor) -> None:
        chosen = np.flatnonzero((rules[:, 0] == MAPPING) | (rules[:, 0] == JOIN))
        self.graph, self.rule = graph, chosen[np.argsort(rules[chosen, 1], kind="stable")]
        rows, roles = rules[self.rule], first_role.numpy()
        self.tables = mapping_kernels.RuleTables(
            np.searchsorted(rows[:, 1], np.arange(len(roles))),
            np.where(rows[:, 2::2] == NONE, NONE, roles[rows[:, 2::2]]).copy(),
            body_terms(rows, np.diff(roles)).copy(),
            slots_bound(rows, np.diff(roles)),
        )

    def conclude(self, queries: Queries, hidden: Tensor) -> list[Conclusions]:
        if not len(self.rule):
            return []
        columns = queries.relation, queries.given[:, :MAX_POSITIONS], queries.position, hidden
        asked = mapping_kernels.Asked._make(column.contiguous().numpy() for column in columns)
        parts = min(available_threads(), max(1, len(queries)))
        arguments = self.graph, self.tables, asked, _BUDGETS
        found = in_parts(mapping_kernels.count_groundings, parts, *arguments)
        by_place = [Conclusions.of(Firings(*part)) for part in found]
        return [sets._replace(use=2 * self.rule[sets.use]) for sets in by_place]
