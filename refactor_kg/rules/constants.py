"""Rules with constants, such as `born_in(?x, Lyon) => speaks(?x, French)`."""

import numpy as np

from refactor_kg.facts.arrays import Ids
from refactor_kg.ops.matching import expand_ids, expand_rows
from refactor_kg.ops.walks.links import Links, Starts
from refactor_kg.rules.table import CONSTANT, Firings, distinct_rows, rule_rows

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

    def fire(self, starts: Starts) -> Firings:
        if not len(self.rule):
            return Firings.cat([])
        both = zip(self._to_constants(starts), self._from_constants(starts), strict=True)
        query, entity, use = map(np.concatenate, both)
        return Firings._make(
            ids.astype(np.int32) for ids in (query, entity, use, np.ones_like(use))
        )

    def _to_constants(self, starts: Starts) -> tuple[Ids, Ids, Ids]:
        """The query gives `?x`, and the answer is the head's constant."""
        start, step, constant = _attributes(self.links, starts)
        match, rule = self.by_body(self._body_key(starts.step[start], step, constant))
        return starts.query[start[match]], self.head[rule], 2 * self.rule[rule]

    def _from_constants(self, starts: Starts) -> tuple[Ids, Ids, Ids]:
        """The query gives the head's constant, and the answer is `?x`."""
        start, rule = self.by_head((starts.step ^ 1) * self.num_entities + starts.entity)
        first, count = self.links.group_range(self.body[rule], self.body_step[rule] ^ 1)
        match, link = expand_ids(first, count * (count <= _MOST_HOLDERS))
        usable = self.links.fact[link] != starts.hidden[start[match]]
        match, link = match[usable], link[usable]
        return (
            starts.query[start[match]],
            self.links.other[link].astype(np.int64),
            2 * self.rule[rule[match]] + 1,
        )

    def _body_key(self, head_step: Ids, body_step: Ids, body: Ids) -> Ids:
        return (head_step * self.links.num_steps + body_step) * self.num_entities + body


class _Lookup:
    def __init__(self, keys: Ids) -> None:
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]

    def __call__(self, keys: Ids) -> tuple[Ids, Ids]:
        """Every match, as its index among these keys and among the stored ones."""
        start, stop = np.searchsorted(self.keys, [keys, keys + 1])
        asked, place = expand_ids(start, stop - start)
        return asked, self.order[place]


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
