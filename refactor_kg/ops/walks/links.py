"""Facts of any arity as links between two of their members, which is what every walk follows.

A *step* is a relation with two of its positions, from one to the other; `step ^ 1` goes back.
It is the only number that a walk gives to a direction. In a graph of triples, a step is the role
that it leaves: `2r` leads from r's head to its tail, and `2r + 1` back. Weights that belong to the
role that a query asks for are therefore in row `step ^ 1`.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from refactor_kg.facts.answers import RowCodes
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.facts.fact_table import FactTable, Queries, expand_ranges, offsets
from refactor_kg.ops.adjacency import Adjacency, Index

SEVERAL_FACTS = -2
MAX_POSITIONS = 8  # Links grow with the square of the arity, so later positions get none.
_POSITION_PAIRS = torch.tril_indices(MAX_POSITIONS, MAX_POSITIONS, -1).flip(0)  # 01 02 12 03 …


class Steps:
    """The numbering of steps. More relations only append steps."""

    def __init__(self, arity: Tensor) -> None:
        linked = arity.clamp(max=MAX_POSITIONS)
        self.pairs = linked * (linked - 1) // 2  # [relations]
        self.are_roles = bool((arity == 2).all())
        self.first_pair = offsets(self.pairs)
        self.count = 2 * int(self.first_pair[-1])
        self.relation = torch.repeat_interleave(2 * self.pairs).numpy()  # [steps]

    def shares(self, budget: int) -> NDArray[np.float64]:
        """For each step as a head. A wide fact has many, and its mappings and joins say more."""
        return budget / self.pairs.numpy()[self.relation] ** 2

    def most_chains(self, usual: int) -> Ids:
        """For each step as a head. Past five slots, chance chains would flood the table."""
        return self.shares(usual * 100).clip(max=usual).astype(np.int64)

    def ends(self, step: Ids) -> tuple[Ids, Ids, Ids]:
        """Each one's relation, the position that it leaves, and the one that it enters."""
        relation = self.relation[step]
        low, high = _POSITION_PAIRS.numpy()[:, step // 2 - self.first_pair.numpy()[relation]]
        turn = (step & 1) * (high - low)
        return relation, low + turn, high - turn

    def between(self, relation: Ids, leaves: Ids, enters: Ids) -> Ids:
        """The inverse of `ends`."""
        low, high = np.minimum(leaves, enters), np.maximum(leaves, enters)
        pair = self.first_pair.numpy()[relation] + high * (high - 1) // 2 + low
        return 2 * pair + (leaves > enters)

    def split(self, facts: FactTable) -> tuple[Tensor, FactTable]:
        """A binary fact per pair of positions, whose roles are steps, and where each came from."""
        fact, pair = expand_ranges(torch.zeros_like(facts.relation), self.pairs[facts.relation])
        ends = facts.member[facts.ptr[fact] + _POSITION_PAIRS[:, pair]]
        return fact, FactTable.from_rows(self.first_pair[facts.relation[fact]] + pair, ends.t())

    def split_distinct(self, facts: FactTable) -> tuple[Tensor, FactTable]:
        """Wide facts repeat links many times over. Kept once, such a link needs no one fact."""
        fact, links = self.split(facts)
        if not (self.pairs[facts.relation] > 1).any():
            return fact, links
        codes = RowCodes([links.relation.numpy(), *links.member.view(-1, 2).t().numpy()]).codes
        first, count = map(torch.from_numpy, np.unique(codes, True, return_counts=True)[1:])
        return fact[first].masked_fill(count > 1, SEVERAL_FACTS), links[first]

    def starts(self, queries: Queries, hidden: Tensor) -> Starts:
        is_linked = queries.position < MAX_POSITIONS
        given = (queries.given[:, :MAX_POSITIONS] >= 0) & is_linked[:, None]
        query, position = given.nonzero().unbind(1)
        step = self.between(
            queries.relation[query].numpy(), position.numpy(), queries.position[query].numpy()
        )
        entity = queries.rows[query, position]
        return Starts(query.contiguous().numpy(), entity.numpy(), step, hidden[query].numpy())


class Starts(NamedTuple):
    """One for each given entity of each query: the step from it to the open slot."""

    query: Ids
    entity: Ids
    step: Ids
    hidden: Ids  # A fact that may not be used, or -1.


class Links(NamedTuple):
    """Each entity's links, grouped by step."""

    ptr: Index  # [entities + 1]: each entity's links
    node_groups: Index  # [entities + 1]: each entity's groups
    group_step: Index  # [groups]
    group_ptr: Index  # [groups + 1]
    group_key: Ids  # [groups], ascending: entity × steps + step
    other: Index  # [links]: the entity at the far end
    fact: Index  # [links]: the one that it comes from, or SEVERAL_FACTS
    num_steps: int

    @classmethod
    def of(cls, facts: FactTable, num_entities: int, steps: Steps, distinct: bool = False) -> Links:
        origin, pairs = steps.split_distinct(facts) if distinct else steps.split(facts)
        links = cls.of_triples(
            Adjacency.of(pairs, num_entities, torch.full((steps.count // 2,), 2))
        )
        return links._replace(fact=origin.int().numpy()[links.fact])

    @classmethod
    def of_indexed(
        cls, facts: FactTable, adjacency: Adjacency, steps: Steps, distinct: bool = False
    ) -> Links:
        """The same for facts that have an adjacency, so that triples aren't sorted again."""
        if steps.are_roles:
            return cls.of_triples(adjacency)
        return cls.of(facts, adjacency.num_entities, steps, distinct)

    @classmethod
    def of_triples(cls, graph: Adjacency) -> Links:
        """Every relation must be binary. The links share the adjacency's arrays."""
        position = (graph.group_role & 1).repeat(np.diff(graph.group_ptr))
        other = graph.member[2 * graph.entry_fact + 1 - position]
        entity = np.arange(graph.num_entities).repeat(np.diff(graph.node_groups))
        key, ptr = entity * graph.num_roles + graph.group_role, graph.group_ptr[graph.node_groups]
        groups = graph.node_groups, graph.group_role, graph.group_ptr, key
        return cls(ptr, *groups, other, graph.entry_fact, graph.num_roles)

    @property
    def num_entities(self) -> int:
        return len(self.ptr) - 1

    @property
    def degree(self) -> Index:
        """`[entities]`: how many links leave each."""
        return np.diff(self.ptr)

    @property
    def source(self) -> Ids:
        """`[links]`: the entity that each leaves."""
        return np.arange(self.num_entities).repeat(self.degree)

    @property
    def step(self) -> Index:
        """`[links]`"""
        return self.group_step.repeat(np.diff(self.group_ptr))

    def step_of(self, link: Ids) -> Index:
        """`step[link]`, without the time for all links."""
        return self.group_step[np.searchsorted(self.group_ptr, link.astype(np.int32), "right") - 1]

    def leaving(self, entity: int) -> slice:
        return slice(self.ptr[entity], self.ptr[entity + 1])

    def matrix(self, values: Array) -> csr_array:
        """`[entities, entities]` from a value per link. Change only copies, as it shares arrays."""
        return csr_array((values, self.other, self.ptr), (self.num_entities, self.num_entities))

    def group_range(self, entity: Ids, step: Ids) -> tuple[Ids, Ids]:
        """Where each entity's links along each step start, and how many there are."""
        keys = entity * self.num_steps + step
        start, stop = self.group_ptr[np.searchsorted(self.group_key, [keys, keys + 1])].astype(
            np.int64
        )
        return start, stop - start
