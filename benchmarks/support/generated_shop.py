"""A generated shop, whose users have many more items than Last.FM's."""

import numpy as np
import pandas as pd

import refactor_kg as rk

_TRAITS, _GENRES, _COLOURS, _TASTES = 24, 20, 12, 3


def generate_shop(
    users: int = 1000, items: int = 2000, per_user: int = 100, seed: int = 0
) -> tuple[pd.DataFrame, rk.KnowledgeGraph]:
    """Each user draws items by their popularity and by three tastes for hidden traits.

    Half of a trait's variance comes from the item's genre and maker. Its colour means nothing.
    """
    random = np.random.default_rng(seed)
    maker, colour = random.integers(items // 8, size=items), random.integers(_COLOURS, size=items)
    usual, other = random.integers(_GENRES, size=(2, items))
    genre = np.where(random.random(items) < 0.7, usual[maker], other)
    traits = random.normal(size=(3, items, _TRAITS))
    traits = (traits[0, genre] + traits[1, maker] + 2**0.5 * traits[2]) / 2
    tastes = random.normal(size=(users, _TASTES, _TRAITS)) * 3 / _TRAITS**0.5
    appeal = np.logaddexp.reduce(tastes @ traits.T, axis=1) + random.normal(size=items)
    chosen = np.argsort(-appeal - random.gumbel(size=appeal.shape), axis=1)[:, :per_user]
    pairs = [(f"user{user}", f"item{item}") for user, row in enumerate(chosen) for item in row]
    facts = [
        (f"item{item}", relation, f"{relation}{value}")
        for relation, values in {"maker": maker, "genre": genre, "colour": colour}.items()
        for item, value in enumerate(values)
    ]
    return pd.DataFrame(pairs, columns=["user", "item"]), rk.KnowledgeGraph.from_facts(facts)


def generate_substitutes(users: int = 1000, items: int = 1600, seed: int = 0) -> pd.DataFrame:
    """Histories of 20 items and more, 100 on average, with a few very popular items.

    Items come in fours that share their traits. In a third of the fours they are substitutes, of
    which a user takes one at most. In another third they are a series, which is taken together.
    """
    random, fours = np.random.default_rng(seed), items // 4
    traits = random.normal(size=(fours, _TRAITS)) / np.sqrt(1 + np.arange(_TRAITS))
    appeal = 0.7 * random.normal(size=(users, _TRAITS)) @ traits.T + random.normal(size=fours)
    kind = np.arange(fours) % 3
    appeal += 1.5 * (kind == 1) * random.normal(size=appeal.shape)
    appeal = appeal[:, :, None] + random.normal(size=(fours, 4)) * 1.3
    appeal += random.gumbel(size=appeal.shape)
    appeal[(kind == 0)[:, None] & (appeal < appeal.max(2, keepdims=True))] = -np.inf
    counts = (20 + random.lognormal(3.9, 1, users)).clip(max=items // 3)
    user, item = ((-appeal.reshape(users, -1)).argsort(1).argsort(1) < counts[:, None]).nonzero()
    return pd.DataFrame({"user": [f"user{u}" for u in user], "item": [f"item{i}" for i in item]})
