from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.facts.loops import LoopBan, is_loop
from refactor_kg.models import RAM, DistMult, TransE

WORLD = rk.datasets.generate_world(40).graph
SPOUSE = next(fact.entities[0] for fact in WORLD.facts() if fact.relation == "married_to")


def repeats(fact):
    return len(set(fact.entities)) < len(fact.entities)


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=5), max_size=10))
def test_a_loop_is_a_fact_that_repeats_an_entity(rows):
    graph = rk.KnowledgeGraph.from_facts([rk.Fact(f"r{len(row)}", *row) for row in rows])
    assert is_loop(graph.table).tolist() == list(map(repeats, graph.facts()))


def test_the_ban_needs_many_facts_and_no_loop():
    def banned(*others, **sizes):
        facts = [(i, name, i + 1) for name, size in sizes.items() for i in range(size)]
        graph = rk.KnowledgeGraph.from_facts([*facts, *others])
        return LoopBan(graph.table, len(sizes)).applies.tolist()

    assert banned(r=30, s=29) == [True, False]
    assert banned(r=100, s=2) == [True, True]
    assert banned((0, "r", 0), r=100, s=2, t=30) == [False, False, True]


@pytest.mark.parametrize("method", [TransE(channels=16, epochs=20), DistMult(16, epochs=20)])
def test_no_loop_is_suggested(method):
    model, size = rk.LinkPredictor(method).fit(WORLD), WORLD.num_nodes
    query, loop = rk.Fact("married_to", SPOUSE, None), rk.Fact("married_to", SPOUSE, SPOUSE)
    facts = model.complete(k=300)["fact"]
    assert (len(facts), any(map(repeats, facts))) == (300, False)
    others = set(WORLD.entities) - {SPOUSE}
    assert set(model.predict(query, k=size, include_known=True)["entity"]) == others
    assert set(model.query(f'married_to("{SPOUSE}", ?y)', k=size)["entity"]) == others
    assert model.classify([loop])["probability"].tolist() == [0]


def test_nor_a_wide_fact_that_repeats_an_entity():
    random = Random(0)
    facts = [rk.Fact("met", *random.sample("abcdefgh", 3)) for _ in range(60)]
    model = rk.LinkPredictor(RAM(4, bases=2, epochs=2)).fit(facts)
    assert not any(map(repeats, model.complete(k=1000)["fact"]))
    assert set(model.predict("met(a, ?, b)", include_known=True)["entity"]) == set("cdefgh")


@pytest.mark.usefixtures("few_rule_steps")
def test_a_loop_is_explained_as_ruled_out():
    explanation = rk.LinkPredictor("rules").fit(WORLD).explain((SPOUSE, "married_to", SPOUSE))
    assert (explanation.probability, "ruled out" in explanation.notes[0]) == (0, True)


def test_a_relation_that_has_loops_gets_more():
    facts = [(i, "is", i) for i in range(1, 60)] + [(i, "next", i + 1) for i in range(60)]
    assert rk.LinkPredictor("rules").fit(facts).predict("is(0, ?)", k=1)["entity"][0] == "0"


@pytest.mark.parametrize("arity", [2, 3])
def test_audit_trusts_loops_where_every_entity_has_one(arity):
    random, names = Random(0), list(map(str, range(30)))
    facts = [rk.Fact("r", *random.sample(names, arity)) for _ in range(200)]
    facts += [rk.Fact("r", *(name, name, names[i - 1])[:arity]) for i, name in enumerate(names)]
    found = rk.audit(facts, "quick")
    loops = found[found["fact"].map(repeats)]
    assert loops["suspicion"].max() < 0.5
    assert not loops["reason"].str.contains("itself").any()
