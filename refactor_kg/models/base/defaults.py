"""Every choice of parts, sizes, budgets and sampling that follows from the graph.

A model file holds the results, so a change here affects only the models that are fitted later.
"""

import math
from functools import cached_property

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.target import is_of
from refactor_kg.rules.chains import MAX_LENGTH, typical_walks

MOST_DENSE_ENTITIES, MOST_DENSE_SLOTS = 30_000, 600_000
MOST_EXACT_WORK = 75 * 10**6  # Entities × facts, which an epoch over all entities costs.
MOST_DENSE_ROWS = 100_000  # Adam learns less well if it skips rows, so it does so only beyond.
MOST_EMBEDDED_ENTITIES = 100_000  # A kilobyte each, and several copies while training.
DEPTHS, WALKS_TO_REACH = (3, 6), 400
MAX_PAIRS, MAX_FACTS = 512, 2048
WIDER, TRIPLES_FOR_WIDER = 4, 50_000  # On fewer, the usual budgets already reach enough.
ADAPTING_STEPS, STEPS_PER_ROOT_SLOT = (40, 4000), 2
ADDED_EPOCHS = 10, 60
# A target has fewer queries to spend on.
TARGET_PAIRS, TARGET_FACTS, TARGET_STEPS_PER_ROOT_SLOT = 8 * MAX_PAIRS, 8 * MAX_FACTS, 4
TARGET_SHARE_FOR_EMBEDDINGS = 0.1
USUAL_N3, MOST_N3, N3_PER_ENTITY = 0.02, 0.1, 0.3


class Defaults:
    """What a method's options are on this graph, where the user left them open.

    `adapts` says whether the model is going to train on the graph, and `target` names the
    relations that it is for, if not for all.
    """

    def __init__(
        self, graph: KnowledgeGraph, seed: int, adapts: bool = True, target: tuple[str, ...] = ()
    ) -> None:
        self.graph, self.seed, self.adapts, self.target = graph, seed, adapts, target

    @property
    def has_only_triples(self) -> bool:
        return bool((self.graph.arity == 2).all())

    @property
    def sampled(self) -> bool:
        """Whether a training step must sample, because it can't afford to visit the whole graph."""
        has_many_facts = len(self.graph.table.member) > MOST_DENSE_SLOTS
        return has_many_facts or self.graph.num_nodes > MOST_DENSE_ENTITIES

    @property
    def sampled_factorization(self) -> bool:
        """It makes many more passes than a network does, so it must sample sooner."""
        return self.sampled or self.graph.num_nodes * self.graph.num_facts > MOST_EXACT_WORK

    @property
    def sparse(self) -> bool:
        """Whether a step updates only the rows of an embedding table that it has read."""
        return self.graph.num_nodes > MOST_DENSE_ROWS

    @property
    def affords_embeddings(self) -> bool:
        """Beside a network. They train on all facts, which is too slow for a small target."""
        if self.target and self.sampled_factorization:
            share = is_of(self.graph, self.graph.table, self.target).float().mean()
            if share < TARGET_SHARE_FOR_EMBEDDINGS:
                return False
        return self.graph.num_nodes <= MOST_EMBEDDED_ENTITIES

    @property
    def depth(self) -> int:
        """The hops that give `WALKS_TO_REACH` walks."""
        member = self.graph.table.member
        # The geometric mean of a neighbour's degree: a few hubs don't make a graph dense.
        branching = float(member.bincount()[member].log().mean().exp()) - 1
        hops = math.ceil(math.log(WALKS_TO_REACH, max(branching, 2)))
        return min(max(hops, DEPTHS[0]), DEPTHS[1])

    @property
    def max_pairs(self) -> int:
        return self._frontier_scale * MAX_PAIRS

    @property
    def max_facts(self) -> int:
        return self._frontier_scale * MAX_FACTS

    @property
    def adapting_steps(self) -> int:
        """Of the pretrained network."""
        table, rate = self.graph.table, STEPS_PER_ROOT_SLOT
        if self.target:
            table, rate = table[is_of(self.graph, table, self.target)], TARGET_STEPS_PER_ROOT_SLOT
        steps = round(rate * math.sqrt(len(table.member)))
        return min(max(steps, ADAPTING_STEPS[0]), ADAPTING_STEPS[1])

    @property
    def added_epochs(self) -> int:
        """Of the embeddings beside it. On a sparse graph they soon do no more than memorise."""
        degree = len(self.graph.table.member) / self.graph.num_nodes
        return min(max(round(degree), ADDED_EPOCHS[0]), ADDED_EPOCHS[1])

    def max_length(self, walk_budget: int) -> int:
        """Of a rule's chain: 3, unless a typical entity has more such walks than the budget."""
        is_dense = typical_walks(self.graph.table, self.graph.arity, MAX_LENGTH) > walk_budget
        return MAX_LENGTH - 1 if is_dense else MAX_LENGTH

    def n3(self, sampled: bool) -> float:
        """An entity is penalised once per fact, so a sparse graph needs a greater weight."""
        wanted = N3_PER_ENTITY * self.graph.num_nodes / max(1, self.graph.num_facts)
        return min(max(wanted, USUAL_N3), MOST_N3) if sampled else USUAL_N3

    @cached_property
    def _frontier_scale(self) -> int:
        return WIDER if int((self.graph.table.arity == 2).sum()) > TRIPLES_FOR_WIDER else 1
