"""The interactions and graphs that the recommenders are measured on."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import refactor_kg as rk
from benchmarks.support.generated_shop import generate_shop, generate_substitutes


class Shop(NamedTuple):
    interactions: pd.DataFrame  # With a column `is_test` if the split is published.
    graph: rk.KnowledgeGraph | None = None


def lastfm(data: Path) -> Shop:
    return Shop(_table(data / "lastfm/interactions.tsv"), rk.read_facts(data / "lastfm/kg.txt"))


def beauty(data: Path) -> Shop:
    """Amazon Beauty, in the split that PGPR's authors published."""
    train, test = (_table(data / "beauty" / name) for name in ("train.tsv", "test.tsv"))
    frame = pd.concat([train.assign(is_test=False), test.assign(is_test=True)], ignore_index=True)
    return Shop(frame, rk.read_facts(data / "beauty/kg.txt"))


def beauty_core(data: Path) -> Shop:
    """The customers who bought most, and what they bought."""
    frame = pd.concat(_table(data / "beauty" / name) for name in ("train.tsv", "test.tsv"))
    return Shop(_core(frame, per_user=20, per_item=8))


def also_bought(data: Path) -> Shop:
    """A product is a user, who has the products that Amazon lists beside it."""
    facts = _table(data / "beauty/kg.txt", ["user", "relation", "item"])
    return Shop(_core(facts[facts["relation"] == "also_bought"], per_user=35, per_item=10))


def freebase(data: Path) -> Shop:
    """An entity of FB15k-237 is a user, who has the entities that share a fact with it."""
    facts = _table(data / "transductive/FB15k-237/train.txt", ["user", "relation", "item"])
    turned = facts.rename(columns={"user": "item", "item": "user"})
    return Shop(_core(pd.concat([facts, turned]), per_user=50, per_item=25))


def disease_genes(data: Path) -> Shop:
    """A disease of Hetionet is a user, who has its associated genes."""
    edges = _table(data / "hetionet/edges.sif").set_axis(["user", "relation", "item"], axis=1)
    return Shop(_core(edges[edges["relation"] == "DaG"], per_user=10, per_item=3))


SHOPS: dict[str, Callable[[Path], Shop]] = {
    "lastfm": lastfm,
    "beauty": beauty,
    "beauty-core": beauty_core,
    "also-bought": also_bought,
    "freebase": freebase,
    "disease-genes": disease_genes,
    "generated": lambda _: Shop(*generate_shop()),
    "substitutes": lambda _: Shop(generate_substitutes()),
}


def _table(path: Path, names: list[str] | None = None) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=names, dtype=str, keep_default_na=False)


def _core(frame: pd.DataFrame, per_user: int, per_item: int) -> pd.DataFrame:
    """Rare users are dropped first, and then the items that are rare among the others."""
    frame = frame[["user", "item"]].drop_duplicates()
    for column, least in (("user", per_user), ("item", per_item)):
        frame = frame[frame.groupby(column)[column].transform("size") >= least]
    return frame
