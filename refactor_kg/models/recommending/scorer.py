"""What a recommender's method gives the task and the training loop."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.evaluation.split import Split, affordable_queries
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.method import Method
from refactor_kg.models.recommending.interaction_graph import HAS, InteractionGraph
from refactor_kg.ops import Adjacency
from refactor_kg.ops.walks.links import Links
from refactor_kg.ops.walks.paths import LinksByFact
from refactor_kg.training import Scorer

NEW_USER = -1
RESEMBLES, PREDICTS, MATCHES = -1, -2, -3  # Steps between two entities that no fact joins.
UNRANKED = -1e30  # Finite, so that two such scores can be subtracted.

_WITHHELD_SHARE = 0.1
_VALIDATION_QUERIES = 256
_MIN_STEPS = 100


class Profile(NamedTuple):
    user: int  # An entity's id, or NEW_USER.
    owned: Ids  # Distinct items.


class ItemPath(NamedTuple):
    """From one of the user's items to the recommended one."""

    nodes: list[int]
    steps: list[int]

    def extend(self, step: int, node: int) -> None:
        """A step back to one of its nodes cuts off the loop."""
        if node in self.nodes:
            place = self.nodes.index(node)
            del self.steps[place:], self.nodes[place + 1 :]
        else:
            self.steps.append(step)
            self.nodes.append(node)


class ItemSplit(Split):
    """Withholds interactions alone, and asks only for their items."""

    @classmethod
    def of(cls, graph: InteractionGraph, most: int, seed: int) -> ItemSplit:
        """An item may lose its last interaction, which is how new items' scores are learned."""
        facts = graph.table
        owned = (facts.relation == HAS).nonzero()[:, 0]
        count = min(int(_WITHHELD_SHARE * len(owned)), most)
        order = torch.randperm(len(owned), generator=torch.Generator().manual_seed(seed))
        withheld = owned[order[:count]]
        is_kept = torch.ones(len(facts), dtype=torch.bool).index_fill_(0, withheld, False)
        return cls(facts[is_kept], facts[withheld], facts)

    def validation(self, generator: torch.Generator) -> tuple[Queries, AnswerIndex]:
        count = affordable_queries(_VALIDATION_QUERIES, int(self.final.member.max()) + 1)
        item_slots = self.valid.ptr[:-1][:count] + 1  # They are in random order.
        return self.valid.queries(item_slots), AnswerIndex(self.final)


class ItemScorer(Scorer):
    """Scores a `Profile`, so that a user whom training never saw is no special case."""

    graph: InteractionGraph
    most_withheld = 2000  # Of the interactions, to validate on.

    @abstractmethod
    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        """For items, or for other entities as if they were items without interactions."""

    def ranking_scores(self, profile: Profile, k: int) -> Tensor:
        """`[items]`: `UNRANKED` for the profile's own, and `scores` for `k` or more of the rest."""
        scores = self.scores(profile, np.arange(self.graph.num_items))
        scores[torch.from_numpy(profile.owned)] = UNRANKED
        return scores

    @abstractmethod
    def paths(self, profile: Profile, items: Ids) -> list[ItemPath | None]:
        """For each item, the path that adds most to its score, unless none adds to it.

        The profile has at least one item, since every path starts at one.
        """

    def forward(self, queries: Queries) -> Tensor:
        scores = torch.full((len(queries), self.num_entities), UNRANKED, device=self.device)
        for row, user in zip(scores, queries.rows[:, 0].tolist(), strict=True):
            row[: self.graph.num_items] = self.ranking_scores(self.profile(user), 1)
        return scores

    def observe(self, facts: FactTable) -> None:
        if facts.member is not self.graph_index.facts.member:
            for name in ("interactions", "links"):
                self.__dict__.pop(name, None)
        super().observe(facts)

    @cached_property
    def interactions(self) -> Links:
        facts = self.graph_index.facts
        return self._links_of(facts[facts.relation == HAS], self.num_entities)

    @cached_property
    def facts(self) -> Links:
        """All but the interactions. None is ever withheld."""
        facts = self.graph.table
        return self._links_of(facts[facts.relation != HAS], self.graph.first_user)

    @cached_property
    def links(self) -> LinksByFact:
        return LinksByFact.of(self._links_of(self.graph_index.facts, self.num_entities))

    def owned_matrix(self) -> csr_array:
        """`[users, items]`: 1 for each observed interaction."""
        matrix = self.interactions.matrix(np.ones(len(self.interactions.other), "f4"))
        return matrix[self.graph.first_user :, : self.graph.num_items]

    def profile(self, user: int) -> Profile:
        links = self.interactions
        return Profile(user, links.other[links.leaving(user)].astype(int))

    def _links_of(self, triples: FactTable, num_entities: int) -> Links:
        """Loops are left out, since no path takes one."""
        head, tail = triples.member.view(-1, 2).t()
        return Links.of_triples(Adjacency.of(triples[head != tail], num_entities, self.graph.arity))


def steps_for(facts: FactTable, per_root: float) -> int:
    """Training steps, in proportion to the root of the number of interactions."""
    return max(_MIN_STEPS, round(per_root * math.sqrt((facts.relation == HAS).sum())))


class ItemMethod(Method):
    task: ClassVar[str | None] = "recommendation"

    def check(self, graph: KnowledgeGraph) -> None:
        if not isinstance(graph, InteractionGraph):
            raise InputError(f"The method {self.name!r} recommends items: give it to Recommender.")
