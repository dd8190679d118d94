import math
import random

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.facts.fact_table import offsets
from refactor_kg.models import Conditional
from refactor_kg.models.base.recipe import Recipe

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def tail_queries(facts):
    return [rk.Fact(fact.relation, *fact.entities[:-1], None) for fact in facts]


@pytest.fixture(scope="module", params=[False, True], ids=["triples", "n-ary"])
def world(request):
    return rk.datasets.generate_world(60, nary=request.param).graph.split(0.1, seed=0)


@pytest.mark.usefixtures("uncorrected")
def test_names_row_order_and_batch_change_no_frozen_score(world):
    graph, hidden = world
    model = rk.LinkPredictor(Conditional(max_pairs=20, max_facts=60, steps=20)).fit(graph)
    chance = random.Random(0)
    alias = dict(
        zip(graph.entities, map(str, chance.sample(range(10**6), graph.num_nodes)), strict=True)
    )

    def renamed(facts):
        return [rk.Fact(fact.relation, *map(alias.get, fact.entities)) for fact in facts]

    other = model.transfer(chance.sample(renamed(graph.facts()), graph.num_facts), adapt=False)
    asked = tail_queries(hidden.facts())
    one_by_one = torch.cat([other.scores([query]) for query in renamed(asked)])
    assert_close(
        one_by_one[:, other.graph.entities.ids(alias.values())], model.scores(asked), **CLOSE
    )


def whole_graph_states(network, graph, query):
    """Every entity has a state and every fact is visited; masks stand in for the frontier."""
    first_role = offsets(graph.arity)
    role = first_role[graph.relations.index(query.relation)] + query.entities.index(None)
    x, reached = torch.zeros(graph.num_nodes, 32), torch.zeros(graph.num_nodes, dtype=torch.bool)
    for position, name in enumerate(query.entities):
        if name is not None:
            x[graph.entities.index(name)] += network.query[role] + network.position[position]
            reached[graph.entities.index(name)] = True
    members = graph.table.member.split(graph.table.arity.tolist())
    for layer in network.layers:
        weight = layer.weight + layer.gain * layer.lin_query(network.query[role])
        factors, messages = x.tanh() if graph.arity.max() > 2 else x, torch.zeros_like(x)
        active = [bool(reached[ends].any()) for ends in members]
        for ends, relation, is_active in zip(members, graph.table.relation, active, strict=True):
            for i in range(len(ends) * is_active):
                others = (factors[ends] + layer.offset[: len(ends)])[torch.arange(len(ends)) != i]
                messages[ends[i]] += weight[first_role[relation] + i] * others.prod(0)
                reached[ends[i]] = True
        update = layer.node_update
        x = (x + update.norm(update.lin(x + messages)).relu()) * reached[:, None]
    return network.readout(x)[:, 0] * reached


@torch.no_grad()
@pytest.mark.usefixtures("uncorrected")
def test_without_a_budget_the_frontier_equals_the_whole_graph(world):
    graph, hidden = world
    model = rk.LinkPredictor(Conditional(3, max_pairs=None, max_facts=None, steps=10)).fit(graph)
    asked = tail_queries({fact.relation: fact for fact in hidden.facts()}.values())[-4:]
    network = model.scorer
    scores, expected = model.scores(asked), [whole_graph_states(network, graph, q) for q in asked]
    for parameter in network.readout.parameters():
        parameter.zero_()
    assert_close(scores - model.scores(asked), torch.stack(expected), **CLOSE)


@pytest.mark.usefixtures("uncorrected")
def test_a_fact_never_sees_itself_so_random_facts_stay_at_chance():
    chance = random.Random(0)
    facts = [
        (chance.randrange(400), chance.choice("rs"), chance.randrange(400)) for _ in range(3000)
    ]
    graph, hidden = rk.KnowledgeGraph.from_facts(facts).split(0.1, seed=0)
    model = rk.LinkPredictor(Conditional(steps=80)).fit(graph)
    assert min(loss for _, loss, _ in model.history.checks) > math.log(400) - 0.15
    assert model.evaluate(hidden).mrr < 0.035  # Chance is 0.016.


