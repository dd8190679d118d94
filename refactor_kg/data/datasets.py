"""Public benchmarks, downloaded on first use, and a generated world that needs no download."""

from __future__ import annotations

import os
import urllib.request
import uuid
from http.client import HTTPException
from pathlib import Path

from refactor_kg.data.graph import KnowledgeGraph
from refactor_kg.data.names import quote
from refactor_kg.data.reading import as_path, read_facts
from refactor_kg.data.world import PlantedRule, World, generate_world
from refactor_kg.errors import InputError, UnknownNameError

__all__ = ["GraIL", "PlantedRule", "World", "generate_world"]

_TIMEOUT_SECONDS = 60
_SPLITS = ("train.txt", "valid.txt", "test.txt")


class GraIL:
    """The inductive splits of `"Inductive Relation Prediction by Subgraph Reasoning"
    <https://arxiv.org/abs/1911.06962>`_ (Teru et al., 2020).

    `train`, `valid` and `test` divide the training graph. `new_graph` has other entities, and
    `new_valid` and `new_test` are its missing facts.

    Args:
        root: The folder that has, or will get, `<name>/` and `<name>_ind/`.
        name: "fb237", "WN18RR" or "nell", and then "_v1" to "_v4".
    """

    url = "https://raw.githubusercontent.com/kkteru/grail/master/data"
    names = tuple(f"{source}_v{v}" for source in ("fb237", "WN18RR", "nell") for v in (1, 2, 3, 4))

    def __init__(self, root: str | os.PathLike[str], name: str) -> None:
        spellings = {known.casefold(): known for known in self.names}
        if str(name).casefold() not in spellings:
            raise UnknownNameError(
                f"Unknown GraIL split {quote(name)}. Choose from {', '.join(self.names)}."
            )
        self.root = as_path(root)
        self.name = spellings[name.casefold()]
        self.train, self.valid, self.test = self._read(self.name)
        self.new_graph, self.new_valid, self.new_test = self._read(f"{self.name}_ind")

    def __repr__(self) -> str:
        return f"GraIL({self.name!r})"

    def _read(self, folder: str) -> list[KnowledgeGraph]:
        paths = [self.root / folder / split for split in _SPLITS]
        for path in paths:
            if not path.is_file():
                _download(f"{self.url}/{folder}/{path.name}", path)
        return [read_facts(path) for path in paths]


def _download(url: str, path: Path) -> None:
    """The file appears whole or not at all, so a broken transfer never passes for the data."""
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()  # Unlike read(size), this notices a body that ends early.
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            read_facts(partial, sep="\t")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, HTTPException, InputError) as error:
        raise InputError(
            f"{path} is missing, and downloading {url} failed: {error}. Try again, or put the "
            "file there yourself."
        ) from error
