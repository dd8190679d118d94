"""A trained recommender's scorer, with the names of its users and items."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.errors import InputError, Remedy, UnknownNameError
from refactor_kg.explain.sentences import clause, sentence
from refactor_kg.facts import Vocabulary
from refactor_kg.facts.names import as_names
from refactor_kg.facts.syntax import in_quotes
from refactor_kg.io.interactions.reading import Interactions
from refactor_kg.models.recommending.interaction_graph import HAS
from refactor_kg.models.recommending.scorer import (
    MATCHES,
    NEW_USER,
    PREDICTS,
    RESEMBLES,
    ItemPath,
    ItemScorer,
    Profile,
)


class Recommendation(NamedTuple):
    user: str | None
    item: str
    score: float
    path: str | None


class FittedRecommender:
    def __init__(self, scorer: ItemScorer) -> None:
        self.scorer, self.graph = scorer, scorer.graph

    @cached_property
    def users(self) -> Vocabulary:
        return self.graph.names_between(self.graph.first_user, len(self.graph.entities), "user")

    @cached_property
    def items(self) -> Vocabulary:
        return self.graph.names_between(0, self.graph.num_items, "item")

    @cached_property
    def _things(self) -> Vocabulary:
        """Items, and the other entities, which count as items where a caller names them so."""
        return self.graph.names_between(0, self.graph.first_user, "item")

    def coverage(self) -> str:
        """So that names that don't match between the two inputs come to light."""
        facts, size = self.graph.table, self.graph.num_items
        unowned, unknown = (
            int((facts[chosen].member.bincount(minlength=size)[:size] == 0).sum())
            for chosen in (facts.relation == HAS, facts.relation != HAS)
        )
        return f"Items: {size:,}. Without interactions: {unowned:,}. Without facts: {unknown:,}."

    def profile(self, user: str | None, history: Iterable[str] | None) -> Profile:
        if user is None and history is None:
            raise InputError(
                "Name a user, or pass history=[…] with a new user's items.", Remedy.HISTORY
            )
        known = Profile(NEW_USER, np.zeros(0, int)) if user is None else self._known(user)
        if history is None:
            return known
        owned = np.array([self.items.index(name) for name in as_names(history)], dtype=int)
        return Profile(known.user, np.union1d(known.owned, owned))

    @torch.no_grad()
    def best(
        self, user: str | None, profile: Profile, k: int, with_paths: bool, name_users: bool
    ) -> Iterator[Recommendation]:
        k = min(k, self.graph.num_items - len(profile.owned))
        scores = self.scorer.ranking_scores(profile, k).cpu().numpy()
        items = self._top(scores, k)
        has_paths = with_paths and len(profile.owned)
        paths = self.scorer.paths(profile, items) if has_paths else [None] * k
        for item, score, path in zip(items.tolist(), scores[items].tolist(), paths, strict=True):
            text = self._sentence(user, item, path, name_users) if with_paths else None
            yield Recommendation(user, self.items[item], score, text)

    @torch.no_grad()
    def scores(self, pairs: Interactions) -> Tensor:
        scores = torch.empty(len(pairs))
        if len(pairs):
            users, order = self._ids(pairs, 0, self.users).sort(stable=True)
            entities = self._ids(pairs, 1, self._things)
            users, counts = users.unique_consecutive(return_counts=True)
            for user, rows in zip(users.tolist(), order.split(counts.tolist()), strict=True):
                profile = self.scorer.profile(self.graph.first_user + user)
                scores[rows] = self.scorer.scores(profile, entities[rows].numpy()).cpu()
        return scores

    def _known(self, user: str) -> Profile:
        try:
            return self.scorer.profile(self.graph.first_user + self.users.index(user))
        except UnknownNameError as error:
            advice = "For a new user, give no name, and pass history=[…]."
            raise UnknownNameError(f"{error} {advice}", Remedy.HISTORY) from None

    def _top(self, scores: np.ndarray, k: int) -> np.ndarray:
        """Among equals, the item with more users comes first."""
        items = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
        ptr = self.scorer.interactions.ptr
        return items[np.lexsort((ptr[items] - ptr[items + 1], -scores[items]))[:k]]

    @staticmethod
    def _ids(pairs: Interactions, column: int, names: Vocabulary) -> Tensor:
        codes, inverse = pairs.rows.column(column).unique(return_inverse=True)
        return torch.tensor([names.index(pairs.rows.texts[c]) for c in codes.tolist()])[inverse]

    def _sentence(
        self, user: str | None, item: int, path: ItemPath | None, name_users: bool
    ) -> str:
        who = "The user" if user is None else _titled(_shown(user), "User")
        if path is None:
            count = int(self.scorer.interactions.degree[item])
            owners = {0: "No user has", 1: "1 user has"}.get(count, f"{count:,} users have")
            return f"No path adds to this score. {owners} {_shown(self.graph.entity_label(item))}."
        steps = zip(pairwise(path.nodes), path.steps, strict=True)
        first = f"{who} has {_shown(self.graph.entity_label(path.nodes[0]))}"
        return sentence([first, *(self._clause(*ends, step, name_users) for ends, step in steps)])

    def _clause(self, source: int, target: int, step: int, name_users: bool) -> str:
        ends = [_shown(self.graph.entity_label(end)) for end in (source, target)]
        if step == RESEMBLES:
            return f"{ends[0]} resembles {ends[1]} in its users and facts"
        if step == PREDICTS:
            return f"{ends[0]} has a learned weight in favour of {ends[1]}"
        if step == MATCHES:
            return f"{ends[0]} matches {ends[1]} in the learned vectors"
        relation, is_backward = divmod(step, 2)
        head, tail = ends[::-1] if is_backward else ends
        if relation == HAS:
            unnamed = "another user" if is_backward else "that user"
            who = _titled(head, "user") if name_users else unnamed
            return f"{who} has {tail}{' too' if is_backward else ''}"
        return clause(head, _shown(self.graph.relation_label(relation)), tail)


def _shown(name: str) -> str:
    """Quoted if it has a control character, or a comma, which parts a path's clauses."""
    return name if name.isprintable() and "," not in name else in_quotes(name)


def _titled(user: str, title: str) -> str:
    """The title tells a user from an entity of the same name, but `user7` needs none."""
    return user if user.casefold().startswith("user") else f"{title} {user}"
