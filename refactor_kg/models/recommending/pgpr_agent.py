"""PGPR's agent: the actions that it has on a walk, and the network that chooses among them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.ops.walks.paths import LinksByFact

TURNS = 3
BARRED = -1e9  # The logit of an action that the agent doesn't have.
_FIRST_GREED = 4.0  # An untrained agent's weight for an action's merit.


class Walkers(NamedTuple):
    """The users for whom the agent walks."""

    user: Ids  # [users]: an entity's id, or NEW_USER
    owned: LinksByFact  # Row i leads to the items of user i.
    vector: Tensor  # [users, channels]
    merit: Array  # [users, entities]: 1 for the best item that they lack, 0 for an average one
    goal: Array  # The same, but -inf for all else than the items that they lack.


class Walks(NamedTuple):
    walker: Ids  # [walks]
    nodes: Ids  # [walks, turns so far], after the user
    steps: Ids  # [walks, turns so far]

    @classmethod
    def starting(cls, walker: Ids) -> Walks:
        return cls(walker, *np.zeros((2, len(walker), 0), int))

    def extended(self, actions: Actions, walk: Ids, action: Ids) -> Walks:
        nodes = np.column_stack([self.nodes[walk], actions.node[walk, action]])
        steps = np.column_stack([self.steps[walk], actions.step[walk, action]])
        return Walks(self.walker[walk], nodes, steps)


class Actions(NamedTuple):
    """`[walks, actions]`, padded."""

    node: Ids
    step: Ids
    is_open: Array


class Agent(nn.Module):
    """An actor and a critic on two shared layers, which read the user, the current and the
    previous node, and the last step. An action's logit comes from what it is: its node's vector,
    merit and degree, and its step."""

    def __init__(self, channels: int, hidden_channels: int, num_steps: int, most: int) -> None:
        super().__init__()
        self.stay, self.most = num_steps, most  # The step of the self-loop, and the most actions.
        self.widths = [channels, num_steps + 1, 1, 1, 1]
        self.last_step = nn.Embedding(num_steps + 1, channels)
        self.last_step.weight.data.mul_(channels**-0.5)
        self.body = nn.Sequential(
            nn.Linear(4 * channels, hidden_channels),
            nn.ELU(),
            nn.Linear(hidden_channels, hidden_channels // 2),
            nn.ELU(),
        )
        self.heads = nn.Linear(hidden_channels // 2, sum(self.widths))
        for weights in self.heads.parameters():
            nn.init.zeros_(weights)

    def actions(self, walks: Walks, walkers: Walkers, links: LinksByFact) -> Actions:
        """First the user's items. Then staying, and the unvisited neighbours with most merit: in
        the last turn, only those that are items which the user lacks."""
        turn = walks.nodes.shape[1]
        if turn == 0:
            return self._best_links(walkers.owned, walks.walker, walks.walker, walkers.merit)
        merit, here = walkers.goal if turn == TURNS - 1 else walkers.merit, walks.nodes[:, -1]
        node, step, is_open = self._best_links(links, here, walks.walker, merit)
        for visited in (walkers.user[walks.walker], *walks.nodes.T):
            is_open &= node != visited[:, None]
        staying = here, np.full_like(here, self.stay), np.ones(len(here), bool)
        pairs = zip(staying, (node, step, is_open), strict=True)
        return Actions._make(map(np.column_stack, pairs))

    def forward(
        self, walks: Walks, actions: Actions, walkers: Walkers, vectors: Tensor, ptr: Array
    ) -> tuple[Tensor, Tensor]:
        """The actions' logits `[walks, actions]`, and the critic's values `[walks]`."""

        def sent(values: Array) -> Tensor:
            return torch.from_numpy(values).to(vectors.device)

        user = walkers.vector[sent(walks.walker)]
        *_, previous, current = torch.zeros_like(user), user, *vectors[sent(walks.nodes.T)]
        last = walks.steps[:, -1] if walks.steps.size else np.full(len(user), self.stay)
        state = torch.cat([user, current, previous, self.last_step(sent(last))], 1)
        heads = self.heads(self.body(state)).split(self.widths, 1)
        query, by_step, greed, by_degree, value = heads
        targets = nn.functional.embedding(sent(actions.node), vectors)
        merit = walkers.merit[walks.walker[:, None], actions.node].clip(-1, 1)
        logits = (query[:, None] @ targets.mT)[:, 0] + by_step.gather(1, sent(actions.step))
        logits = logits + (_FIRST_GREED + greed) * sent(merit)
        degree = (ptr[actions.node + 1] - ptr[actions.node]).astype("f4")
        logits = logits + by_degree * sent(np.log1p(degree))
        return logits.masked_fill(sent(~actions.is_open), BARRED), value[:, 0]

    def _best_links(self, links: LinksByFact, source: Ids, walker: Ids, merit: Array) -> Actions:
        start, degree = links.ptr[source], links.ptr[source + 1] - links.ptr[source]
        place = np.arange(min(self.most, int(degree.max())))
        is_open = place < degree[:, None]
        link = (start[:, None] + place) * is_open
        for hub in np.flatnonzero(degree > self.most):
            others = links.other[start[hub] : start[hub] + degree[hub]]
            best = merit[walker[hub]].take(others).argpartition(-self.most)[-self.most :]
            link[hub] = start[hub] + np.sort(best)
        node = links.other[link].astype(int)
        is_open &= merit[walker[:, None], node] > -np.inf
        return Actions(node, links.step[link].astype(int), is_open)
