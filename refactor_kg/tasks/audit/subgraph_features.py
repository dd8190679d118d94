"""Clues from what surrounds an example when its own fact is hidden: roles, and paths."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.tasks.audit import walk_kernels
from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.tasks.audit.pooling import pooled
from refactor_kg.tasks.audit.regression import Features, FoldRegression
from refactor_kg.tasks.audit.walk_kernels import PATH_MEASURES, ROLE_MEASURES, FeatureRows
from refactor_kg.training import Clock

_WALKS_PER_HOP, _ROW_WIDTH, _SLOTS_AT_ONCE = 1024, 256, 2**13
_MOST_BLOCKS = 256  # Each takes some time for every entity of the graph.

Description = tuple[Features, Tensor]  # Hashed features, and `[facts, measures]`.


class SubgraphFeatures:
    def __init__(self, graph_index: GraphIndex) -> None:
        self.graph_index, self.steps = graph_index, graph_index.steps

    def roles(self, facts: FactTable, hidden: Tensor) -> Description:
        """What else each entity is: domains, ranges, and how many answers are usual."""
        fact, role = facts.slot_facts()[0], facts.slot_roles(offsets(self.graph_index.arity))
        asked, rows = torch.stack([facts.member, role, hidden[fact]], 1), _rows(fact, ROLE_MEASURES)
        walk_kernels.describe_roles(self.graph_index.adjacency, asked.numpy(), rows)
        return _by_fact(rows, facts.arity, int(self.graph_index.arity.max()))

    def paths(self, facts: FactTable, hidden: Tensor) -> Description:
        """What else joins each two entities. The shortest paths are loops, reverse facts and
        other relations, so they cover irreflexivity, asymmetry and disjointness."""
        fact, pairs = self.steps.split(facts)
        source, target = pairs.member.view(-1, 2).t()
        asked = torch.stack([source, 2 * pairs.relation, target, hidden[fact]], 1).numpy()
        rows = _rows(fact, PATH_MEASURES)
        graph = self.graph_index.links, self.graph_index.adjacency
        in_parts(
            walk_kernels.describe_paths, available_threads(), *graph, asked, _WALKS_PER_HOP, rows
        )
        return _by_fact(rows, self.steps.pairs[facts.relation], int(self.steps.pairs.max()))


def weighed(
    describe: Callable[[FactTable, Tensor], Description],
    examples: Examples,
    clock: Clock,
    advance_to: Callable[[float], None],
) -> Tensor:
    """`[examples, clues]`: the measures, and what a regression makes of the hashed features.

    Features are found twice rather than kept, since they would fill the memory.
    """
    count = len(examples)
    size = max(_SLOTS_AT_ONCE * count // len(examples.facts.member), count // _MOST_BLOCKS)
    regression, clues = FoldRegression(len(examples.train)), []
    learned, described = examples.train.split(size), torch.arange(count).split(size)
    for done, block in enumerate(learned):
        advance_to(done / (len(learned) + len(described)))
        features, _ = describe(examples.facts[block], examples.hidden[block])
        regression.learn(features, block >= examples.num_real, examples.fold[block])
        if clock.is_over:
            break
    for done, block in enumerate(described, len(learned)):
        advance_to(done / (len(learned) + len(described)))
        features, measures = describe(examples.facts[block], examples.hidden[block])
        clues.append(torch.cat([regression(features, examples.fold[block]), measures], 1))
    return torch.cat(clues)


def _rows(owner: Tensor, measures: int) -> FeatureRows:
    key, tally = np.zeros((2, len(owner), _ROW_WIDTH), np.int32)
    return FeatureRows(key, tally, np.zeros((len(owner), measures), np.float32))


def _by_fact(rows: FeatureRows, count: Tensor, most: int) -> Description:
    used = np.flatnonzero(rows.tally != 0)
    ptr = np.searchsorted(used, offsets(count).numpy() * _ROW_WIDTH)
    value = 1 + np.log(rows.tally.take(used).astype(np.float32))
    measures = pooled(torch.from_numpy(rows.measure).log1p(), count, most)
    return Features(ptr, rows.key.take(used), value), measures
