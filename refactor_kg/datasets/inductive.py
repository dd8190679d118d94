"""Benchmarks that train on one graph and test on another."""

import os

from refactor_kg.datasets.dataset import SPLITS, Dataset

_GRAIL = "kkteru/grail/2a3dffa719518e7e6250e355a2fb37cd932de91e/data"
_INGRAM = "bdi-lab/InGram/1082e0871b0b449e1a915a7ff33bf0fffbb3eb68/data"
_ILPC = "pykeen/ilpc2022/35a5d5e1f785ada7a964597bea221eb81a595622/data/small"


class GraIL(Dataset):
    """The inductive splits of `"Inductive Relation Prediction by Subgraph Reasoning"
    <https://arxiv.org/abs/1911.06962>`_ (Teru et al., 2020).

    `train`, `valid` and `test` divide the training graph. `new_graph` has other entities, and
    `new_valid` and `new_test` are its missing facts.

    Args:
        root: The folder that has, or will get, `<name>/` and `<name>_ind/`.
        name: "fb237", "WN18RR" or "nell", and then "_v1" to "_v4".

    Example:
        >>> data = rk.datasets.GraIL("data/grail", "fb237_v1")  # doctest: +SKIP
        >>> data.train.num_facts, data.new_graph.num_facts  # doctest: +SKIP
        (4245, 1993)
    """

    names = tuple(f"{source}_v{v}" for source in ("fb237", "WN18RR", "nell") for v in (1, 2, 3, 4))

    def __init__(self, root: str | os.PathLike[str], name: str) -> None:
        super().__init__(root)
        self.name = self._choose(name, self.names)
        files = [f"{self.name}{side}/{split}" for side in ("", "_ind") for split in SPLITS]
        graphs = [self._graph(file, f"{_GRAIL}/{file}") for file in files]
        self.train, self.valid, self.test, self.new_graph, self.new_valid, self.new_test = graphs


class InGram(Dataset):
    """The splits of Lee et al. (2023), whose `new_graph` has other entities and, in part, other
    relations than `train`. `new_valid` and `new_test` are its missing facts.

    Args:
        root: The folder that has, or will get, `<name>/`.
        name: "NL-0"; or "NL", "WK" or "FB", and then "-25", "-50", "-75" or "-100".

    Example:
        >>> rk.datasets.InGram("data/ingram", "NL-0").new_graph  # doctest: +SKIP
        KnowledgeGraph(facts=2287, entities=2026, relations=112)
    """

    names = ("NL-0", *(f"{kg}-{new}" for kg in ("NL", "WK", "FB") for new in (25, 50, 75, 100)))

    def __init__(self, root: str | os.PathLike[str], name: str) -> None:
        super().__init__(root)
        self.name = self._choose(name, self.names)
        files = [f"{self.name}/{part}.txt" for part in ("train", "msg", "valid", "test")]
        graphs = [self._graph(file, f"{_INGRAM}/{file}") for file in files]
        self.train, self.new_graph, self.new_valid, self.new_test = graphs


class ILPC(Dataset):
    """The small set of the Inductive Link Prediction Challenge (Galkin et al., 2022).

    `new_graph` has other entities than `train`; `new_valid` and `new_test` are its missing facts.

    Args:
        root: The folder that has, or will get, the four files.

    Example:
        >>> rk.datasets.ILPC("data/ilpc-small").new_graph  # doctest: +SKIP
        KnowledgeGraph(facts=20960, entities=6653, relations=43)
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        super().__init__(root)
        files = ("train.txt", "inference.txt", "inference_validation.txt", "inference_test.txt")
        graphs = [self._graph(file, f"{_ILPC}/{file}") for file in files]
        self.train, self.new_graph, self.new_valid, self.new_test = graphs
