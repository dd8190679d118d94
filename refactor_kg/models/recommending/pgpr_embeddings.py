"""The first stage of PGPR: the embeddings that give its agent a state and a reward."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.models.recommending.interaction_graph import HAS, InteractionGraph
from refactor_kg.models.recommending.scorer import ItemPath, ItemScorer, Profile, steps_for
from refactor_kg.training import Plan, ResumableBatches, Trainable
from refactor_kg.training.negative_sampling import uniform_entities

_INITIAL_STD, _LEARNING_RATE, _WEIGHT_DECAY = 0.03, 0.01, 0.5
_BATCH_SIZE, _NEGATIVES = 1024, 256


class Translations(ItemScorer, Trainable):
    """A fact's score is `(head + relation) · tail`, with a relation vector for each direction.

    A user's vector is the sum of their items' over the root of their number. A new user thus has
    one too.
    """

    title = "embeddings"
    memorises = True

    def __init__(self, graph: InteractionGraph, channels: int, steps: int | None) -> None:
        super().__init__(graph)
        self.steps = steps
        self.entity = nn.Parameter(_INITIAL_STD * torch.randn(graph.first_user, channels))
        self.relation = nn.Parameter(torch.zeros(2 * len(graph.relations), channels))

    def users(self, items: Ids, counts: Ids) -> Tensor:
        """`[users, channels]`, from all their items in a row, and how many each user has."""
        ids, count = (torch.from_numpy(x).long().to(self.device) for x in (items, counts))
        sums = embedding_bag(ids, self.entity, count.cumsum(0) - count, mode="sum")
        return sums / count.clamp(min=1).sqrt()[:, None]

    def wishes(self, users: Tensor) -> Tensor:
        """The vectors whose product with an item's is its score for these users."""
        return users + self.relation[2 * HAS]

    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        wish = self.wishes(self.users(profile.owned, np.array([len(profile.owned)])))[0]
        return (self.entity @ wish)[torch.from_numpy(entities)]

    def paths(self, profile: Profile, items: Ids) -> list[ItemPath | None]:
        return [None] * len(items)

    def plan(self, facts: FactTable) -> Plan:
        return Plan(self.steps or steps_for(facts, 3), checks=2, warm_up=0.05, cool_down=0.9)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = _LEARNING_RATE, _WEIGHT_DECAY
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        self.observe(facts)
        owned, links, generator = self.owned_matrix(), self.facts, batches.generator
        user = np.arange(owned.shape[0]).repeat(np.diff(owned.indptr))
        triples = torch.from_numpy(np.stack([links.source, links.step, links.other]))
        while True:
            chosen = _batch(owned.nnz, generator).numpy()
            histories, item = owned[user[chosen]], owned.indices[chosen]
            counts = np.diff(histories.indptr)
            others = histories.indices[histories.indices != item.repeat(counts)]
            wishes = self.wishes(self.users(others, counts - 1))
            loss = self._cross_entropy(
                wishes, torch.from_numpy(item), self.graph.num_items, generator
            )
            if triples.numel():
                head, step, tail = triples[:, _batch(triples.size(1), generator)].to(self.device)
                queries = self.entity.index_select(0, head) + self.relation.index_select(0, step)
                loss = loss + self._cross_entropy(queries, tail, len(self.entity), generator)
            yield loss

    def _cross_entropy(
        self, queries: Tensor, answers: Tensor, candidates: int, generator: torch.Generator
    ) -> Tensor:
        """The cross-entropy of the answers, against negatives from the first entities."""
        negatives = uniform_entities(candidates, min(_NEGATIVES, 2 * candidates), generator)
        ids = torch.cat([answers.to(negatives), negatives]).to(self.device)
        true, false = self.entity.index_select(0, ids).split([len(answers), len(negatives)])
        logits = torch.cat([(queries * true).sum(1, keepdim=True), queries @ false.T], 1)
        return -logits.log_softmax(1)[:, 0].mean()


def _batch(size: int, generator: torch.Generator) -> Tensor:
    return torch.randint(size, (min(_BATCH_SIZE, size),), generator=generator)
