"""A graph's rules, each with how often it was right and wrong there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Array, Floats, Ids
from refactor_kg.facts.fact_table import FactTable, expand_ranges
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.models.pretrained.sampling import Hashes, example_limits, lowest_of_each_group
from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.rules.atoms import AtomCodec, RuleAtoms
from refactor_kg.rules.chains import MAX_LENGTH, typical_walks
from refactor_kg.rules.engine import Engine, RuleGraph, UserRule
from refactor_kg.rules.mappings import per_fact
from refactor_kg.rules.table import (
    CHAIN_1,
    CHAIN_2,
    CHAIN_3,
    CONSTANT,
    JOIN,
    MAPPING,
    NUM_KINDS,
    SAME,
    USER,
    rule_rows,
)

NUM_RULE_FEATURES = 18
PRIOR_MISSES = 3  # Two hits out of two are no certainty.
_USERS_HITS = 10  # A user's word counts as much as this many examples.
_KINDS = SAME, CHAIN_1, CHAIN_2, CHAIN_3, CONSTANT, MAPPING, JOIN
_QUERIES_AT_ONCE, _SCREENING_WALKS = 128, 256


@dataclass(frozen=True)
class RuleEdits:
    """A user's changes to the mined rules.

    Args:
        added: Their own rules, from `rules.formulas.patterns`.
        removed: Given rule rows, the indices of those never to use.
    """

    added: tuple[UserRule, ...] = ()
    removed: Callable[[Ids], Ids] | None = None


class MinedRules(NamedTuple):
    """What mining and counting found, as `CountedRules` has it. A model file keeps these."""

    examples: Ids
    rows: Ids
    hits: Ids
    misses: Ids
    reached: Ids

    def to_tensors(self, codec: AtomCodec) -> dict[str, Tensor]:
        tensors = {name: torch.from_numpy(ids) for name, ids in self._asdict().items()}
        return codec.to_tensors(tensors.pop("rows")) | {
            name: n.int() for name, n in tensors.items()
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], codec: AtomCodec) -> MinedRules:
        rows = codec.from_tensors({name: tensors[name] for name in RuleAtoms._fields})
        return cls._make((tensors | {"rows": rows})[name].long().numpy() for name in cls._fields)


@dataclass(frozen=True, eq=False)
class CountedRules:
    """Each example is asked for from every slot, with its own fact hidden.

    A *hit* is a query whose answer the rule proposed, and a *miss* is a proposal that is no
    known answer. Both are kept by direction, so that `hits.ravel()` is indexed by `Firings.use`.
    """

    graph_index: GraphIndex
    graph: RuleGraph
    examples: Ids  # Facts
    walk_budget: int
    rows: Ids  # [rules, ROW_WIDTH], as `rules.table` describes them
    hits: Ids  # [rules, 2]
    misses: Ids  # [rules, 2]
    reached: Ids  # [roles, NUM_KINDS]: examples whose answer a mined rule of that kind proposed
    added: tuple[UserRule, ...] = ()

    @classmethod
    def of(cls, graph_index: GraphIndex, found: MinedRules, walk_budget: int) -> CountedRules:
        graph = RuleGraph(graph_index.facts, graph_index.adjacency, graph_index.arity)
        return cls(graph_index, graph, walk_budget=walk_budget, **found._asdict())

    @classmethod
    def mine(
        cls,
        graph_index: GraphIndex,
        colour: Hashes,
        config: CountingConfig,
        shard: Shard,
        target: tuple[int, ...] = (),
        is_head: Ids | None = None,
    ) -> CountedRules:
        """`colour` is that of each fact, and chooses the examples. `is_head` masks relations."""
        relation = graph_index.facts.relation.numpy()
        examples = lowest_of_each_group(relation, colour, example_limits(relation, config, target))
        if is_head is not None:
            examples = examples[is_head[relation[examples]]]
        rows, record = rule_rows(SAME, examples[:0]), np.zeros((0, 2), np.int64)
        reached = np.zeros((graph_index.adjacency.num_roles, NUM_KINDS), np.int64)
        nothing = MinedRules(examples, rows, record, record, reached)
        none = cls.of(graph_index, nothing, config.walk_budget)
        if not len(examples):
            return none
        rows = _mined_rows(graph_index, none.graph, examples, colour, config, shard)
        counted = none.counting(rows, shard)
        return counted._only(counted.hits.any(1))

    @property
    def findings(self) -> MinedRules:
        return MinedRules._make(getattr(self, name) for name in MinedRules._fields)

    def records(self, chosen: Ids) -> tuple[Ids, Array, Array]:
        """These rules' rows, and their hits and misses as users are shown them."""
        rows, arity = self.rows[chosen], self.graph_index.arity.numpy()
        return rows, *per_fact(rows, self.hits[chosen], self.misses[chosen], arity)

    def edited(self, edits: RuleEdits) -> CountedRules:
        """These mined rules with a user's changes. Only the added rules need counting."""
        is_kept = np.ones(len(self.rows), bool)
        if edits.removed is not None:
            is_kept[edits.removed(self.rows)] = False
        if not edits.added:
            return self if is_kept.all() else self._only(is_kept)
        own = replace(self, added=edits.added)
        own = own.counting(rule_rows(USER, np.arange(len(edits.added))))
        return replace(
            self,
            added=edits.added,
            rows=np.concatenate([self.rows[is_kept], own.rows]),
            hits=np.concatenate([self.hits[is_kept], own.hits]),
            misses=np.concatenate([self.misses[is_kept], own.misses]),
        )

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.rows, self.graph, self.walk_budget, self.added)

    @cached_property
    def narrowed(self) -> CountedRules:
        """With few walks, for screening."""
        return replace(self, walk_budget=min(self.walk_budget, _SCREENING_WALKS))

    @property
    def example_slots(self) -> Tensor:
        return _slots(self.graph_index.facts, self.examples)

    @cached_property
    def head_relation(self) -> Ids:
        kind, relation = self.rows[:, 0], self.rows[:, 1].copy()
        relation[kind <= CONSTANT] = self.graph.steps.relation[relation[kind <= CONSTANT]]
        # A rule that names an absent entity never fires, so any relation will do for it.
        relation[kind == USER] = [rule[0].relation if rule else 0 for rule in self.added]
        return relation

    @cached_property
    def head_examples(self) -> Ids:
        """`[rules]`: how many examples each rule's head has."""
        relation = self.graph_index.facts.relation.numpy()[self.examples]
        return np.bincount(relation, minlength=len(self.graph_index.arity))[self.head_relation]

    def reach(self) -> Floats:
        """`[roles, kinds]`: the share of a role's answers that rules of each kind proposed."""
        role = self.graph_index.adjacency.role[self.example_slots.numpy()]
        examples = np.bincount(role, minlength=len(self.reached))
        return (self.reached[:, _KINDS] / (examples[:, None] + 1)).astype(np.float32)

    def features(self, use: Ids) -> Floats:
        """`[uses, NUM_RULE_FEATURES]`: all that the network knows of a rule in one direction."""
        kind, examples = self.rows[use >> 1, 0], self.head_examples[use >> 1]
        trusted = _USERS_HITS * (kind == USER)
        hits, misses = self.hits.ravel()[use] + trusted, self.misses.ravel()[use]
        reverse_hits, reverse_misses = self.hits.ravel()[use ^ 1], self.misses.ravel()[use ^ 1]
        kind = np.where(kind == USER, CHAIN_2, kind)  # Pretraining sees no user's rule.
        columns = [
            *(kind == known for known in _KINDS),
            (kind == CONSTANT) & (use & 1 == 1),
            hits == 1,
            np.log1p(hits) / 2,
            np.log1p(misses) / 4,
            np.log1p(reverse_misses) / 4,
            np.sqrt(hits / (hits + misses + PRIOR_MISSES)),
            np.sqrt(reverse_hits / (reverse_hits + reverse_misses + PRIOR_MISSES)),
            hits / (hits + misses + 0.1),
            np.log((hits + 0.1) / (hits + misses + PRIOR_MISSES)) / 4,
            np.sqrt(hits / (examples + trusted + 1)),
            np.log1p(examples) / 5,
        ]
        return np.stack(columns, 1, dtype=np.float32)

    def _only(self, kept: NDArray[np.bool_]) -> CountedRules:
        return replace(self, rows=self.rows[kept], hits=self.hits[kept], misses=self.misses[kept])

    def counting(self, rows: Ids, shard: Shard = ALONE) -> CountedRules:
        """These rules in place of the present ones. Processes take batches in turn."""
        engine, graph_index = replace(self, rows=rows).engine, self.graph_index
        record, reached = np.zeros((2, 2 * len(rows)), np.int64), np.zeros_like(self.reached)
        batches = self.example_slots.split(_QUERIES_AT_ONCE) if len(self.examples) else ()
        for slots in batches[shard.turns]:
            queries = graph_index.facts.queries(slots)
            sets = engine.conclude(queries, graph_index.slot_fact[slots])
            is_hit, missed = sets.judged(queries, graph_index.known, graph_index.num_entities)
            np.add.at(record[0], sets.use[is_hit], 1)
            np.add.at(record[1], sets.use, missed)
            is_reached = np.zeros((len(queries), NUM_KINDS), np.int64)
            is_reached[sets.query[is_hit], rows[sets.use[is_hit] >> 1, 0]] = 1
            np.add.at(reached, self.graph.asked_roles(queries), is_reached)
        record, reached = (shard.summed(torch.from_numpy(n)).numpy() for n in (record, reached))
        hits, misses = record.reshape(2, -1, 2)
        return replace(self, rows=rows, hits=hits, misses=misses, reached=reached)


