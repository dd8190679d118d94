"""Benchmarks whose facts have any number of entities."""

import os

from refactor_kg.datasets.dataset import SPLITS, Dataset
from refactor_kg.graph.knowledge_graph import KnowledgeGraph

_RAM = "liuyuaa/RAM/b12f00ac9d5672a460ccb3243814c207a3389e4c/data"
_G_MPNN = "naganandy/G-MPNN-R/467b1cdc01ed271a063d3da36b256dc94ef450ec/GMPNN/data"
_SOURCES = {"JF17K": _RAM, "FB-AUTO": _RAM, "JF-IND": _G_MPNN, "WP-IND": _G_MPNN}


class NAry(Dataset):
    """JF17K and FB-AUTO as RAM uses them (Liu et al., 2021), and the inductive JF-IND and WP-IND
    (Yadati, 2020).

    In the inductive sets, `aux` has the known facts about new entities, and `valid` and `test`
    are missing from `train + aux`. In the others, `aux` is None.

    Args:
        root: The folder that has, or will get, `<name>/`.
        name: "JF17K", "FB-AUTO", "JF-IND" or "WP-IND".

    Example:
        >>> rk.datasets.NAry("data/nary", "FB-AUTO").train.num_facts  # doctest: +SKIP
        6778
    """

    names = tuple(_SOURCES)

    def __init__(self, root: str | os.PathLike[str], name: str) -> None:
        super().__init__(root)
        self.name = self._choose(name, self.names)
        self.train, self.valid, self.test = map(self._split, SPLITS)
        self.aux = self._split("aux.txt") if self.name.endswith("-IND") else None

    def _split(self, split: str) -> KnowledgeGraph:
        file = f"{self.name}/{split}"
        return self._graph(file, f"{_SOURCES[self.name]}/{file}", layout="nary")
