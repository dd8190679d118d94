"""Mining rules from a set of facts, and applying them to it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable, Queries, expand_ranges, offsets
from refactor_kg.facts.mirrors import Units
from refactor_kg.ops import Adjacency
from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.ops.matching import BodyMatcher, Pattern
from refactor_kg.ops.walks.links import Links, Starts, Steps
from refactor_kg.rules import chains, constants, mappings, roles
from refactor_kg.rules.conclusions import Conclusions
from refactor_kg.rules.groundings import groundings
from refactor_kg.rules.table import CHAIN_1, JOIN, USER, Firings, frequent

UserRule = tuple[Pattern, list[Pattern]] | None  # None where the graph lacks one of its constants.

_WIDE_RULE_COST = 16  # In chains: those share their walks, but each of these is matched alone.
_HUB_DAMPING = 0.4  # Of the degree-weighted path count (Himmelstein and Baranzini, 2015)
_SIZE_EXPONENT = 0.75  # A relation with 16 times the facts has 8 times the examples.


class RuleGraph:
    """Facts, indexed for rules. Hiding one hides its whole unit, for which the leader stands."""

    def __init__(
        self, facts: FactTable, adjacency: Adjacency, arity: Tensor, units: Units | None = None
    ) -> None:
        self.facts, self.adjacency, self.first_role = facts, adjacency, offsets(arity)
        self.steps, self.units = Steps(arity), units or Units.singles(len(facts))
        links = Links.of_indexed(facts, adjacency, self.steps, distinct=True)
        self.links = links._replace(fact=self.units.leaders(torch.from_numpy(links.fact)).numpy())

    @cached_property
    def matcher(self) -> BodyMatcher:
        return BodyMatcher(self.facts)

    @cached_property
    def log_specificity(self) -> Tensor:
        """`[facts]`: the log of `(degree · degree)^-0.4`, with degrees within the fact's roles."""
        degree, fact = np.diff(self.adjacency.group_ptr), self.adjacency.entry_fact
        logs = np.bincount(fact, np.log(degree).repeat(degree), len(self.facts))
        return torch.from_numpy(-_HUB_DAMPING * logs)

    def asked_roles(self, queries: Queries) -> Ids:
        return (self.first_role[queries.relation] + queries.position).numpy()

    def one_atom_rules(self, examples: Tensor, budget: int) -> Ids:
        """The chains of one atom that predict any of these facts."""
        fact, slots = expand_ranges(self.facts.ptr[examples], self.facts.arity[examples])
        queries = self.facts.queries(slots)
        starts = self.steps.starts(queries, self.units.leaders(examples[fact]))
        target, degree = queries.answer.numpy()[starts.query], self.adjacency.degree
        is_cheaper = degree[target] <= degree[starts.entity]  # Only the target's links are read.
        one_way = Starts._make(column[is_cheaper] for column in starts), target[is_cheaper]
        return chains.mine_chains(self.links, *one_way, 1, self.steps.shares(budget))[0]

    def mine(
        self,
        queries: Queries,
        hidden: Tensor,
        length: int,
        budget: int,
        least: int,
        most_per_head: int,
        shard: Shard = ALONE,
        with_roles: bool = True,
    ) -> tuple[Ids, Ids]:
        """Rules that answer these queries without their own facts, and the support each needed.

        Processes share the searches, which are those for chains, mappings and joins.
        """
        own = shard.turns
        answer, degree = queries.answer.numpy(), self.adjacency.degree
        starts = self.steps.starts(queries, self.units.leaders(hidden))
        target = answer[starts.query]
        # Each link is asked for from both ends. Walk from the one with fewer neighbours.
        cheaper = 2 * degree[starts.entity] + (starts.step & 1) <= 2 * degree[target]
        cheaper = np.flatnonzero(cheaper)[own]
        one_way = Starts._make(column[cheaper] for column in starts), target[cheaper]
        with_constants = constants.mine_constants(self.links, starts, target)
        same = chains.same_entity_rules(self.links)
        columns = self.asked_roles(queries), answer, hidden.numpy()
        asked, answers, without = (ids if with_roles else ids[:0] for ids in columns)
        own_facts, budgets = hidden.unique()[own].contiguous().numpy(), self.steps.shares(budget)
        paths = _pooled(shard, *chains.mine_chains(self.links, *one_way, length, budgets))
        wide, examples = _pooled(
            shard, *mappings.mine_mappings(self.facts, self.adjacency, own_facts)
        )
        is_join, most_wide = wide[:, 0] == JOIN, 1 + most_per_head // _WIDE_RULE_COST
        found = [
            (same, np.zeros(len(same), np.int64)),
            frequent(*paths, least, self.steps.most_chains(most_per_head)),
            frequent(*with_constants, max(2, least), self.steps.shares(most_per_head).astype(int)),
            frequent(
                *roles.mine_roles(self.adjacency, asked, answers, without, self.units),
                1,
                most_per_head,
            ),
            frequent(wide[~is_join], examples[~is_join], least, most_wide),
            frequent(wide[is_join], examples[is_join], max(2, least), most_wide),
        ]
        rules, needed = map(np.concatenate, zip(*found, strict=True))
        return rules, needed


