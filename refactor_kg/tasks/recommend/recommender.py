"""Recommendation by name."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, cast

import torch
from torch import Tensor

from refactor_kg.default_methods import DEFAULT_RECOMMENDER
from refactor_kg.errors import InputError, NotFittedError, Remedy
from refactor_kg.facts import Vocabulary
from refactor_kg.facts.names import as_name, as_names, quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.io.files import as_path
from refactor_kg.io.interactions.catalogue import check_frame_is_no_catalogue, check_is_no_catalogue
from refactor_kg.io.interactions.ratings import ALL
from refactor_kg.io.interactions.reading import Interactions, read_interactions
from refactor_kg.models.base.method import Method
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.base.registry import RECOMMENDERS, method_named
from refactor_kg.models.recommending.interaction_graph import InteractionGraph
from refactor_kg.models.recommending.scorer import ItemMethod, ItemScorer, ItemSplit
from refactor_kg.persistence import model_file
from refactor_kg.persistence.contents import RECOMMENDER, pack_graph, unpack_graph
from refactor_kg.persistence.parts import pack_model, unpack_model
from refactor_kg.tasks.arguments import check_count, usable_device, usable_seed
from refactor_kg.tasks.inputs import GraphLike, as_graph, options_going_to
from refactor_kg.tasks.recommend.fitted import FittedRecommender, Recommendation
from refactor_kg.training import Clock, History, Run
from refactor_kg.training.interrupts import graceful_interrupts, warn_if_interrupted
from refactor_kg.training.progress import logger
from refactor_kg.training.slow_work import reporting_if_slow

if TYPE_CHECKING:
    import pandas as pd


class Recommender:
    """Recommends items from who has which, and from a graph about the items.

    Args:
        method: "affinity", "kprn", "pgpr" or "ripplenet", or an instance from `refactor_kg.models`.
        seed: With the same seed and thread count, training gives the same model.
        device: Where to compute; the CPU by default.

    Example:
        >>> likes = [("ann", "Alien"), ("bob", "Alien"), ("bob", "Heat"), ("cy", "Up")]
        >>> rk.Recommender().fit(likes).recommend("ann", k=1)["path"][0]
        'User ann has Alien, another user has Alien too, and that user has Heat.'
    """

    def __init__(
        self,
        method: str | ItemMethod = DEFAULT_RECOMMENDER,
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        if not isinstance(method, ItemMethod):
            name = method.name if isinstance(method, Method) else method
            method = method_named(name, RECOMMENDERS)()
        self.method: ItemMethod = method
        self.seed: int = usable_seed(seed)
        self.device: torch.device = usable_device(device)
        self.history: History | None = None  # Of the training that made this recommender.
        self._state: FittedRecommender | None = None
        self._recipe = Recipe(method, {}, self.seed)

    @property
    def users(self) -> Vocabulary:
        """The names of those whom `fit` saw."""
        return self._fitted.users

    @property
    def items(self) -> Vocabulary:
        """All that it may recommend."""
        return self._fitted.items

    @property
    def scorer(self) -> ItemScorer:
        """The torch module with its weights, which works in ids."""
        return self._fitted.scorer

    def fit(
        self,
        interactions: Any,
        graph: GraphLike | None = None,
        items: Iterable[str] | None = None,
        max_minutes: float | None = None,
        keep: str | None = None,
    ) -> Self:
        """Train from scratch. Ctrl-C ends training and keeps the best model so far.

        Args:
            interactions: A file, a DataFrame or (user, item) pairs; see `read_interactions`.
            graph: Triples about the items, which are matched by name. For a table with a row per
                item, see `KnowledgeGraph.from_table`.
            items: Further items, which have no interactions. By default they are the graph's
                entities that have the same relations as the known items.
            max_minutes: A limit on the time. Training then ends with the best model so far.
            keep: Which rows count, if there are ratings or dislikes: `"rating>=4"`, or `"all"`.

        Returns:
            This recommender.

        Example:
            >>> films = [("Alien", "directed_by", "Scott"), ("Legend", "directed_by", "Scott")]
            >>> rk.Recommender().fit([("ann", "Alien")], films)
            Recommender('affinity', users=1, items=2)
        """
        run = Run(self.seed, Clock.of_minutes(max_minutes))
        with options_going_to("rk.read_interactions", Remedy.KEEP):
            pairs = read_interactions(interactions, keep=keep)
        if not len(pairs):
            raise InputError("Training needs at least one interaction, but there are none.")
        joined = InteractionGraph.join(pairs, _item_facts(graph, pairs), items)
        recipe = Recipe.resolve(self.method, joined, self.seed)
        scorer = cast(ItemScorer, recipe.build(joined, self.device))
        split = ItemSplit.of(joined, scorer.most_withheld, self.seed)
        with torch.no_grad(), graceful_interrupts():
            history, put_back = scorer.fit(split, run)
            warn_if_interrupted(history)
            put_back()
        logger.info("%s", (fitted := FittedRecommender(scorer)).coverage())
        self._state, self._recipe, self.history = fitted, recipe, history
        return self

    def recommend(
        self,
        user: str | Iterable[str] | None = None,
        k: int = 10,
        history: Iterable[str] | None = None,
        paths: bool = True,
        name_users: bool = False,
    ) -> pd.DataFrame:
        """The best items that a user lacks.

        Args:
            user: A name, or a list of names.
            k: How many items for each user.
            history: Items that the user has, besides any that `fit` saw. For a new user, give it
                without `user`. The model doesn't change.
            paths: False leaves the column `path` out, which is several times faster.
            name_users: True lets a path name other users, and so tell what they have.

        Returns:
            The columns `item`, `score` and `path`, with the best item first. A list of users adds
            the column `user`, and a graph with labels adds `label`.

        Example:
            >>> likes = [("ann", "Alien"), ("bob", "Alien"), ("bob", "Heat"), ("cy", "Up")]
            >>> shop = rk.Recommender().fit(likes)
            >>> list(shop.recommend(history=["Heat"], k=1)["item"])
            ['Alien']
        """
        import pandas as pd

        check_count(k)
        fitted, is_list = self._fitted, isinstance(user, Iterable) and not isinstance(user, str)
        if is_list and history is not None:
            raise InputError(
                f"history= is one user's, but the users are {quote(user)}.", Remedy.HISTORY
            )
        names: list[str | None] = [None]
        if user is not None:
            names = [*as_names(user if is_list else [as_name(user)])]
        profiles = [(name, fitted.profile(name, history)) for name in names]
        rows: list[Recommendation] = []
        with reporting_if_slow("Recommending") as advance_to:
            for done, (name, profile) in enumerate(profiles, 1):
                rows += fitted.best(name, profile, k, paths, name_users)
                advance_to(done / len(profiles))
        frame = pd.DataFrame(rows, columns=list(Recommendation._fields)).astype({"score": float})
        if self.items.labels:
            frame.insert(2, "label", frame["item"].map(self.items.label))
        return frame.drop(columns=["user"] * (not is_list) + ["path"] * (not paths))

    def scores(self, pairs: Any) -> Tensor:
        """How well each item suits its user.

        Args:
            pairs: (user, item) pairs, in any form that `fit` takes.

        Returns:
            A score for each pair, `[pairs]`. Higher is better.

        Example:
            >>> likes = [("ann", "Alien"), ("bob", "Alien"), ("bob", "Heat"), ("cy", "Up")]
            >>> shop = rk.Recommender().fit(likes)
            >>> shop.scores([("ann", "Up"), ("ann", "Heat")]).argmax()
            tensor(1)
        """
        return self._fitted.scores(read_interactions(pairs, keep=ALL))

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write one file with the weights, the interactions and the graph.

        Args:
            path: Where to write it. `rk.load` reads it.
            overwrite: Without it, only another recommender's file is replaced.

        Example:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     rk.Recommender().fit([("ann", "Alien")]).save(f"{folder}/shop.rkg")
            ...     rk.load(f"{folder}/shop.rkg")
            Recommender('affinity', users=1, items=1)
        """
        scorer, graph = self._fitted.scorer, self._fitted.graph
        settings, groups = contents = pack_model(self._recipe, scorer)
        settings.update(kind=RECOMMENDER, num_items=graph.num_items, first_user=graph.first_user)
        groups["graph"] = pack_graph(graph)
        model_file.write_model_file(as_path(path), contents, overwrite)

    def __repr__(self) -> str:
        state = "not fitted"
        if self._state is not None:
            state = f"users={len(self.users)}, items={len(self.items)}"
        return f"Recommender({self.method.name!r}, {state})"

    @property
    def _fitted(self) -> FittedRecommender:
        if self._state is None:
            raise NotFittedError("This Recommender isn't fitted: call fit(interactions, graph).")
        return self._state


def _item_facts(graph: GraphLike | None, pairs: Interactions) -> KnowledgeGraph:
    facts = KnowledgeGraph.from_facts([]) if graph is None else as_graph(graph)
    if isinstance(graph, str | os.PathLike):
        check_is_no_catalogue(
            facts,
            pairs,
            as_path(graph),
            "Pass rk.KnowledgeGraph.from_table(frame, key=the items' column) as the graph; or, if "
            "its rows are triples, rk.read_facts(path, columns=(0, 1, 2)).",
        )
    elif (labels := getattr(graph, "columns", None)) is not None:
        check_frame_is_no_catalogue(facts, [str(label) for label in labels])
    return facts


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Recommender:
    device = usable_device(device)
    with model_file.read_model_file(as_path(path), RECOMMENDER) as contents:
        sizes = contents.settings["num_items"], contents.settings["first_user"]
        graph = InteractionGraph.of(unpack_graph(contents.groups["graph"]), *sizes)
        recipe, scorer = unpack_model(contents, graph, device)
    model = Recommender(cast(ItemMethod, recipe.method), recipe.seed, device)
    model._state, model._recipe = FittedRecommender(cast(ItemScorer, scorer)), recipe
    return model
