"""The default recommender: sums over the paths from a user's items, with fitted weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor, nn
from torch.nn.functional import pad

from refactor_kg.evaluation.split import Split, affordable_queries
from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.models.base.method import Options, Tensors
from refactor_kg.models.recommending.affinity_mix import (
    NUM_TERMS,
    POPULARITY,
    PRIOR,
    REGRESSION,
    RESEMBLANCE,
    WALKS,
    WithheldItems,
    fit_mix,
    logits_of,
    path_parts,
)
from refactor_kg.models.recommending.interaction_graph import InteractionGraph
from refactor_kg.models.recommending.item_regression import (
    NO_WEIGHTS,
    ItemRegression,
    Penalty,
    best_penalty,
)
from refactor_kg.models.recommending.item_vectors import item_vectors
from refactor_kg.models.recommending.item_walks import ItemWalks, relevance_of
from refactor_kg.models.recommending.scorer import (
    PREDICTS,
    RESEMBLES,
    UNRANKED,
    ItemMethod,
    ItemPath,
    ItemScorer,
    Profile,
)
from refactor_kg.training import History, Run, Training
from refactor_kg.training.progress import reporting
from refactor_kg.training.slow_work import reporting_if_slow

_CLOCK_SHARE = 0.7  # Of `max_minutes`; the rest is for the vectors of all interactions.
_VALIDATION_USERS = 2000
_USERS_AT_ONCE, _SCORES_AT_ONCE = 16, 2**20  # A block takes one pass over the items' tables.
# Each penalty that is tried takes an inverse. The best for this many items is within a factor of
# about two of the best for all, and the quality is flat there.
_TRIAL_ITEMS = 512


@dataclass(frozen=True)
class Affinity(ItemMethod):
    """Popularity, plus four sums over the user's items, which withheld interactions weigh.

    They are the sums of learned item-to-item weights, of the walks through other users, of the
    walks through the graph, and of the items' resemblance.

    Args:
        channels: The length of the vectors whose cosine is two items' resemblance.
        depth: The most facts in a walk from one item to another.
        max_items: How many of the most popular items get learned weights, for all other items.
            Memory grows with its square and time with its cube. 0 leaves the weights out.

    Example:
        >>> rk.Recommender(rk.models.Affinity(max_items=8000))
        Recommender('affinity', not fitted)
    """

    name: ClassVar[str] = "affinity"
    version: ClassVar[int] = 2

    channels: int = 64
    depth: int = 4
    max_items: int = 4096

    def __post_init__(self) -> None:
        self._require_count("channels", at_least=4, at_most=4096)
        self._require_count("depth", at_most=8)
        self._require_count("max_items", at_least=0, at_most=2**15)

    @classmethod
    def upgraded(cls, version: int, options: Options, tensors: Tensors) -> tuple[Options, Tensors]:
        """Version 1 had no learned weights."""
        added = {"mix": pad(tensors["mix"], (0, 2)), "penalty": torch.tensor(NO_WEIGHTS)}
        return options | {"max_items": 4096}, tensors | added


class AffinityScorer(ItemScorer):
    """A score is the log of the item's chance to be the user's next."""

    most_withheld = 10_000

    penalty: Tensor  # A `Penalty`. The learned weights follow from it, so no file holds them.
    popularity: Tensor  # [items, 2]
    relevance: Tensor  # [relations]
    vectors: Tensor  # [items, the sum of the ranks]

    def __init__(self, method: Affinity, graph: InteractionGraph) -> None:
        super().__init__(graph)
        self.depth, self.ranks = method.depth, [method.channels // 4, method.channels]
        self.max_items = method.max_items
        self.register_buffer("penalty", torch.tensor(NO_WEIGHTS))
        self.mix = nn.Parameter(torch.tensor(PRIOR), requires_grad=False)
        self.register_buffer("popularity", torch.zeros(graph.num_items, 2))
        self.register_buffer("relevance", torch.ones(len(graph.relations)))
        self.register_buffer("vectors", torch.zeros(graph.num_items, sum(self.ranks)))

    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        size = self.graph.num_items
        width = max(size, int(entities.max(initial=0)) + 1)
        logits = logits_of(self._terms([profile.owned], width)[0], self.mix)
        chosen = logits[torch.from_numpy(entities)]
        if len(profile.owned) < size:
            logits[torch.from_numpy(profile.owned)] = UNRANKED
        return chosen - logits[:size].logsumexp(0)

    def paths(self, profile: Profile, items: Ids) -> list[ItemPath | None]:
        return [self._path(profile, item) for item in items]

    def fit(self, split: Split, run: Run) -> Training:
        run = run.share(_CLOCK_SHARE)
        self._learn(split.train, run.seed)
        users, wanted = self._validation_users(split.valid)
        self._choose_penalty(users, wanted, run)
        history = self._fit_mix(users, wanted, run)
        return Training(history, lambda: self._learn(split.final, run.seed))

    @cached_property
    def _walks(self) -> tuple[ItemWalks, ItemWalks]:
        relevance, size = self.relevance.cpu().numpy(), self.graph.num_items
        through_users = ItemWalks(self.interactions, np.ones(1, "f4"), size, 2)
        return through_users, ItemWalks(self.facts, relevance, size, self.depth)

    @cached_property
    def _regression(self) -> ItemRegression:
        return ItemRegression(self.owned_matrix(), self.max_items, Penalty(*self.penalty.tolist()))

    def _learn(self, facts: FactTable, seed: int) -> None:
        """All that has a closed form."""
        self.observe(facts)
        size = self.graph.num_items
        users = torch.from_numpy(self.interactions.degree[:size])
        self.popularity.copy_(torch.stack([users.log1p(), users == 0], 1))
        relevance = relevance_of(self.facts, self.interactions, size, len(self.relevance))
        self.relevance.copy_(torch.from_numpy(relevance))
        for name in ("_walks", "_regression"):
            self.__dict__.pop(name, None)
        neighbours = vstack([walks.neighbours() for walks in self._walks], "csr")
        with reporting_if_slow("Comparing the items") as advance_to:
            self.vectors.copy_(item_vectors(neighbours, self.ranks, seed, advance_to))

    def _terms(self, histories: list[Ids], width: int) -> Tensor:
        """`[histories, width, terms]`, for the first entities."""
        size = self.graph.num_items
        terms = self.mix.new_zeros(NUM_TERMS, len(histories), width)
        terms[POPULARITY, :, :size], terms[1, :, size:] = self.popularity.T[:, None], 1
        for rows, walks in zip(terms[WALKS], self._walks, strict=True):
            for row, owned in zip(rows, histories, strict=True):
                row.copy_(torch.from_numpy(walks.from_items(owned)[:, :width].sum(0)))
        sums = torch.stack([self.vectors[torch.from_numpy(owned)].sum(0) for owned in histories])
        terms[RESEMBLANCE, :, :size] = self._cosines(sums, self.vectors)
        terms[2:] *= terms.new_tensor(list(map(_damping, histories)))[:, None]
        terms[REGRESSION, :, :size].copy_(torch.from_numpy(self._regression.from_items(histories)))
        return terms.movedim(0, -1)

    def _cosines(self, vectors: Tensor, others: Tensor) -> Tensor:
        """`[ranks, vectors, others]`."""
        parts = zip(vectors.split(self.ranks, 1), others.split(self.ranks, 1), strict=True)
        return torch.stack([rows @ columns.T for rows, columns in parts])

    def _path(self, profile: Profile, item: int) -> ItemPath | None:
        """From the user's item whose summands the score would miss most."""
        by_length, from_item = zip(
            *(w.between(profile.owned, item) for w in self._walks), strict=True
        )
        walked = np.stack([weights.sum(0) for weights in by_length])
        vectors = self.vectors[torch.from_numpy(profile.owned)]
        cosines = self._cosines(self.vectors[item, None], vectors)[:, 0].cpu()
        summands = _damping(profile.owned) * torch.cat([torch.from_numpy(walked), cosines]).T
        learned = torch.from_numpy(self._regression.between(profile.owned, item))
        summands = torch.cat([summands, learned[:, None]], 1)
        total, mix = summands.sum(0), self.mix.cpu()
        whole, without = (torch.stack(path_parts(x, mix), -1) for x in (total, total - summands))
        losses = (whole - without) * (summands != 0)  # [owned, 5]
        loss, best = losses.sum(1).max(0)
        if loss <= 0:
            return None
        start, (*by_walks, broad, fine, by_weight) = int(profile.owned[best]), losses[best].tolist()
        if by_walks[0] > 0:  # The weight was learned from the users that these walks pass.
            by_walks[0] += max(0, by_weight)
        if by_walks[kind := int(np.argmax(by_walks))] <= 0:
            return ItemPath([start, item], [PREDICTS if by_weight > broad + fine else RESEMBLES])
        length = 1 + int(by_length[kind][:, int(best)].argmax())
        return self._walks[kind].path(start, item, length, from_item[kind])

    def _validation_users(self, withheld: FactTable) -> tuple[Ids, csr_array]:
        """Some users, counted from the first, and their withheld items as `[users, items]`."""
        user, item = withheld.member.view(-1, 2).numpy().T
        size, user = self.graph.num_items, user - self.graph.first_user
        users = user[np.sort(np.unique(user, return_index=True)[1])]  # In random order.
        users = users[: affordable_queries(_VALIDATION_USERS, size)]
        shape = self.num_entities - self.graph.first_user, size
        return users, csr_array((np.ones(len(user), "f4"), (user, item)), shape)[users]

    def _choose_penalty(self, users: Ids, wanted: csr_array, run: Run) -> None:
        owned, max_items = self.owned_matrix(), min(self.max_items, _TRIAL_ITEMS)

        def quality(penalty: Penalty) -> float:
            regression = ItemRegression(owned, max_items, penalty)
            return float(regression.gains(owned[users], wanted).sum())

        penalty = best_penalty(owned, quality, lambda: run.is_interrupted() or run.is_late())
        self.penalty.copy_(torch.tensor(penalty))

    def _fit_mix(self, users: Ids, wanted: csr_array, run: Run) -> History:
        history, generator, examples = History(), run.generator(), []
        size, first = self.graph.num_items, self.graph.first_user
        at_once = max(1, min(_USERS_AT_ONCE, _SCORES_AT_ONCE // size))
        with reporting("Weighing the paths") as reporter:
            for start in range(0, len(users), at_once):
                if run.is_interrupted() or run.is_late():
                    history.stopped_by = "interrupt" if run.is_interrupted() else "max_minutes"
                    break
                block = slice(start, start + at_once)
                owned = [self.profile(first + user).owned for user in users[block].tolist()]
                terms = self._terms(owned, size).cpu()
                examples.append(
                    WithheldItems.of(terms, owned, wanted[block].tolil().rows, generator)
                )
                reporter.advance_to(min(1.0, block.stop / len(users)))
        if examples:
            self.mix.copy_(mix := fit_mix(joined := WithheldItems.cat(examples)))
            history.validation_mrr = float(joined.ranks(mix).reciprocal().mean())
        return history


def _damping(owned: Ids) -> float:
    """Evidence grows with a user's items, but not in proportion."""
    return max(1, len(owned)) ** -0.5
