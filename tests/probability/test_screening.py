"""Screening against asking every query in full."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.probability.clues import sampled_standings, standings
from refactor_kg.probability.screening import screening_blocks
from refactor_kg.tasks.link_prediction import completion, open_queries


@given(st.integers(0, 10**6))
def test_an_entity_with_a_weight_stands_for_as_many_copies(seed):
    generator = torch.Generator().manual_seed(seed)
    scores = 5 * torch.randn(3, 6, generator=generator)
    copies = torch.tensor([1, 1, 1, 4, 2, 7])
    taken = (torch.rand(3, 6, generator=generator) < 0.4) & (torch.arange(6) > 0)
    dense = [table.repeat_interleave(copies, 1) for table in (scores, taken)]
    expected = standings(dense[0], 1, dense[1], torch.arange(3), torch.zeros(3, dtype=torch.long))
    query, weight = torch.arange(3).repeat_interleave(6), copies.repeat(3).float()
    found = sampled_standings(query, scores.flatten(), weight, taken.flatten(), 6 * torch.arange(3))
    assert_close(found, expected, atol=1e-3, rtol=1e-4)


@given(st.lists(st.integers(0, 40)))
def test_blocks_have_each_query_once(roles):
    blocks = list(screening_blocks(torch.tensor(roles, dtype=torch.long)))
    assert sorted(index for block in blocks for index in block.tolist()) == list(range(len(roles)))


@pytest.mark.parametrize("nary", [False, True])
def test_screening_finds_what_asking_every_query_does(nary, monkeypatch):
    graph = rk.datasets.generate_world(200, nary=nary).graph.split(0.1, seed=0)[0]
    model, asked = rk.LinkPredictor().fit(graph, adapt=False), []
    monkeypatch.setattr(completion, "_SMALLEST_POOL", 1)
    expected = set(model.complete(40)["fact"])
    monkeypatch.setattr(completion, "_LEAST_QUERIES", 0)
    monkeypatch.setattr(open_queries, "MOST_SCORES", 0)
    best_scoring = completion._best_scoring
    monkeypatch.setattr(
        completion,
        "_best_scoring",
        lambda *given: asked.append(len(given[1])) or best_scoring(*given),
    )
    assert len(expected & set(model.complete(40)["fact"])) >= 38
    assert sum(asked) == 320 < graph.num_facts / 3
