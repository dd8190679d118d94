"""Rules with constants, such as `born_in(?x, Lyon) => speaks(?x, French)`."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids, expand_ids
from refactor_kg.ops.matching import expand_rows
from refactor_kg.ops.walks.links import Links, Starts
from refactor_kg.rules.conclusions import Conclusions
from refactor_kg.rules.table import CONSTANT, NONE, rule_rows

# An entity's step with more links than this says little about it, and would cost the most.
_MOST_LINKS_OF_A_STEP = 32
_MOST_HOLDERS = 2000  # A body true of more entities than this doesn't propose them all as answers.
_MOST_ROWS = 2**22  # Mining stops at this many (example, link) pairs.


def mine_constants(links: Links, starts: Starts, targets: Ids) -> tuple[Ids, Ids]:
    """The rules that give each start its target from another of its links, and for how many."""
    shared = links.group_range(targets, starts.step ^ 1)[1] > 1
    degree = links.degree[starts.entity]
    groups = np.diff(links.node_groups)[starts.entity]
    rows = np.minimum(degree, groups * _MOST_LINKS_OF_A_STEP) * shared
    chosen = np.flatnonzero(shared & (rows.cumsum() <= _MOST_ROWS))
    start, step, constant = _attributes(links, Starts._make(column[chosen] for column in starts))
    columns = [starts.step[chosen][start], targets[chosen][start], step, constant]
    first, _, examples = distinct_rows(columns)
    return rule_rows(CONSTANT, *(column[first] for column in columns)), examples


class Constants:
    def __init__(self, rules: Ids, links: Links) -> None:
        self.links, self.num_entities = links, links.num_entities
        self.rule = np.flatnonzero(rules[:, 0] == CONSTANT)
        head_step, self.head, self.body_step, self.body = rules[self.rule, 1:5].T
        self.by_body = _Lookup(self._body_key(head_step, self.body_step, self.body))
        self.by_head = _Lookup(head_step * self.num_entities + self.head)

    def conclude(self, starts: Starts) -> list[Conclusions]:
        return [self._to_constants(starts), self._from_constants(starts)] if len(self.rule) else []

    def _to_constants(self, starts: Starts) -> Conclusions:
        """The query gives `?x`, and the answer is the head's constant."""
        start, step, constant = _attributes(self.links, starts)
        match, rule = self.by_body(self._body_key(starts.step[start], step, constant))
        ones = np.ones(len(rule), np.int32)
        query, use = starts.query[start[match]], 2 * self.rule[rule]
        return Conclusions(query, use, ones, self.head[rule], ones)

    def _from_constants(self, starts: Starts) -> Conclusions:
        """The query gives the head's constant, and the answer is `?x`."""
        start, rule = self.by_head((starts.step ^ 1) * self.num_entities + starts.entity)
        start, rule = (ids[self._body_group[rule] != NONE] for ids in (start, rule))
        holders = self._holders[self._body_group[rule]]
        entity, size = holders.indices, np.diff(holders.indptr)
        hidden = np.flatnonzero(holders.data == starts.hidden.astype(np.int32)[start].repeat(size))
        if len(hidden):
            entity = np.delete(entity, hidden)
            np.subtract.at(size, np.searchsorted(holders.indptr, hidden, "right") - 1, 1)
        query, use = starts.query[start], 2 * self.rule[rule] + 1
        return Conclusions(query, use, size, entity, np.broadcast_to(np.int32(1), len(entity)))

    @cached_property
    def _holders(self) -> csr_array:
        """`[groups, entities]`: the fact of each link. SciPy copies whole rows fastest."""
        links = self.links
        shape = len(links.group_step), self.num_entities
        return csr_array((links.fact, links.other, links.group_ptr), shape)

    @cached_property
    def _body_group(self) -> Ids:
        """`[rules]`: the group of links to the entities that the body is true of, or NONE."""
        first, count = self.links.group_range(self.body, self.body_step ^ 1)
        group = np.searchsorted(self.links.group_ptr, first.astype(np.int32))
        return np.where((count > 0) & (count <= _MOST_HOLDERS), group, NONE)

    def _body_key(self, head_step: Ids, body_step: Ids, body: Ids) -> Ids:
        return (head_step * self.links.num_steps + body_step) * self.num_entities + body


class _Lookup:
    def __init__(self, keys: Ids) -> None:
        self.order = np.argsort(keys, kind="stable")
        first = np.flatnonzero(np.diff(keys[self.order], prepend=-1))
        self.keys = np.append(keys[self.order[first]], np.iinfo(np.int64).max)
        self.ptr = np.append(first, [len(keys)] * 2)

    def __call__(self, keys: Ids) -> tuple[Ids, Ids]:
        """Every match, as its index among these keys and among the stored ones."""
        nearest = np.searchsorted(self.keys, keys)
        found = np.flatnonzero(self.keys[nearest] == keys)
        match, place = expand_rows(self.ptr, nearest[found])
        return found[match], self.order[place]


def _attributes(links: Links, starts: Starts) -> tuple[Ids, Ids, Ids]:
    """Each start's links, but for the hidden fact, as (start, step, entity at the far end)."""
    start, group = expand_rows(links.node_groups, starts.entity)
    size = links.group_ptr[group + 1] - links.group_ptr[group]
    owner, link = expand_ids(links.group_ptr[group], size * (size <= _MOST_LINKS_OF_A_STEP))
    usable = links.fact[link] != starts.hidden[start[owner]]
    owner, link = owner[usable], link[usable]
    return (
        start[owner],
        links.group_step[group[owner]].astype(np.int64),
        links.other[link].astype(np.int64),
    )
