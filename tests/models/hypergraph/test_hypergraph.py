from itertools import islice

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.models import HypergraphGNN
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.training import ResumableBatches

GRAPH = rk.datasets.generate_world(30, nary=True).graph
METHOD = HypergraphGNN(channels=8, steps=5)


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor(METHOD).fit(GRAPH)


def embedded(model):
    rows = model.scorer.entity.any(1).tolist()
    return {name for name, has_one in zip(model.graph.entities, rows, strict=True) if has_one}


@torch.no_grad()
def test_a_score_is_the_multilinear_form_of_the_encoded_states(model):
    scorer, data = model.scorer, GRAPH.to_pyg()
    x = scorer.entity
    for conv in scorer.convs:
        x = x + conv(x, data.hyperedge_index, data.hyperedge_type).tanh()
    fact = next(fact for fact in GRAPH.facts() if fact.relation == "degree")
    factors = x[GRAPH.entities.ids(fact.entities)] / 3**0.5 + scorer.offset
    role = scorer.role[GRAPH.arity[: GRAPH.relations.index("degree")].sum() + 1]
    scores = model.scores(rk.Fact("degree", fact.entities[0], None, *fact.entities[2:]))
    assert_close(scores[0], x @ (role * factors[[0, 2, 3]].prod(0)), atol=1e-4, rtol=1e-4)


def test_a_steps_messages_lack_its_facts_and_most_of_their_mirrors(monkeypatch):
    graph = rk.KnowledgeGraph.from_facts(
        [fact for i in range(50) for fact in ((i, "has", i + 50), (i + 50, "of", i))]
    )
    scorer, tables = Recipe.resolve(METHOD, graph, 0).build(graph), []
    # With so few entities, a step has them all, under their own ids.
    scorer.convs[0].register_forward_pre_hook(lambda _, given: tables.append(given[1][0]))
    decode = scorer._query_vectors
    monkeypatch.setattr(
        scorer, "_query_vectors", lambda facts, x: tables.append(facts.member) or decode(facts, x)
    )
    list(islice(scorer.losses(graph.table, ResumableBatches(torch.Generator())), 10))
    pairs = [set(map(tuple, member.view(-1, 2).tolist())) for member in tables]
    steps = list(zip(pairs[::2], pairs[1::2], strict=True))
    assert all(len(seen) >= 80 and not seen & asked for seen, asked in steps)
    assert sum((b, a) in seen for seen, asked in steps for a, b in asked) <= 10


def test_sparse_steps_take_features():
    graph = GRAPH.with_features({name: [len(name), 1] for name in GRAPH.entities})
    model = rk.LinkPredictor(METHOD.changed(sparse=True)).fit(graph)
    other = model.transfer(GRAPH.with_features({n: [1, 1] for n in GRAPH.entities}), adapt=False)
    assert embedded(other) == embedded(model)
    assert not torch.allclose(other.scorer.states, model.scorer.states)


def test_embeddings_move_only_to_a_graph_with_all_the_old_facts(model):
    person = GRAPH.facts()[0].entities[0]
    grown = model.transfer([*GRAPH.facts(), ("new", "married_to", person)], adapt=False)
    assert embedded(grown) == set(GRAPH.entities)
    assert grown.embeddings().loc["new"].any()
    assert not embedded(model.transfer(GRAPH.facts()[1:], adapt=False))


def test_removing_a_fact_clears_only_the_embedding_that_held_most_of_it(model):
    fact = next(fact for fact in GRAPH.facts() if fact.relation == "citizen_of")
    rarer = min(fact.entities, key=lambda name: sum(name in f.entities for f in GRAPH.facts()))
    assert set(GRAPH.entities) - embedded(model.update(remove=fact)) == {rarer}


def test_it_adapts_to_wider_facts_than_it_was_trained_on(model):
    wide = rk.Fact("met", *list(GRAPH.entities)[:6])
    moved = model.transfer([*GRAPH.facts(), wide])
    assert moved.scores(rk.Fact("met", *wide.entities[:5], None)).isfinite().all()
