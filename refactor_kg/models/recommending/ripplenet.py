"""RippleNet (Wang et al., CIKM 2018): an item attends to the facts around a user's items."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.models.recommending.interaction_graph import InteractionGraph
from refactor_kg.models.recommending.ripples import RippleSet, even_hops, sample_hops
from refactor_kg.models.recommending.scorer import (
    MATCHES,
    ItemMethod,
    ItemPath,
    ItemScorer,
    Profile,
    steps_for,
)
from refactor_kg.training import Plan, ResumableBatches, Trainable

_INITIAL_STD = 0.1
_SCORING_FACTOR = 2  # Scoring samples this many times the facts, since it has only one try.
_ITEMS_AT_ONCE = 4096


@dataclass(frozen=True)
class RippleNet(ItemMethod):
    """A user is a few hops of facts, sampled outward from their items.

    For an item's vector `v`, each hop gives `o = Σ softmax(vᵀ R h) · t` over its facts, and then
    `v ← (v + o) W`. The score is the logit `v · Σ o`.

    Args:
        channels: The width of the entities' vectors. A relation has a square matrix.
        hops: How many facts away from the user's items the samples reach.
        facts: How many are drawn for each hop in training. Scoring draws twice as many.
        negatives: Random items for each interaction in training.
        fact_weight: The weight of the loss that tells the sampled facts from corrupted ones.
        batch_size: Interactions per step.
        learning_rate: The peak learning rate of AdamW.
        weight_decay: The weight decay of AdamW.
        steps: Training steps. By default they grow with the root of the number of interactions.

    Example:
        >>> rk.Recommender(rk.models.RippleNet(hops=3))
        Recommender('ripplenet', not fitted)
    """

    name: ClassVar[str] = "ripplenet"

    channels: int = 16
    hops: int = 2
    facts: int = 32
    negatives: int = 8
    fact_weight: float = 0.01
    batch_size: int = 256
    learning_rate: float = 0.02
    weight_decay: float = 0.15
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "hops", "facts", "negatives", "batch_size", "steps")
        self._require_number("learning_rate")
        self._require_number("fact_weight", "weight_decay", zero_allowed=True)


class RippleScorer(ItemScorer, Trainable):
    title = "ripple network"
    memorises = True

    def __init__(self, method: RippleNet, graph: InteractionGraph) -> None:
        super().__init__(graph)
        self.method, identity = method, torch.eye(method.channels)
        self.loop = 2 * len(graph.relations)  # The step from an entity to itself.
        self.entity = nn.Parameter(_INITIAL_STD * torch.randn(graph.first_user, method.channels))
        self.relation = nn.Parameter(identity.repeat(self.loop + 1, 1, 1))
        self.update = nn.Parameter(identity)

    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        if not len(profile.owned):
            return torch.zeros(len(entities), device=self.device)
        memories = list(map(self._memory, self._hops(profile)))
        blocks = self._rows(self.entity, entities[None]).split(_ITEMS_AT_ONCE, 1)
        return torch.cat([self._attend(memories, block)[0][0] for block in blocks])

    def paths(self, profile: Profile, items: Ids) -> list[ItemPath | None]:
        hops = self._hops(profile)
        memories = list(map(self._memory, hops))
        _, final, attention = self._attend(memories, self._rows(self.entity, items[None]))
        gains = []  # How much a score would fall without each fact, were `final` to stay.
        for share, (_, tails) in zip(attention, memories, strict=True):
            match = final @ tails.mT
            gains.append((share * (match - (share * match).sum(2, keepdim=True)))[0])
        by_item = torch.stack(gains, 1).cpu().numpy()
        return [self._path(hops, *pair) for pair in zip(by_item, items.tolist(), strict=True)]

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.steps or steps_for(facts, 5)
        return Plan(steps, checks=2, warm_up=0.05, cool_down=0.9)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.method.learning_rate, self.method.weight_decay
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        self.observe(facts)
        random, method = np.random.default_rng(batches.new_seed()), self.method
        for seeds, items, counts in self._examples(random):
            hops = sample_hops(self.facts, seeds, random.random((method.hops, *seeds.shape)))
            memories = list(map(self._memory, hops))
            logits = self._attend(memories, self._rows(self.entity, items))[0]
            labels = torch.zeros_like(logits)
            labels[:, 0] = 1
            weight = torch.from_numpy(counts).to(logits)
            loss = binary_cross_entropy_with_logits(logits, labels, weight)
            for keys, tails in memories:
                false = self._rows(self.entity, random.integers(len(self.entity), size=seeds.shape))
                misfit = softplus(-(keys * tails).sum(2)) + softplus((keys * false).sum(2))
                loss = loss + method.fact_weight * misfit.mean()
            yield loss

    def _examples(self, random: np.random.Generator) -> Iterator[tuple[Ids, Ids, Array]]:
        """For a batch of interactions: seeds from the user's *other* items; the item and then its
        negatives; and whether each of those counts. None does if the user has no other item."""
        owned, method = self.owned_matrix(), self.method
        while True:
            chosen = random.integers(owned.nnz, size=(min(method.batch_size, owned.nnz), 1))
            user = np.searchsorted(owned.indptr, chosen, "right") - 1
            start = owned.indptr[user]
            count = owned.indptr[user + 1] - start
            ahead = 1 + (random.random((len(user), method.facts)) * (count - 1)).astype(int)
            seeds = owned.indices[start + (chosen - start + ahead) % count]
            negatives = random.integers(self.graph.num_items, size=(len(user), method.negatives))
            is_false = owned[user, negatives].toarray() == 0
            counts = np.column_stack([np.ones(len(user), bool), is_false]) & (count > 1)
            yield seeds.astype(int), np.column_stack([owned.indices[chosen], negatives]), counts

    def _hops(self, profile: Profile) -> list[RippleSet]:
        size = _SCORING_FACTOR * self.method.facts
        return even_hops(self.facts, np.sort(profile.owned), self.method.hops, size)

    def _rows(self, table: Tensor, ids: Ids) -> Tensor:
        index = torch.from_numpy(ids.ravel()).to(self.device)
        return table.index_select(0, index).view(*ids.shape, *table.shape[1:])

    def _memory(self, hop: RippleSet) -> tuple[Tensor, Tensor]:
        """`R h` and `t`, each `[users, facts, channels]`."""
        order = hop.step.argsort(None, stable=True)  # One product for each relation copies least.
        steps, counts = np.unique(hop.step, return_counts=True)
        heads = self._rows(self.entity, hop.head.ravel()[order]).split(counts.tolist())
        keys = torch.cat(list(map(torch.mm, heads, self._rows(self.relation, steps))))
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return self._rows(keys, place.reshape(hop.step.shape)), self._rows(self.entity, hop.tail)

    def _attend(
        self, memories: list[tuple[Tensor, Tensor]], vector: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """From the items' `[users, items, channels]`: their logits, their last vectors, and each
        hop's attention `[users, items, facts]`."""
        attention, user = [], torch.zeros_like(vector)
        for keys, tails in memories:
            attention.append((vector @ keys.mT).softmax(2))
            response = attention[-1] @ tails
            vector, user = (vector + response) @ self.update, user + response
        return (vector * user).sum(2), vector, attention

    def _path(self, hops: list[RippleSet], gains: Array, item: int) -> ItemPath:
        """From the user's item whose walks gain most, to the best of their facts that ends at the
        item or beside it. If none does, to the best of all, and on by `MATCHES`."""
        heads, taken, tails = np.concatenate(hops, 1)  # Each is [hops, facts].
        seeds, group = np.unique(heads[0], return_inverse=True)
        seed = seeds[np.bincount(group, gains.sum(0)).argmax()]
        around = self.facts.leaving(item)
        is_near = np.isin(tails, np.append(self.facts.other[around], item))
        keys = gains, is_near, np.broadcast_to(heads[0] == seed, gains.shape)
        last, walk = np.unravel_index(np.lexsort([key.ravel() for key in keys])[-1], gains.shape)
        path = ItemPath([int(seed)], [])
        for step, tail in zip(taken[: last + 1, walk], tails[: last + 1, walk], strict=True):
            path.extend(int(step), int(tail))
        joining = around.start + np.flatnonzero(self.facts.other[around] == path.nodes[-1])
        path.extend(int(self.facts.step_of(joining[0])) ^ 1 if len(joining) else MATCHES, item)
        return path
