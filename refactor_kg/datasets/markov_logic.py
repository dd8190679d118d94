"""Benchmarks for Markov logic, as the text and files that `MarkovLogicNetwork` takes."""

import os
from pathlib import Path
from typing import ClassVar

from refactor_kg.datasets.dataset import Dataset
from refactor_kg.facts.fact import Fact
from refactor_kg.io.files import read_text

_PRACMLN = "danielnyga/pracmln/master/examples/smokers/smokers.pracmln"
_EXPRESS_GNN = "expressGNN/ExpressGNN/797897343bcfee8cb703ad22c53e14c38a1e08ea/data"
_FIVE = ("S1", "S2", "S3", "S4", "S5")


class Smokers(Dataset):
    """Alchemy's tutorial, from pracmln: the `program`'s text, and the paths `train` and `test`.

    Args:
        root: The folder that has, or will get, `smokers/`.

    Example:
        >>> data = rk.datasets.Smokers("data/mln")  # doctest: +SKIP
        >>> network = rk.MarkovLogicNetwork.parse(data.program)  # doctest: +SKIP
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        super().__init__(root)
        files = ("smoking.mln", "smoking-train.db", "smoking-test.db")
        program, self.train, self.test = (self._file(f"smokers/{file}", _PRACMLN) for file in files)
        self.program = read_text(program)


class ExpressGNN(Dataset):
    """A split of UW-CSE, Cora or Kinship, as ExpressGNN has them (Zhang et al., 2020).

    `program` is the network's text, and `evidence` the path of a database. `labels` says whether
    each asked fact is true, and `query` lists those facts' predicates.

    Args:
        root: The folder that has, or will get, `<name>/<split>/`.
        name: "uw_cse", "cora" or "kinship".
        split: One of `splits[name]`.

    Example:
        >>> rk.datasets.ExpressGNN("data/mln", "uw_cse", "ai").query  # doctest: +SKIP
        ['advisedBy']
    """

    splits: ClassVar = {
        "uw_cse": ("ai", "graphics", "language", "systems", "theory"),
        "cora": _FIVE,
        "kinship": _FIVE,
    }
    names = tuple(splits)

    def __init__(self, root: str | os.PathLike[str], name: str, split: str) -> None:
        super().__init__(root)
        self.name = self._choose(name, self.names)
        self.split = self._choose(split, self.splits[self.name], "split")
        self.program = "\n".join(read_text(self._part(part)) for part in ("predicates", "rules"))
        self.evidence = self._part("facts")
        lines = filter(None, map(str.strip, read_text(self._part("queries")).split("\n")))
        self.labels = {Fact.parse(line.lstrip("!")): not line.startswith("!") for line in lines}
        self.query = sorted({fact.relation for fact in self.labels})

    def _part(self, part: str) -> Path:
        file = f"{self.name}/{self.split}/{part}"
        return self._file(file, f"{_EXPRESS_GNN}/{file}")
