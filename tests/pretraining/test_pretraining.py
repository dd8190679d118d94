from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from refactor_kg import cli, pretraining
from refactor_kg.datasets import generate_world
from refactor_kg.facts.answers import distinct_facts
from refactor_kg.facts.validation import check_ids
from refactor_kg.models.pretrained.config import CountingConfig, NetworkConfig
from refactor_kg.models.pretrained.weights import load_network
from refactor_kg.pretraining import Pretraining, pretrain
from refactor_kg.pretraining.episodes import FAMILIES, as_relations, draw_episode, draw_graph
from refactor_kg.pretraining.loop import held_out_loss

COUNTING = CountingConfig(max_examples=200, walk_budget=500, max_pairs=64, max_links=256)
BRIEF = Pretraining(4, held_out=1, checks=1, network=NetworkConfig(layers=2, counting=COUNTING))


def parents():
    return [generate_world(100, 0).graph]


@pytest.fixture(scope="module")
def real():
    return [as_relations(graph) for graph in parents()]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_valid_graphs_that_the_seed_decides(family, real):
    first, again, other = (draw_graph(np.random.default_rng(s), family, real) for s in (0, 0, 1))
    check_ids(first.facts, first.num_entities, len(first.arity), first.arity)
    assert len(distinct_facts(first.facts)) == len(first.facts) >= 300
    assert torch.equal(first.facts.member, again.facts.member)
    assert not torch.equal(first.facts.member, other.facts.member)
    assert (first.arity.max() > 2) == (family == "wide")


def test_an_episode_counts_none_of_its_hidden_facts(real):
    episode = draw_episode(np.random.default_rng(0), real, COUNTING)
    assert len(episode.hidden) and episode.known.contains(episode.hidden).all()
    assert not episode.counts.graph_index.known.contains(episode.hidden).any()


def test_pretraining_lowers_the_loss_on_another_episode(real):
    episodes = [draw_episode(np.random.default_rng(5), real, COUNTING)]
    brief, longer = (pretrain(parents(), replace(BRIEF, steps=steps)) for steps in (1, 40))
    assert held_out_loss(longer, episodes) < held_out_loss(brief, episodes) - 0.2


def test_the_command_writes_the_weights_that_its_seed_decides(tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "public_graphs", lambda folder: parents())
    monkeypatch.setattr(pretraining, "Pretraining", lambda seed: replace(BRIEF, seed=seed))
    with pytest.raises(SystemExit, match="0"):
        cli.main(["pretrain", "-o", str(tmp_path / "w.safetensors"), "--steps", "2", "--seed", "3"])
    expected = pretrain(parents(), replace(BRIEF, steps=2, seed=3)).state_dict()
    assert_close(load_network(tmp_path / "w.safetensors").state_dict(), expected, atol=0, rtol=0)


def test_the_shipped_weights_have_the_default_configuration():
    assert load_network().config == Pretraining().network
