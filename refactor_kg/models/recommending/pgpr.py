"""PGPR (Xian et al., SIGIR 2019): an agent walks from a user to the items that it recommends."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.models.recommending.interaction_graph import HAS, InteractionGraph
from refactor_kg.models.recommending.pgpr_agent import TURNS, Actions, Agent, Walkers, Walks
from refactor_kg.models.recommending.pgpr_embeddings import Translations
from refactor_kg.models.recommending.scorer import (
    ItemMethod,
    ItemPath,
    ItemScorer,
    Profile,
    steps_for,
)
from refactor_kg.ops.walks.paths import LinksByFact
from refactor_kg.training import Plan, ResumableBatches, Run, Trainable, Training

_EMBEDDINGS_SHARE = 0.5  # Of `max_minutes`.
_WALKS_PER_USER = 4  # In a batch. They share the user's scores for all entities.
_DROPPED = -1e3  # Not `BARRED`, so that a walk whose actions are all dropped keeps them.


@dataclass(frozen=True)
class PGPR(ItemMethod):
    """An agent learns by REINFORCE to walk three steps from a user to an item that they want.

    The reward comes from embeddings, which are trained first. The items that a beam search reaches
    are ranked by reward, each with its likeliest walk.

    Args:
        channels: The width of the embeddings.
        hidden_channels: The width of the agent's first layer. Its second has half of it.
        max_actions: The most neighbours that the agent chooses from: those that score best.
        first_beam: How many of the user's items the search starts from.
        beam: How many walks it keeps after that, and so the most items that it reaches.
        discount: The paper's γ, by which a reward counts less for each earlier turn.
        hub_penalty: In training, a reward is divided by the degree of the walk's middle node to
            this power. With 0, as in the paper, most reasons are the largest categories.
        entropy_weight: The weight of the term that keeps the agent exploring.
        action_dropout: The share of actions that are hidden in training.
        batch_size: Users per step of the agent. Each walks four times.
        learning_rate: The agent's, for Adam, at its peak.
        embedding_steps: Training steps of the embeddings.
        steps: Those of the agent. By default both grow with the root of the interactions.

    Example:
        >>> rk.Recommender(rk.models.PGPR(beam=250))
        Recommender('pgpr', not fitted)
    """

    name: ClassVar[str] = "pgpr"

    channels: int = 100
    hidden_channels: int = 512
    max_actions: int = 250
    first_beam: int = 25
    beam: int = 125
    discount: float = 0.99
    hub_penalty: float = 0.1
    entropy_weight: float = 0.001
    action_dropout: float = 0.5
    batch_size: int = 32
    learning_rate: float = 0.001
    embedding_steps: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "max_actions", "first_beam", "beam", "batch_size")
        self._require_count("embedding_steps", "steps")
        self._require_count("hidden_channels", at_least=2)
        self._require_number("discount", "learning_rate")
        self._require_number("hub_penalty", "entropy_weight", zero_allowed=True)
        self._require_number("action_dropout", zero_allowed=True, below=1)


class PolicyScorer(ItemScorer, Trainable):
    """An item that the search reaches scores its reward, from 0 to 1. Any other scores below 0, in
    the embeddings' order."""

    title = "agent"

    def __init__(self, method: PGPR, graph: InteractionGraph) -> None:
        super().__init__(graph)
        self.method = method
        self.embeddings = Translations(graph, method.channels, method.embedding_steps)
        widths = method.channels, method.hidden_channels
        self.agent = Agent(*widths, 2 * len(graph.relations), method.max_actions)

    def scores(self, profile: Profile, entities: Ids) -> Tensor:
        if not len(profile.owned):
            return torch.zeros(len(entities), device=self.device)
        walkers = self._walkers([profile])
        merit, reached = walkers.merit[0], self._search(walkers).nodes[:, -1]
        scores = np.tanh(merit[: self.graph.first_user] / 4) - 1.001  # In order, and below 0.
        scores[reached] = merit[reached].clip(min=0)
        return torch.from_numpy(scores[entities]).to(self.device)

    def paths(self, profile: Profile, items: Ids) -> list[ItemPath | None]:
        walks, found = self._search(self._walkers([profile])), {}
        for nodes, steps in zip(walks.nodes, walks.steps, strict=True):
            moves = steps != self.agent.stay
            found[nodes[-1]] = ItemPath(nodes[moves].tolist(), steps[moves][1:].tolist())
        return [found.get(item) for item in items]

    def observe(self, facts: FactTable) -> None:
        super().observe(facts)
        self.__dict__.pop("_vectors", None)

    def fit(self, split: Split, run: Run) -> Training:
        first = self.embeddings.fit(split, run.share(_EMBEDDINGS_SHARE))
        history = super().fit(split, run).history
        history.cut_short_like([first.history])

        def put_back() -> None:
            first.put_back()
            self.observe(split.final)

        return Training(history, put_back)

    def plan(self, facts: FactTable) -> Plan:
        return Plan(self.method.steps or steps_for(facts, 1), checks=1, warm_up=0.05, cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.agent.parameters(), self.method.learning_rate, fused=True)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        self.observe(facts)
        random, first = np.random.default_rng(batches.new_seed()), self.graph.first_user
        users = first + np.flatnonzero(self.interactions.degree[first:])
        while True:
            chosen = random.choice(users, self.method.batch_size).tolist()
            yield self._reinforce(self._walkers(list(map(self.profile, chosen))), random)

    def _reinforce(self, walkers: Walkers, random: np.random.Generator) -> Tensor:
        walks = Walks.starting(np.arange(len(walkers.user)).repeat(_WALKS_PER_USER))
        every, turns = np.arange(len(walks.walker)), []
        for _ in range(TURNS):
            actions, logits, value = self._policy(walks, walkers)
            is_dropped = random.random(logits.shape, "f4") < self.method.action_dropout
            logits = logits + torch.from_numpy(is_dropped * _DROPPED).to(logits)
            log_chance, noise = logits.log_softmax(1), random.gumbel(size=logits.shape)
            action = (log_chance.detach().cpu().numpy() + noise).argmax(1)
            walks = walks.extended(actions, every, action)
            entropy = -(log_chance.softmax(1) * log_chance).sum(1)
            turns.append((log_chance[every, action], value, entropy))
        taken, value, entropy = map(torch.stack, zip(*turns, strict=True))
        reward = walkers.goal[walks.walker, walks.nodes[:, -1]].clip(min=0)
        middle, ptr = walks.nodes[:, 1], self.links.ptr
        reward /= (ptr[middle + 1] - ptr[middle]) ** self.method.hub_penalty
        returns = np.outer(self.method.discount ** np.arange(TURNS)[::-1], reward)
        advantage = torch.from_numpy(returns).to(value) - value
        bonus = self.method.entropy_weight * entropy
        return (advantage.square() - taken * advantage.detach() - bonus).mean()

    def _search(self, walkers: Walkers) -> Walks:
        """The likeliest walks of one user, each to another item that they lack."""
        walks, so_far = Walks.starting(np.zeros(1, int)), np.zeros(1, "f4")
        for turn, width in enumerate((self.method.first_beam, self.method.beam, self.method.beam)):
            actions, logits, _ = self._policy(walks, walkers)
            walk, action = actions.is_open.nonzero()
            log_chance = so_far[walk] + logits.log_softmax(1).cpu().numpy()[walk, action]
            if turn == TURNS - 1:
                kept = _likeliest_per_end(actions.node[walk, action], log_chance, walkers.goal[0])
                walk, action, log_chance = walk[kept], action[kept], log_chance[kept]
            best = np.argsort(-log_chance, stable=True)[:width]
            walks, so_far = walks.extended(actions, walk[best], action[best]), log_chance[best]
        return walks

    def _policy(self, walks: Walks, walkers: Walkers) -> tuple[Actions, Tensor, Tensor]:
        actions = self.agent.actions(walks, walkers, self.links)
        logits, values = self.agent(walks, actions, walkers, self._vectors, self.links.ptr)
        return actions, logits, values

    @cached_property
    @torch.no_grad()
    def _vectors(self) -> Tensor:
        """`[entities, channels]`, with the users'."""
        owned = self.owned_matrix()
        users = self.embeddings.users(owned.indices, np.diff(owned.indptr))
        return torch.cat([self.embeddings.entity, users])

    @torch.no_grad()
    def _walkers(self, profiles: list[Profile]) -> Walkers:
        counts = np.array([len(profile.owned) for profile in profiles])
        items = np.concatenate([profile.owned for profile in profiles])
        vector, size = self.embeddings.users(items, counts), self.graph.num_items
        scores = (self.embeddings.wishes(vector) @ self._vectors.T).cpu().numpy()
        lacks = np.ones((len(profiles), size), bool)
        lacks[np.arange(len(profiles)).repeat(counts), items] = False
        total = (scores[:, :size] * lacks).sum(1, keepdims=True)
        scores -= total / (size - counts[:, None]).clip(min=1)
        scores /= (scores[:, :size] * lacks).max(1, keepdims=True).clip(min=1e-6)
        goal = np.full_like(scores, -np.inf)
        np.copyto(goal[:, :size], scores[:, :size], where=lacks)
        arrays = np.append(0, counts.cumsum()), items, np.full_like(items, 2 * HAS)
        owned = LinksByFact._make(ids.astype(np.int32) for ids in arrays)
        return Walkers(np.array([p.user for p in profiles]), owned, vector, scores, goal)


def _likeliest_per_end(end: Ids, log_chance: Array, goal: Array) -> Ids:
    """Of the walks that end at a goal."""
    top = np.full(len(goal), -np.inf, log_chance.dtype)
    np.maximum.at(top, end, log_chance)
    kept = np.flatnonzero((log_chance == top[end]) & (goal[end] > -np.inf))
    return kept[np.unique(end[kept], return_index=True)[1]]
