import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.models import ReFactor
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.refactor import bounded
from refactor_kg.training import ResumableBatches

GRAPH = rk.datasets.generate_world(16, nary=True).graph + rk.KnowledgeGraph.from_facts(["odd(one)"])
DEGREE = next(fact for fact in GRAPH.facts() if fact.relation == "degree")
ASKED = [rk.Fact("degree", None, *DEGREE.entities[1:]), rk.Fact("odd", None)]


def built(method):
    return Recipe.resolve(method, GRAPH, 0).build(GRAPH)


def test_a_cache_never_cleared_is_adagrad_on_m_distmult():
    scorer, table = built(ReFactor(None, channels=4, n3=0.05)), GRAPH.table
    assert len(table) <= 256  # One batch.
    start = scorer.working_state()[0], scorer.conv.relation.weight
    x, weight = (tensor.detach().clone().requires_grad_() for tensor in start)
    ours, theirs = scorer.optimizer(), torch.optim.Adagrad([x, weight], 0.1)
    losses = scorer.losses(table, ResumableBatches(torch.Generator().manual_seed(0)))
    queries = table.queries()
    role = (GRAPH.arity.cumsum(0) - GRAPH.arity)[queries.relation] + queries.position
    for _ in range(3):
        others = torch.cat([x, torch.ones(1, 4)])[queries.given].prod(1)
        loss = cross_entropy((weight[role] * others) @ x.t(), queries.answer, reduction="sum")
        cubes = torch.cat([x[queries.answer], weight[role]]).abs().pow(3).sum()
        for optimizer, total in ((theirs, loss + 0.05 * cubes), (ours, next(losses))):
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
    assert_close((scorer.states, scorer.conv.relation.weight), (x, weight), atol=1e-3, rtol=1e-3)


def test_updating_some_rows_gives_the_states_of_whole_layers(monkeypatch):
    monkeypatch.setattr(bounded, "FACTS_PER_BATCH", 50)
    method = ReFactor(depth=2, channels=8, num_samples=8, n3=0.01)
    whole, in_part = built(method), built(method.changed(sparse=True))
    for scorer in (whole, in_part):
        scorer.observe(GRAPH.table)
    assert in_part.is_sparse and not whole.is_sparse
    assert_close(in_part.states, whole.states, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("depth", [2, None])
def test_sparse_steps_take_features_and_a_unary_fact(depth):
    graph = GRAPH.with_features({name: [len(name), 1] for name in GRAPH.entities})
    method = ReFactor(depth, channels=8, global_term="sampled", num_samples=8, steps=3, sparse=True)
    model = rk.LinkPredictor(method).fit(graph)
    assert model.scorer.is_sparse
    assert model.scores(ASKED).isfinite().all()
    other = GRAPH.with_features({name: [1, 1] for name in GRAPH.entities})
    assert not torch.allclose(model.transfer(other, adapt=False).scores(ASKED), model.scores(ASKED))


def test_the_order_of_rows_changes_no_frozen_score(monkeypatch):
    monkeypatch.setattr(bounded, "FACTS_PER_BATCH", 50)
    model = rk.LinkPredictor(ReFactor(depth=2, channels=8, num_samples=8, steps=2)).fit(GRAPH)
    backwards = model.transfer(GRAPH.facts()[::-1], adapt=False)
    columns = backwards.graph.entities.ids(GRAPH.entities)
    assert_close(backwards.scores(ASKED)[:, columns], model.scores(ASKED), atol=1e-3, rtol=1e-3)


def test_a_known_fact_is_explained_as_in_the_graph_without_it():
    model = rk.LinkPredictor(ReFactor(depth=2, channels=8, steps=2)).fit(GRAPH)
    why, rest = model.explain(DEGREE, 0), model.transfer(GRAPH - [DEGREE], adapt=False)
    expected = rest.scores(ASKED[0])[0, rest.graph.entities.index(DEGREE.entities[0])]
    assert why.score == pytest.approx(float(expected), abs=1e-3)
    assert why.facts and DEGREE not in why.facts


def test_a_model_of_triples_adapts_to_wider_facts():
    triples = [fact for fact in GRAPH.facts() if len(fact.entities) == 2]
    model = rk.LinkPredictor(ReFactor(1, channels=8, steps=0)).fit(triples)
    old, new = (m.scorer.conv.relation.weight for m in (model, model.transfer(GRAPH)))
    assert_close(new[: len(old)], old)


def test_complex_says_that_it_takes_only_triples():
    with pytest.raises(rk.RefactorKGError, match=r"only triples.*'distmult'"):
        rk.LinkPredictor(ReFactor(factorization="complex")).fit(GRAPH)
