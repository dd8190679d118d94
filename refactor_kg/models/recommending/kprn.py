"""KPRN (Wang et al., AAAI 2019): an LSTM reads the paths from a user to an item."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.utils import scatter

from refactor_kg.errors import LimitError
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.models.recommending.interaction_graph import HAS, InteractionGraph
from refactor_kg.models.recommending.path_reader import PathReader
from refactor_kg.models.recommending.scorer import (
    UNRANKED,
    ItemMethod,
    ItemPath,
    ItemScorer,
    Profile,
    steps_for,
)
from refactor_kg.ops.walks.paths import Paths, PathSampler
from refactor_kg.training import Plan, ResumableBatches, Run, Trainable, Training
from refactor_kg.training.negative_sampling import uniform_except

_STEPS_PER_ROOT_INTERACTION = 4
_HIDDEN_SHARE, _MOST_HIDDEN = 0.25, 8  # Of a user's items, which then share one walk.
_ITEMS_AT_ONCE = 1024
_MOST_NODES = 10
MOST_FACTS_UNBOUNDED = 2_000_000  # With the interactions. The default steps take an hour there.
_NEGLIGIBLE = 1e-3  # A path below this share of the pathless term is no reason for a score.
_DOUBT_PER_INTERACTION = 0.1  # How far each lets the network lower a path's term.


@dataclass(frozen=True)
class KPRN(ItemMethod):
    """`score = log(exp(b) + Σ_k p_k · exp(s_k / temperature))`, a logit.

    `s_k` is the network's score of path k, `p_k` its chance in a random walk from the user, and
    `b` the learned score of a pair that no path joins.

    Args:
        channels: The width of the LSTM. Entities' vectors have half of it.
        max_nodes: The most nodes of a path, with the user and the item.
        paths: How many are drawn for each pair and each length.
        temperature: The paper's γ. The lower, the more the best path alone counts.
        negatives: Random items for each interaction in training.
        candidates: `recommend` scores this many items: those that the walk most often reaches.
        dropout: The share of entities that a path shows by their type alone in training.
        batch_size: Interactions per step.
        learning_rate: The peak learning rate of AdamW.
        weight_decay: The weight decay of AdamW.
        steps: Training steps. By default they grow with the root of the number of interactions.

    Example:
        >>> rk.Recommender(rk.models.KPRN(max_nodes=4))
        Recommender('kprn', not fitted)
    """

    name: ClassVar[str] = "kprn"

    channels: int = 32
    max_nodes: int = 6
    paths: int = 4
    temperature: float = 1.0
    negatives: int = 4
    candidates: int = 500
    dropout: float = 0.5
    batch_size: int = 64
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require_count("paths", "negatives", "candidates", "batch_size", "steps")
        self._require_count("channels", at_least=4)
        self._require_count("max_nodes", at_least=4, at_most=_MOST_NODES)
        self._require_number("temperature", "learning_rate")
        self._require_number("weight_decay", zero_allowed=True)
        self._require_number("dropout", zero_allowed=True, below=1)


class PathNetwork(ItemScorer, Trainable):
    title = "path network"

    def __init__(self, method: KPRN, graph: InteractionGraph) -> None:
        super().__init__(graph)
        self.method = method
        self.reader = PathReader(graph, method.channels)
        self.pathless = nn.Parameter(torch.tensor(-2.0))
        # In a tiny shop, most paths that training sees lead to negatives, and the network learns
        # to dismiss them all. Its verdicts therefore count only as far as the data can back them.
        self.floor = -_DOUBT_PER_INTERACTION * int((graph.fact_type == HAS).sum())

    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        return self._scores(profile, self._sampler(profile), entities)

    def ranking_scores(self, profile: Profile, k: int) -> Tensor:
        sampler, size = self._sampler(profile), self.graph.num_items
        reach = sampler.chance[1:, :size].sum(0)
        reach[profile.owned] = -1
        count = min(max(k, self.method.candidates), size - len(profile.owned))
        items = np.lexsort((-self.interactions.degree[:size], -reach))[:count]
        scores = torch.full((size,), UNRANKED, device=self.device)
        scores[torch.from_numpy(items)] = self._scores(profile, sampler, items)
        return scores

    def paths(self, profile: Profile, items: Ids) -> list[ItemPath | None]:
        best: list[ItemPath | None] = [None] * len(items)
        paths = self._sampler(profile).sample(items, self.method.paths)
        terms, rows = self._log_terms(paths, profile.user).sort(stable=True)
        for row in rows[terms > self.pathless + math.log(_NEGLIGIBLE)].tolist():
            length = paths.length[row]
            nodes, steps = paths.nodes[row, : length + 1], paths.steps[row, :length]
            best[paths.owner[row]] = ItemPath(nodes.tolist(), steps.tolist())
        return best

    def fit(self, split: Split, run: Run) -> Training:
        is_unbounded = self.method.steps is None and not run.clock.is_limited
        if is_unbounded and len(split.final) > MOST_FACTS_UNBOUNDED:
            raise LimitError(
                f"kprn visits every interaction and fact for each user, so it would train for "
                f"hours on {len(split.final):,} of them. Above {MOST_FACTS_UNBOUNDED:,}, give it "
                "max_minutes or steps, or use the method affinity."
            )
        return super().fit(split, run)

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.steps or steps_for(facts, _STEPS_PER_ROOT_INTERACTION)
        return Plan(steps, checks=2, warm_up=0.1, cool_down=0.9)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.method.learning_rate, self.method.weight_decay
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        self.observe(facts)
        random = np.random.default_rng(batches.new_seed())
        examples = self._examples(random)
        while True:
            batch, users = [], []
            labels: list[bool] = []
            while sum(labels) < self.method.batch_size:
                user, paths, is_owned = next(examples)
                batch.append(paths._replace(owner=paths.owner + len(labels)))
                users.append(np.full(len(paths.owner), user))
                labels.extend(is_owned)
            paths = Paths._make(map(np.concatenate, zip(*batch, strict=True)))
            shown = random.random((len(paths.owner), self.method.max_nodes)) >= self.method.dropout
            terms = self._log_terms(paths, np.concatenate(users), shown)
            logits = self._pooled(terms, paths, len(labels))
            yield binary_cross_entropy_with_logits(logits, logits.new_tensor(labels))

    def _examples(self, random: np.random.Generator) -> Iterator[tuple[int, Paths, list[bool]]]:
        """A user, and paths to some of their items, which are hidden, and to items of others."""
        size, first = self.graph.num_items, self.graph.first_user
        counts = self.interactions.degree[first:]
        hidden = np.ceil(_HIDDEN_SHARE * counts).clip(1, _MOST_HIDDEN).astype(int)
        turns = np.repeat(np.arange(len(counts)), np.ceil(counts / hidden).astype(int))
        while True:
            for index in random.permutation(turns).tolist():
                owned = random.permutation(self.profile(first + index).owned)
                positive, kept = np.split(owned, [hidden[index]])
                count = self.method.negatives * len(positive)
                items = np.concatenate([positive, uniform_except(size, count, owned, random)])
                sampler = self._sampler(Profile(first + index, kept))
                paths = sampler.sample(items, self.method.paths, random.random())
                yield first + index, paths, (np.arange(len(items)) < len(positive)).tolist()

    def _sampler(self, profile: Profile) -> PathSampler:
        """It starts at the user's items and never comes back, so it takes no hidden interaction."""
        return PathSampler(self.links, profile.owned, self.method.max_nodes - 2, profile.user)

    def _scores(self, profile: Profile, sampler: PathSampler, entities: Ids) -> Tensor:
        scores = []
        for ends in np.split(entities, range(_ITEMS_AT_ONCE, len(entities), _ITEMS_AT_ONCE)):
            paths = sampler.sample(ends, self.method.paths)
            scores.append(self._pooled(self._log_terms(paths, profile.user), paths, len(ends)))
        return torch.cat(scores)

    def _log_terms(self, paths: Paths, user: Ids | int, shown: np.ndarray | None = None) -> Tensor:
        # Times the items, so that an average item starts near 0 in a catalogue of any size.
        prior = torch.from_numpy(np.log(paths.chance * self.graph.num_items)).to(self.pathless)
        verdict = self.reader(paths, user, shown) / self.method.temperature
        is_training = shown is not None  # Below the floor, a path would have no gradient.
        return prior + (verdict if is_training else verdict.clamp(min=self.floor))

    def _pooled(self, terms: Tensor, paths: Paths, size: int) -> Tensor:
        owner = torch.from_numpy(paths.owner).to(self.device)
        top = self.pathless.detach().repeat(size).scatter_reduce_(0, owner, terms.detach(), "amax")
        total = scatter((terms - top[owner]).exp(), owner, dim_size=size)
        return top + (total + (self.pathless - top).exp()).log()
