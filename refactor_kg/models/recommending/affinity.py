"""The default recommender: sums over the paths from a user's items, with fitted weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from scipy.sparse import vstack
from torch import Tensor, nn
from torch.nn.functional import pad

from refactor_kg.evaluation.shortlist import Shortlist
from refactor_kg.evaluation.split import Split, affordable_queries
from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.models.recommending.affinity_mix import (
    POPULARITY,
    PRIOR,
    RESEMBLANCE,
    WALKS,
    likeliest_mix,
    logits_of,
    path_parts,
)
from refactor_kg.models.recommending.interaction_graph import HAS, InteractionGraph
from refactor_kg.models.recommending.item_vectors import item_vectors
from refactor_kg.models.recommending.item_walks import ItemWalks, relevance_of
from refactor_kg.models.recommending.scorer import (
    RESEMBLES,
    UNRANKED,
    ItemMethod,
    ItemScorer,
    Path,
    Profile,
)
from refactor_kg.ops.walks.links import Links
from refactor_kg.training import History, Run, Training
from refactor_kg.training.progress import reporting
from refactor_kg.training.slow_work import reporting_if_slow

_CLOCK_SHARE = 0.7  # Of `max_minutes`; the rest is for the vectors of all interactions.


@dataclass(frozen=True)
class Affinity(ItemMethod):
    """Popularity, plus three sums over the user's items: of the walks through other users, of the
    walks through the graph, and of the items' resemblance. Withheld interactions weigh them.

    Args:
        channels: The length of the vectors whose cosine is two items' resemblance.
        depth: The most facts in a walk from one item to another.
    """

    name: ClassVar[str] = "affinity"

    channels: int = 64
    depth: int = 4

    def __post_init__(self) -> None:
        self._require_count("channels", at_least=4)
        self._require_count("depth")
        self._require_number("channels", below=4097)
        self._require_number("depth", below=9)


class AffinityScorer(ItemScorer):
    """A score is the log of the item's chance to be the user's next."""

    popularity: Tensor  # [items, 2]
    relevance: Tensor  # [relations]
    vectors: Tensor  # [items, the sum of the ranks]

    def __init__(self, method: Affinity, graph: InteractionGraph) -> None:
        super().__init__(graph)
        self.depth, self.ranks = method.depth, [method.channels // 4, method.channels]
        self.mix = nn.Parameter(torch.tensor(PRIOR), requires_grad=False)
        self.register_buffer("popularity", torch.zeros(graph.num_items, 2))
        self.register_buffer("relevance", torch.ones(len(graph.relations)))
        self.register_buffer("vectors", torch.zeros(graph.num_items, sum(self.ranks)))

    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        size = self.graph.num_items
        logits = logits_of(
            self._terms(profile, max(size, int(entities.max(initial=0)) + 1)), self.mix
        )
        chosen = logits[torch.from_numpy(entities)]
        if len(profile.owned) < size:
            logits[torch.from_numpy(profile.owned)] = UNRANKED
        return chosen - logits[:size].logsumexp(0)

    def ranking_scores(self, profile: Profile, k: int) -> Tensor:
        scores = self.scores(profile, np.arange(self.graph.num_items))
        scores[torch.from_numpy(profile.owned)] = UNRANKED
        return scores

    def paths(self, profile: Profile, items: Ids) -> list[Path | None]:
        return [self._path(profile, item) if len(profile.owned) else None for item in items]

    def fit(self, split: Split, run: Run) -> Training:
        run = run.within(_CLOCK_SHARE * run.clock.seconds_left)
        self._learn(split.train, run.seed)
        return Training(self._fit_mix(split.valid, run), lambda: self._learn(split.final, run.seed))

    @cached_property
    def _facts(self) -> Links:
        facts = self.graph.table
        return self._links_of(facts[facts.relation != HAS], self.graph.first_user)

    @cached_property
    def _walks(self) -> tuple[ItemWalks, ItemWalks]:
        relevance, size = self.relevance.cpu().numpy(), self.graph.num_items
        through_users = ItemWalks(self.interactions, np.ones(1, "f4"), size, 2)
        return through_users, ItemWalks(self._facts, relevance, size, self.depth)

    def _learn(self, facts: FactTable, seed: int) -> None:
        """All that has a closed form."""
        self.observe(facts)
        size = self.graph.num_items
        users = torch.from_numpy(self.interactions.degree[:size])
        self.popularity.copy_(torch.stack([users.log1p(), users == 0], 1))
        relevance = relevance_of(self._facts, self.interactions, size, len(self.relevance))
        self.relevance.copy_(torch.from_numpy(relevance))
        self.__dict__.pop("_walks", None)
        neighbours = vstack([walks.neighbours() for walks in self._walks], "csr")
        with reporting_if_slow("Comparing the items") as advance_to:
            self.vectors.copy_(item_vectors(neighbours, self.ranks, seed, advance_to))

    def _terms(self, profile: Profile, width: int) -> Tensor:
        """`[width, 6]`, for the first entities."""
        size, owned = self.graph.num_items, torch.from_numpy(profile.owned)
        terms = self.mix.new_zeros(6, width)
        terms[POPULARITY, :size], terms[1, size:] = self.popularity.T, 1
        for row, walks in zip(terms[WALKS], self._walks, strict=True):
            row.copy_(torch.from_numpy(walks.from_items(profile.owned)[:, :width].sum(0)))
        terms[RESEMBLANCE, :size] = self._cosines(self.vectors, self.vectors[owned].sum(0))
        terms[2:] *= _damping(profile)
        return terms.T

    def _cosines(self, vectors: Tensor, other: Tensor) -> Tensor:
        parts = zip(vectors.split(self.ranks, 1), other.split(self.ranks), strict=True)
        return torch.stack([rows @ vector for rows, vector in parts])

    def _path(self, profile: Profile, item: int) -> Path | None:
        """From the user's item whose summands the score would miss most."""
        by_length, from_item = zip(
            *(w.between(profile.owned, item) for w in self._walks), strict=True
        )
        walked = np.stack([weights.sum(0) for weights in by_length])
        cosines = self._cosines(self.vectors[torch.from_numpy(profile.owned)], self.vectors[item])
        summands = _damping(profile) * torch.cat([torch.from_numpy(walked), cosines.cpu()]).T
        total, mix = summands.sum(0), self.mix.cpu()
        losses = path_parts(total, mix) - path_parts(total - summands, mix)  # [owned, 4]
        loss, best = losses.sum(1).max(0)
        if loss <= 0:
            return None
        start, kind = int(profile.owned[best]), int(losses[best, :2].argmax())
        if losses[best, kind] <= 0:
            return Path([start, item], [RESEMBLES])
        length = 1 + int(by_length[kind][:, int(best)].argmax())
        return self._walks[kind].path(start, item, length, from_item[kind])

    def _fit_mix(self, withheld: FactTable, run: Run) -> History:
        history, generator = History(), run.generator()
        pairs = withheld.rows()[: affordable_queries(len(withheld), self.graph.num_items)].tolist()
        examples = []
        with reporting("Weighing the paths") as reporter:
            for user, item in pairs:
                if run.is_interrupted() or run.is_late():
                    history.stopped_by = "interrupt" if run.is_interrupted() else "max_minutes"
                    break
                examples.append(self._example(self.profile(user), item, generator))
                reporter.advance_to(len(examples) / len(pairs))
        if examples:
            terms, log_count = map(torch.stack, zip(*examples, strict=True))
            mix, history.validation_mrr = likeliest_mix(terms, log_count)
            self.mix.copy_(mix)
        return history

    def _example(
        self, profile: Profile, item: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """The terms of the item and of its negatives, and the log of how many each stands for."""
        terms = self._terms(profile, self.graph.num_items)
        excluded = torch.from_numpy(np.append(profile.owned, item))
        logits = logits_of(terms, self.mix)[None]
        negatives = Shortlist.of([logits], (torch.zeros_like(excluded), excluded), generator)
        listed = pad(negatives.entity[0], (1, 0), value=item)
        return terms[listed].cpu(), pad(negatives.log_count[0], (1, 0))


def _damping(profile: Profile) -> float:
    """Evidence grows with a user's items, but not in proportion."""
    return max(1, len(profile.owned)) ** -0.5
