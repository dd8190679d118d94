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