def commuters(prefix, people):
    work = [(f"{prefix}{i}", "works_at", f"{prefix} firm {i % 10}") for i in range(people)]
    sites = [(f"{prefix} firm {i}", "located_in", f"{prefix} city {i % 5}") for i in range(10)]
    return work + sites, [
        (f"{prefix}{i}", "lives_in", f"{prefix} city {i % 5}") for i in range(people)
    ]


def test_a_planted_rule_is_learned_from_fifty_facts():
    premises, conclusions = commuters("a", 20)
    assert len(premises + conclusions) == 50
    model = rk.LinkPredictor("conditional").fit(premises + conclusions)
    premises, conclusions = commuters("b", 30)
    moved = model.transfer(premises + conclusions[:20], adapt=False)
    best = moved.predict([(person, "lives_in", None) for person, _, _ in conclusions[20:]], k=1)
    assert list(best["entity"]) == [city for _, _, city in conclusions[20:]]


@pytest.mark.usefixtures("uncorrected")
def test_adapting_learns_relations_that_training_never_saw(world):
    graph, hidden = world
    model = rk.LinkPredictor(Conditional(steps=80)).fit(commuters("a", 20)[0])
    foreign, asked = (
        [rk.Fact(f"{f.relation}!", *f.entities) for f in g.facts()] for g in (graph, hidden)
    )
    moved = model.transfer(foreign)
    assert moved.history.validation_mrr > moved.history.checks[0][2]
    assert moved.evaluate(asked).mrr > 0.4


def test_an_entity_without_facts_is_offered_answers_of_the_right_kind(world):
    graph = world[0].with_entities(["hermit"])
    model = rk.LinkPredictor(Conditional(steps=80)).fit(graph)
    assert model.predict("citizen_of(hermit, ?)", k=1)["entity"][0].endswith("Republic")


def resolved(method, graph):
    return Recipe.resolve(method, graph, 0).parts["conditional"]


def test_a_large_graph_gets_wider_budgets_unless_they_are_given():
    small, large = (
        rk.KnowledgeGraph.from_facts([rk.Fact("next", str(i), str(i + 1)) for i in range(count)])
        for count in (100, 50_001)
    )
    suited = [resolved(Conditional(), small), resolved(Conditional(), large)]
    suited += [
        resolved(Conditional(max_pairs=7, max_facts=None), large),
        resolved(suited[0], large),
    ]
    budgets = [(method.max_pairs, method.max_facts) for method in suited]
    assert budgets == [(512, 2048), (2048, 8192), (7, None), (512, 2048)]


def test_the_depth_suits_the_graph_and_survives_transfer_and_saving(tmp_path):
    chain = rk.KnowledgeGraph.from_facts([(i, "next", i + 1) for i in range(30)])
    clique = rk.KnowledgeGraph.from_facts([(i, "next", j) for i in range(30) for j in range(i)])
    assert [resolved(Conditional(), graph).depth for graph in (chain, clique)] == [6, 3]
    model = rk.LinkPredictor(Conditional(steps=4)).fit(chain).transfer(clique, adapt=False)
    model.save(tmp_path / "model.rkg")
    assert torch.equal(
        rk.load(tmp_path / "model.rkg").scores("next(3, ?)"), model.scores("next(3, ?)")
    )


@pytest.mark.usefixtures("uncorrected")
def test_it_transfers_to_real_entities_that_it_never_saw(real_data):
    data = rk.datasets.GraIL(real_data / "grail", "fb237_v1")
    model = rk.LinkPredictor(Conditional(steps=150)).fit(data.train, data.valid)
    result = model.transfer(data.new_graph, adapt=False).evaluate(data.new_valid + data.new_test)
    assert result.mrr > 0.4
