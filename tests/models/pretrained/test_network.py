from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from refactor_kg.errors import InputError
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.counted_rules import RuleEdits
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.episode import Episode
from refactor_kg.models.pretrained.folds import folds
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.models.pretrained.weights import SHIPPED_WEIGHTS, load_network, save_network
from refactor_kg.rules.formulas import RuleWriter, as_rule, patterns
from refactor_kg.rules.table import CHAIN_1, USER
from refactor_kg.training.negative_sampling import add_scores, filtered_loss

CLOSE = {"atol": 1e-3, "rtol": 1e-4}


def seeded():
    return torch.Generator().manual_seed(0)


def mrr(scores, queries, known):
    answer = scores.gather(1, queries.answer[:, None])
    scores[known.answers(queries)] = -torch.inf
    return float((1 / (1 + (scores > answer).sum(1) + (scores == answer).sum(1) / 2)).mean())


@torch.no_grad()
def test_the_shipped_weights_answer_on_a_graph_that_they_never_saw(network, world):
    graph, counts, hidden = world
    queries, known = hidden.queries(), AnswerIndex(FactTable.cat([graph.table, hidden]))
    assert mrr(network(counts, queries), queries, known) > 0.6
    assert SHIPPED_WEIGHTS.stat().st_size < 10**6


@torch.no_grad()
def test_profiles_paths_and_firings_sum_to_the_score(network, world):
    _, counts, hidden = world
    terms = network.terms(Inputs.of(counts, hidden.queries()))
    firings, part = terms.firings()
    expected = add_scores(terms.profiles, terms.paths).numpy()
    np.add.at(expected, (firings.query, firings.entity), part.numpy())
    assert len(part) and (part >= 0).all()
    assert_close(network(counts, hidden.queries()), torch.from_numpy(expected), **CLOSE)


def test_gates_of_one_change_nothing_and_have_gradients(network, world):
    _, counts, hidden = world
    inputs = Inputs.of(counts, hidden.queries()[:4])
    gate = torch.ones(len(inputs.fact), requires_grad=True)
    score = network.terms(inputs, gate).paths.score
    assert_close(score, network.terms(inputs).paths.score)
    (gradient,) = torch.autograd.grad(score[inputs.frontier.query == 0].sum(), gate)
    query = inputs.frontier.query[inputs.frontier.graph.slots[::2, 0]]
    assert gradient[query == 0].any() and not gradient[query != 0].any()


@torch.no_grad()
def test_a_hidden_fact_grounds_nothing(network, world):
    graph, counts, _ = world
    query, without = graph.table[:1].queries()[1:2], counts.graph_index.of(graph.table[1:])
    inputs = Inputs.of(counts, query, hidden=0)
    assert 0 in Inputs.of(counts, query).fact and 0 not in inputs.fact
    found = counts.holdings(None, 0, query.rows.device)
    expected = Counts.of(without, counts.config).holdings(None, -1, query.rows.device)
    assert_close(found, expected)


@torch.no_grad()
def test_profiles_are_the_same_in_chunks_and_for_a_few_entities(network, world, monkeypatch):
    _, counts, hidden = world
    inputs, some = Inputs.of(counts, hidden.queries()), torch.tensor([3, 8, 20])
    whole = network.terms(inputs)
    monkeypatch.setattr("refactor_kg.models.pretrained.profiles._MOST_NUMBERS", 5000)
    assert_close(network.terms(inputs).total(), whole.total(), **CLOSE)
    assert_close(network.terms(inputs, whole=False).proposals, whole.proposals, **CLOSE)
    assert_close(network.profile_scores(inputs, some), whole.profiles[:, some], **CLOSE)


@torch.no_grad()
def test_the_sampled_loss_is_near_the_exact_one(network, world):
    graph, counts, hidden = world
    known, queries = AnswerIndex(FactTable.cat([graph.table, hidden])), hidden.queries()[:8]
    exact = filtered_loss(network(counts, queries), queries, known)
    sampled = Episode(counts, hidden, known).loss(network, queries, seeded())
    assert float(sampled) == pytest.approx(float(exact), abs=0.1)


@torch.no_grad()
def test_editing_rules_changes_only_the_rules_term(network, world):
    graph, counts, _ = world
    rule = as_rule("married_to(?x, ?y) => married_to(?y, ?x)")
    writer = RuleWriter(graph, [])
    (mined,) = writer.matches(counts.rules.rows, rule)
    removed = RuleEdits(removed=lambda rows: writer.matches(rows, rule))
    without = counts.edited(removed)
    again = without.edited(replace(removed, added=(patterns(rule, graph),)))
    assert counts.rules.rows[mined, 0] == CHAIN_1 and again.rules.rows[-1, 0] == USER
    assert (again.rules.hits[-1] == counts.rules.hits[mined]).all()
    assert (again.rules.misses[-1] == counts.rules.misses[mined]).all()

    # A hidden fact's mirror is hidden too, so the rule would find nothing there.
    queries = graph.table[graph.table.relation == graph.relations.index("married_to")].queries()
    before, after, restored = (
        network.terms(Inputs.of(c, queries)) for c in (counts, without, again)
    )
    assert_close((after.paths, after.profiles), (before.paths, before.profiles))
    assert after.rules.score.sum() < min(before.rules.score.sum(), restored.rules.score.sum())


def test_folds_hide_only_asked_facts_and_count_the_rest(world):
    graph, counts, _ = world
    asked = graph.table.relation == graph.relations.index("lives_in")
    counts = counts.edited(RuleEdits(removed=lambda rows: np.arange(len(rows))))
    found = list(folds(counts, asked, 1000, seeded()))
    assert not AnswerIndex(found[0].hidden).contains(found[1].hidden).any()
    for fold in found:
        assert (fold.hidden.relation == graph.relations.index("lives_in")).all()
        assert not fold.counts.graph_index.known.contains(fold.hidden).any()
        assert len(fold.hidden) + len(fold.counts.graph_index.facts) == graph.num_facts
        assert not len(fold.counts.rules.rows)


def test_role_vectors_start_at_zero_and_get_gradients(network, world):
    graph, counts, hidden = world
    before = network(counts, hidden.queries())
    network.add_role_vectors(graph.arity)
    assert torch.equal(network(counts, hidden.queries()), before)
    fold = next(folds(counts, None, 100, seeded()))
    fold.loss(network, fold.hidden.queries()).backward()
    assert network.paths.role_vectors.asked.grad.any()
    assert network.profiles.role_vectors.asked.grad.any()


def test_a_file_holds_the_whole_configuration(tmp_path):
    config = NetworkConfig(8, 2, 8, 4, 8, replace(NetworkConfig().counting, max_rules=7))
    save_network(network := PretrainedNetwork(config), tmp_path / "small.safetensors")
    state, loaded = torch.get_rng_state(), load_network(tmp_path / "small.safetensors")
    assert loaded.config == config
    assert_close(loaded.state_dict(), network.state_dict())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("content", [None, b"", b"a\tr\tb\n"])
def test_another_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "other").write_bytes(content)
    with pytest.raises(InputError, match="refactor-kg pretrain"):
        load_network(tmp_path / "other")