class Engine:
    """Sorted `rules`, ready to fire on a graph."""

    def __init__(
        self, rules: Ids, graph: RuleGraph, budget: int, added: Sequence[UserRule]
    ) -> None:
        self.graph, self.roles = graph, roles.Roles(rules, graph.adjacency, graph.units)
        self._chains = chains.ChainRules(rules, graph.links, graph.steps.shares(budget))
        self._constants = constants.Constants(rules, graph.links)
        self._one_atom = np.flatnonzero(rules[:, 0] == CHAIN_1)
        self._one_atom_keys = (
            rules[self._one_atom, 1] * graph.steps.count + rules[self._one_atom, 2]
        )
        self._mappings = mappings.Mappings(rules, graph.adjacency, graph.first_role)
        self._added = {int(i): added[rules[i, 1]] for i in np.flatnonzero(rules[:, 0] == USER)}

    def fire(self, queries: Queries, hidden: Tensor) -> Firings:
        """The same as `conclude`, with a row for each entity."""
        return self.conclude(queries, hidden).firings()

    def conclude(self, queries: Queries, hidden: Tensor) -> Conclusions:
        """Every rule but the role rules, which `roles` applies."""
        leaders = self.graph.units.leaders
        starts = self.graph.steps.starts(queries, leaders(hidden))
        found = self._chains.conclude(starts) + self._constants.conclude(starts)
        found += self._mappings.conclude(queries, hidden)
        for index, rule in self._added.items():
            if rule is not None:
                query, answer, body = groundings(self.graph.matcher, rule, queries, hidden)
                kept = (leaders(body) != leaders(hidden)[query, None]).all(1)
                query, answer = query[kept], answer[kept]
                use = 2 * index + (queries.position[query] == 0)
                firings = Firings.tally(query.numpy(), answer.numpy(), use.numpy())
                found.append(Conclusions.of(firings))
        return Conclusions.cat(found)

    def mirror_uses(self, queries: Queries, hidden: Tensor) -> Ids:
        """The rules of one atom that would give each answer from a mirror hidden with it."""
        facts, steps = self.graph.facts, self.graph.steps
        query, mirror = self.graph.units.members(hidden)
        query, mirror = (ids[mirror != hidden[query]] for ids in (query, mirror))
        is_reversed = facts.member[facts.ptr[mirror]] != queries.rows[query, 0]
        head = 2 * steps.first_pair[queries.relation[query]]
        body = 2 * steps.first_pair[facts.relation[mirror]] + is_reversed
        keys = (head * steps.count + body).numpy()
        start, stop = np.searchsorted(self._one_atom_keys, [keys, keys + 1])
        is_backwards = (queries.position[query] == 0).numpy()
        return 2 * self._one_atom[start[stop > start]] + is_backwards[stop > start]

    def fire_roles(self, queries: Queries, hidden: Tensor) -> Firings:
        """The role rules, for each query's answer alone."""
        return self.roles.fire(
            self.graph.asked_roles(queries), queries.answer.numpy(), hidden.numpy()
        )


def _pooled(shard: Shard, rules: Ids, examples: Ids) -> tuple[Ids, Ids]:
    """The rules that any process found, with the examples of all."""
    if shard.count == 1:
        return rules, examples
    found = shard.joined(torch.from_numpy(np.column_stack([rules, examples])).long()).numpy()
    first, rank, _ = distinct_rows(found.T[:-1])
    return found[first, :-1], np.bincount(rank, found[:, -1]).astype(np.int64)


def stratified_sample(facts: FactTable, most: int, generator: torch.Generator) -> Tensor:
    """At most `most` facts in random order. Each relation has one, and then a share that grows
    with its size, but more slowly: rare ones need examples too, yet common ones are asked about
    more."""
    order = torch.randperm(len(facts), generator=generator)
    if len(facts) <= most:
        return order
    order, sizes = order[facts.relation[order].argsort(stable=True)], facts.relation.bincount()
    relation = facts.relation[order]
    place = torch.arange(len(facts)) - offsets(sizes)[relation]
    turn = place / sizes.pow(_SIZE_EXPONENT)[relation]
    return order[turn.argsort(stable=True)[:most]][torch.randperm(most, generator=generator)]
