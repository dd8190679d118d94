import math
import random

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.models import HypergraphGNN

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
        x = x + conv(x, data.hyperedge_index, data.hyperedge_type)
    fact = next(fact for fact in GRAPH.facts() if fact.relation == "degree")
    factors = x[GRAPH.entities.ids(fact.entities)] + scorer.offset
    role = scorer.role[GRAPH.arity[: GRAPH.relations.index("degree")].sum() + 1]
    scores = model.scores(rk.Fact("degree", fact.entities[0], None, *fact.entities[2:]))
    assert_close(scores[0], x @ (role * factors[[0, 2, 3]].prod(0)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_messages_give_no_answer_away(sparse):
    chance = random.Random(0)
    pairs = [chance.sample(range(300), 2) for _ in range(300)]
    facts = [fact for a, b in pairs for fact in ((a, "has", b), (b, "of", a))]
    method = HypergraphGNN(1, 32, dropout=0.0, steps=12, learning_rate=0.05, sparse=sparse)
    # Twelve steps are one pass, so only its own message could tell a batch its answers.
    checks = rk.LinkPredictor(method).fit(facts).history.checks
    assert min(loss for _, loss, _ in checks) > 0.85 * math.log(250)


def test_embeddings_move_only_to_a_graph_with_all_the_old_facts(model):
    person = GRAPH.facts()[0].entities[0]
    grown = model.transfer([*GRAPH.facts(), ("new", "married_to", person)], adapt=False)
    assert embedded(grown) == set(GRAPH.entities)
    assert grown.embeddings().loc["new"].any()
    assert not embedded(model.transfer(GRAPH.facts()[1:], adapt=False))


def test_removing_a_fact_clears_only_the_embedding_that_held_most_of_it(model):
    fact = next(fact for fact in GRAPH.facts() if fact.relation == "citizen_of")
    assert set(GRAPH.entities) - embedded(model.update(remove=fact)) == {fact.entities[0]}


def test_it_adapts_to_wider_facts_than_it_was_trained_on(model):
    wide = rk.Fact("met", *list(GRAPH.entities)[:6])
    moved = model.transfer([*GRAPH.facts(), wide])
    assert moved.scores(rk.Fact("met", *wide.entities[:5], None)).isfinite().all()
