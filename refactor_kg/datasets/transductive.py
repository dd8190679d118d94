"""Benchmarks whose facts all come from one graph, with false facts and texts for them."""

import os

from refactor_kg.datasets.dataset import SPLITS, Dataset
from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.files import read_text

_CONVE = "TimDettmers/ConvE"
_ARCHIVES = {
    "UMLS": f"{_CONVE}/master/umls.tar.gz",
    "Kinship": f"{_CONVE}/87a1f4d23272d467d5b82a26aa9de0b38670c011/kinship.tar.gz",
    "WN18RR": f"{_CONVE}/bc288dd3ae305a9ebd4a216b7629d5f3531aab45/WN18RR.tar.gz",
    "FB15k-237": f"{_CONVE}/9e3ad48b3f7bdf1f512dca1723b77bce500508e1/FB15k-237.tar.gz",
}
_CODEX = "tsafavi/codex/e805ea2f512d7f0f8e44f213bc4db51dac0de118/data/triples/codex-s"
_CODEX_NEGATIVES = "tsafavi/codex/52cd012200f2c4c19f214c4276dca7d69052a419/data/triples/codex-s"

_NEURAN = "JuanLi1621/NeuRAN/6046ea46a35dba6303971cd1e277c8fabc8f8b40/data"
_NEURAN_2022 = "JuanLi1621/NeuRAN/292afcdbedf2b9ab6ac6847028ede17844a92efa/swj202205_data"
_NOISE = {
    "FB15k-237": {"10": f"{_NEURAN}/FB15K237_N1"},
    "WN18RR": {
        "10": f"{_NEURAN_2022}/WN18RR",
        "20": f"{_NEURAN}/WN18RR",
        "40": f"{_NEURAN}/WN18RR_N3",
    },
}

_STAR = "wangbo9719/StAR_KGC/dc5ee80bef1320e329e8ff0d27fb24497ced6dda/StAR/data"
_KG_BERT = "yao8839836/kg-bert/62b76ed5652bf3da5a355cbe9c1109f58290756f/data"
_DESCRIPTIONS = {
    "FB15k-237": f"{_STAR}/FB15k-237/fb-entity2text-new.txt",
    "WN18RR": f"{_KG_BERT}/WN18/entity2text.txt",
}


class Transductive(Dataset):
    """`train`, `valid` and `test` from ConvE (Dettmers et al., 2018), or from CoDEx (Safavi and
    Koutra, 2020).

    CoDEx-S has `valid_negatives` and `test_negatives`, false facts that people verified. In the
    other sets they are None.

    Args:
        root: The folder that has, or will get, `<name>/`.
        name: "UMLS", "Kinship", "WN18RR", "FB15k-237" or "CoDEx-S".

    Example:
        >>> rk.datasets.Transductive("data/transductive", "UMLS").train  # doctest: +SKIP
        KnowledgeGraph(facts=5216, entities=135, relations=46)
    """

    names = (*_ARCHIVES, "CoDEx-S")

    def __init__(self, root: str | os.PathLike[str], name: str) -> None:
        super().__init__(root)
        self.name = self._choose(name, self.names)
        self.train, self.valid, self.test = map(self._split, SPLITS)
        self.valid_negatives = self._negatives("valid_negatives.txt")
        self.test_negatives = self._negatives("test_negatives.txt")

    def _split(self, file: str) -> KnowledgeGraph:
        return self._graph(f"{self.name}/{file}", _ARCHIVES.get(self.name, f"{_CODEX}/{file}"))

    def _negatives(self, file: str) -> KnowledgeGraph | None:
        if self.name in _ARCHIVES:
            return None
        return self._graph(f"{self.name}/{file}", f"{_CODEX_NEGATIVES}/{file}")


class Noise(Dataset):
    """The `false_facts` that NeuRAN (Li et al.) adds to a training graph. `train` has both.

    Args:
        root: The folder that has, or will get, `<name>/noise_<percent>.txt`.
        clean: The `Transductive` set WN18RR or FB15k-237.
        percent: The false facts per hundred true ones: 10, or for WN18RR also 20 or 40.

    Example:
        >>> clean = rk.datasets.Transductive("data/transductive", "WN18RR")  # doctest: +SKIP
        >>> rk.datasets.Noise("data/noise", clean, 10).false_facts.num_facts  # doctest: +SKIP
        8683
    """

    def __init__(
        self, root: str | os.PathLike[str], clean: Transductive, percent: int = 10
    ) -> None:
        super().__init__(root)
        if not isinstance(clean, Transductive):
            raise InputError(f"Expected a Transductive data set, not {quote(clean)}.")
        self.name = self._choose(clean.name, _NOISE, "false facts for")
        level = self._choose(percent, _NOISE[self.name], "percent")
        self.false_facts = self._graph(
            f"{self.name}/noise_{level}.txt",
            f"{_NOISE[self.name][level]}/neg_{level}%.txt",
            convert=lambda content: _with_names(content, clean),
        )
        self.train = clean.train + self.false_facts


def _with_names(content: bytes, clean: Transductive) -> bytes:
    """From a count and then lines of head, tail and relation, as ids by first appearance."""
    whole = clean.train + clean.valid + clean.test
    entities, relations = whole.entities, whole.relations
    rows = (map(int, line.split()) for line in content.splitlines()[1:])
    return "".join(f"{entities[h]}\t{relations[r]}\t{entities[t]}\n" for h, t, r in rows).encode()


class Descriptions(Dataset):
    """`texts`, a description by entity name for `with_text`. They cover GraIL's splits too.

    Args:
        root: The folder that has, or will get, `<name>.tsv`.
        name: "FB15k-237" (from StAR, Wang et al.) or "WN18RR" (from KG-BERT, Yao et al.).

    Example:
        >>> len(rk.datasets.Descriptions("data/text", "WN18RR").texts)  # doctest: +SKIP
        40943
    """

    names = tuple(_DESCRIPTIONS)

    def __init__(self, root: str | os.PathLike[str], name: str) -> None:
        super().__init__(root)
        self.name = self._choose(name, self.names)
        lines = read_text(self._file(f"{self.name}.tsv", _DESCRIPTIONS[self.name])).split("\n")
        rows = (line.strip().partition("\t") for line in lines)
        self.texts = {entity: text for entity, _, text in rows if entity}
