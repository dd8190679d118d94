"""The method that CONTRIBUTING.md walks through does all that the page says."""

import re
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch

import refactor_kg as rk
from docs_tools.tutorials import ROOT
from refactor_kg.models.base import registry


@pytest.fixture
def example(tmp_path, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.S
    )
    monkeypatch.chdir(tmp_path)
    with ExitStack() as later:
        for table in (registry.METHODS, registry.KINDS):
            later.enter_context(patch.dict(table))
        exec(code, variables := {"__name__": __name__})
        yield variables


def test_it_learns_and_is_saved_whole(example):
    train, test = example["train"], example["test"]
    loaded, again = rk.load("cp.rkg"), rk.LinkPredictor(example["CP"]()).fit(train)
    queries = [rk.Fact(fact.relation, fact.entities[0], None) for fact in test.facts()]
    assert torch.equal(loaded.scores(queries), again.scores(queries))
    chance = sum(1 / rank for rank in range(1, train.num_nodes + 1)) / train.num_nodes
    assert loaded.evaluate(test).mrr > 4 * chance
    assert "CP(channels=64, epochs=30)" in str(loaded)
    with pytest.raises(rk.RefactorKGError, match="'cp' model offers no vector"):
        loaded.embeddings()
