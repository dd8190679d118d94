import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.models import ComplEx, DistMult, ReFactor
from refactor_kg.models.base.edges import directed_edges
from refactor_kg.models.base.features import random_signs
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.refactor import bounded, states
from refactor_kg.training import ResumableBatches

GRAPH, HIDDEN = rk.datasets.generate_world(60).graph.split(0.1, seed=0)


def built(method):
    return Recipe.resolve(method, GRAPH, 0).build(GRAPH).double()


def losses_of(scorer):
    return scorer.losses(GRAPH.table, ResumableBatches(torch.Generator().manual_seed(0)))


@pytest.fixture
def double_features(monkeypatch):
    monkeypatch.setattr(states, "random_signs", lambda *given: random_signs(*given).double())


def take_steps(scorer, count):
    optimizer = scorer.optimizer()
    losses = losses_of(scorer)
    for _ in range(count):
        optimizer.zero_grad()
        next(losses).backward()
        optimizer.step()


@pytest.mark.parametrize("plain", [DistMult, ComplEx])
def test_a_cache_never_cleared_gives_the_factorization_model(plain, double_features):
    gnn = built(ReFactor(None, plain.name, channels=8, n3=0.05))
    embeddings = built(plain(channels=8, n3=0.05))
    torch.manual_seed(0)
    embeddings.entity.data.normal_()
    gnn.conv.relation.weight.data.copy_(embeddings.role.data.normal_())
    gnn.working_state()[0].copy_(embeddings.entity.data)
    for scorer in (gnn, embeddings):
        take_steps(scorer, 12)
    assert_close(gnn.states, embeddings.entity, atol=1e-5, rtol=1e-5)
    assert_close(gnn.conv.relation.weight, embeddings.role, atol=1e-5, rtol=1e-5)


def test_the_shared_softmax_gives_the_loss_of_one_softmax_per_edge():
    scorer = built(ComplEx(channels=8, n3=0.05, batch_size=10**6))
    for parameter in scorer.parameters():
        parameter.data.normal_()
    x, weight = (torch.complex(*parameter.chunk(2, 1)) for parameter in scorer.parameters())
    (head, tail), role = directed_edges(GRAPH.table)
    cubes = sum(part.abs().pow(3).sum() for part in (x[head], weight[role], x[tail]))
    logits = ((x[head] * weight[role]) @ x.conj().t()).real
    expected = cross_entropy(logits, tail, reduction="sum") + 0.05 * cubes
    loss, parameters = next(losses_of(scorer)), list(scorer.parameters())
    assert_close(loss, expected)
    assert_close(torch.autograd.grad(loss, parameters), torch.autograd.grad(expected, parameters))


@pytest.mark.parametrize("facts_per_batch", [50_000, 100])
def test_the_order_of_rows_changes_no_frozen_score(facts_per_batch, monkeypatch):
    monkeypatch.setattr(bounded, "FACTS_PER_BATCH", facts_per_batch)
    model = rk.LinkPredictor(ReFactor(depth=2, channels=32, num_samples=16, steps=8)).fit(GRAPH)
    backwards = model.transfer(GRAPH.facts()[::-1], adapt=False)
    asked = [rk.Fact(fact.relation, fact.entities[0], None) for fact in HIDDEN.facts()]
    columns = backwards.graph.entities.ids(GRAPH.entities)
    assert_close(backwards.scores(asked)[:, columns], model.scores(asked), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 0},
        {"depth": 1.5},
        {"n3": -1},
        {"step_size": float("nan")},
        {"optimizer": "adam"},
        {"factorization": "complex", "channels": 7},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(rk.RefactorKGError, match=list(options)[-1]):
        ReFactor(**options)


@pytest.mark.usefixtures("uncorrected")
def test_it_transfers_to_real_entities_that_it_never_saw(real_data):
    data = rk.datasets.GraIL(real_data / "grail", "fb237_v1")
    model = rk.LinkPredictor(ReFactor(steps=60)).fit(data.train, data.valid)
    result = model.transfer(data.new_graph, adapt=False).evaluate(data.new_valid + data.new_test)
    assert result.mrr > 0.25


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(bounded, "FACTS_PER_BATCH", 100)


def test_updating_some_rows_gives_the_states_of_whole_layers(small_batches, double_features):
    method = ReFactor(depth=2, channels=16, num_samples=8, n3=0.01)
    whole, in_part = built(method), built(method.changed(sparse=True))
    with torch.no_grad():
        for scorer in (whole, in_part):
            scorer.observe(GRAPH.table)
    assert in_part.is_sparse and not whole.is_sparse
    assert_close(in_part.states, whole.states)


@pytest.mark.parametrize("depth", [2, None])
def test_it_learns_with_the_steps_for_a_large_graph(depth, small_batches, monkeypatch):
    monkeypatch.setattr("refactor_kg.models.base.defaults.MOST_DENSE_ENTITIES", 0)
    graph = GRAPH.with_features({name: [len(name), 1] for name in GRAPH.entities})
    model = rk.LinkPredictor(ReFactor(depth, channels=32, num_samples=32, steps=60)).fit(graph)
    assert model.scorer.is_sparse
    assert model.evaluate(HIDDEN).mrr > 0.2
    assert model.transfer(graph, adapt=False).evaluate(HIDDEN).mrr > 0.2


@pytest.mark.parametrize("adapt", [False, True])
def test_max_minutes_bounds_the_passes_of_a_transfer(adapt, caplog):
    model = rk.LinkPredictor(ReFactor(None, channels=8, steps=2)).fit(GRAPH)
    model.scorer.passes.fill_(10**9)
    assert model.transfer(GRAPH, adapt, max_minutes=0.002).evaluate(HIDDEN).mrr > 0
    assert "cut short" in caplog.text


def test_an_explanation_that_would_exhaust_memory_is_refused(monkeypatch):
    monkeypatch.setattr(states, "MOST_EXPLAINED", 8 * 100)
    model = rk.LinkPredictor(ReFactor(1, channels=8, steps=0)).fit(GRAPH)
    with pytest.raises(rk.RefactorKGError, match="up to 100 facts"):
        model.explain(HIDDEN.facts()[0])
