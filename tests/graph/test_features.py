import sys

import numpy as np
import pandas as pd
import pytest
import torch

from refactor_kg.errors import InputError, MissingExtraError
from refactor_kg.graph import KnowledgeGraph


@pytest.fixture
def graph():
    return KnowledgeGraph.from_facts(["r(a, 7)"])


@pytest.mark.parametrize(
    "mapping",
    [
        {"7": [3, 4], "other": [0, 0], " a": (1, 2)},
        {7: np.array([3, 4]), "a": torch.tensor([1.0, 2.0], requires_grad=True)},
        pd.DataFrame([[3, 4], [1, 2]], index=["7", "a"]),
    ],
)
def test_features_are_matched_by_name(graph, mapping):
    assert graph.with_features(mapping).x.tolist() == [[1, 2], [3, 4]]
    assert graph.x is None


def test_entities_without_features_are_reported(graph):
    with pytest.warns(UserWarning, match="No features for '7'"):
        assert graph.with_features({"a": [1]}).x.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    "mapping",
    [{}, [1, 2], {"z": 1}, {"a": [1], "7": [1, 2]}, {"a": "tall"}, {"a": np.nan}, {"a": [[1]]}],
    ids=str,
)
def test_bad_features_are_refused(graph, mapping):
    with pytest.raises(InputError):
        graph.with_features(mapping)


def test_sums_and_splits_keep_features(graph):
    first = graph.with_features({"a": 1, "7": 2}).with_entities(["b"])
    second = KnowledgeGraph.from_facts(["s(c, b, a)"])
    total = first + second.with_features({"a": 9, "b": 3, "c": 4})
    assert total.x.tolist() == [[1], [2], [3], [4]]
    assert (first + second).x.tolist() == [[1], [2], [0], [0]]
    assert all(torch.equal(part.x, total.x) for part in total.split(0.5, seed=0))


class LengthEncoder:
    def encode(self, texts):
        return [[len(text)] for text in texts]


def test_an_entity_without_a_description_is_encoded_by_its_name(graph):
    assert graph.with_text({"a": "four"}, model=LengthEncoder()).x.tolist() == [[4], [1]]


def test_the_missing_extra_is_named(graph, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[text\]"'):
        graph.with_text({})


@pytest.mark.usefixtures("real_data")
def test_the_default_model_puts_related_texts_close():
    pytest.importorskip("sentence_transformers")
    graph = KnowledgeGraph.from_facts(["r(a, b, dog)"])
    puppy, tax, dog = graph.with_text({"a": "a young puppy", "b": "income tax law"}).x
    assert puppy @ dog > tax @ dog