def _slots(facts: FactTable, chosen: Ids) -> Tensor:
    start = facts.ptr[chosen]
    return expand_ranges(start, facts.ptr[chosen + 1] - start)[1]


def _mined_rows(
    graph_index: GraphIndex,
    graph: RuleGraph,
    examples: Ids,
    colour: Hashes,
    config: CountingConfig,
    shard: Shard,
) -> Ids:
    if graph_index.adjacency.max_arity > 2:  # The search for joins samples facts by their order.
        order = np.argsort(colour, kind="stable")
        graph_index, examples = (
            graph_index.of(graph_index.facts[torch.from_numpy(order)]),
            order.argsort()[examples],
        )
        graph = RuleGraph(graph_index.facts, graph_index.adjacency, graph_index.arity)
    slots, budget = _slots(graph_index.facts, examples), config.walk_budget
    posed = graph_index.facts.queries(slots), graph_index.slot_fact[slots]
    limits = _chain_length(graph_index, config), budget, config.min_support, config.max_rules
    rows, _ = graph.mine(
        *posed, *limits, shard, with_roles=False
    )  # Entities' profiles do their work.
    return rows[distinct_rows(list(rows.T))[0]]


def _chain_length(graph_index: GraphIndex, config: CountingConfig) -> int:
    """A dense graph needs the longest chains too, unless two steps already lead everywhere."""
    facts, arity = graph_index.facts, graph_index.arity
    is_saturated = typical_walks(facts, arity, 2) > np.count_nonzero(graph_index.adjacency.degree)
    is_too_dense = is_saturated and typical_walks(facts, arity, MAX_LENGTH) > config.walk_budget
    return min(config.max_length, MAX_LENGTH - int(is_too_dense))
