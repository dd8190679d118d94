from itertools import product
from random import Random

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.facts.mirrors import Units


def both_ways(count, relation="has", inverse="of"):
    return [f for i in range(count) for f in [(i, relation, i + 1), (i + 1, inverse, i)]]


def has_mirrors(facts):
    return Units.of(rk.KnowledgeGraph.from_facts(facts).table).has_mirrors


def units_by_definition(triples):
    pairs = {r: {(h, t) for h, s, t in triples if s == r and h != t} for _, r, _ in triples}
    network = nx.empty_graph(triples)
    for r, s in product(pairs, pairs):
        shared = {(h, t) for h, t in pairs[r] if (t, h) in pairs[s]}
        if len(shared) >= max(20, 0.98 * max(len(pairs[r]), len(pairs[s])) - 1):
            network.add_edges_from(((h, r, t), (t, s, h)) for h, t in shared)
    return {frozenset(unit) for unit in nx.connected_components(network)}


@given(st.integers(0, 10**6), st.lists(st.sampled_from(["rs", "tt", "uv", "wx"]), max_size=4))
def test_units_match_their_definition_and_no_split_parts_one(seed, kinds):
    random, facts = Random(seed), [rk.Fact("wide", "1", "2", "3"), ("1", "r", "1")]
    for relation, inverse in kinds:
        for _ in range(random.choice([5, 30, 60])):
            head, tail = map(str, random.sample(range(15), 2))
            facts += [(head, relation, tail), (tail, inverse, head)][: 1 + (random.random() < 0.97)]
    random.shuffle(facts)
    graph = rk.KnowledgeGraph.from_facts(facts)
    named = [(fact.entities[0], fact.relation, fact.entities[-1]) for fact in graph.facts()]
    units = Units.of(graph.table)
    owner, member = units.members(torch.arange(len(named)))
    found = {frozenset(named[j] for j in member[owner == i]) for i in range(len(named))}
    assert found == units_by_definition(named)
    withheld = {
        (f.entities[0], f.relation, f.entities[-1]) for f in graph.split(0.3, seed)[1].facts()
    }
    assert all(unit <= withheld or not unit & withheld for unit in found)
    assert sum(unit <= withheld for unit in found) == max(1, round(0.3 * len(found)))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        pytest.param(both_ways(200), True, id="inverse"),
        pytest.param(both_ways(10, "r", "r"), True, id="symmetric"),
        pytest.param(both_ways(200) + [(0, "has", i) for i in (5, 6, 7)], True, id="strays"),
        pytest.param(both_ways(5), False, id="coincidence"),
        pytest.param(
            both_ways(93, "r", "r") + [(0, "r", i) for i in range(5, 19)], False, id="93%"
        ),
        pytest.param(both_ways(50) + [(0, "has", i) for i in range(5, 50)], False, id="one way"),
        pytest.param([(i, "r", i) for i in range(50)], False, id="loops"),
        pytest.param([], False, id="empty"),
    ],
)
def test_what_counts_as_mirrored(facts, expected):
    assert has_mirrors(facts) == expected


def test_a_fact_may_have_several_mirrors():
    graph = rk.KnowledgeGraph.from_facts(both_ways(30) + both_ways(30, "owns", "of"))
    assert Units.of(graph.table).leader.unique(return_counts=True)[1].tolist() == [3] * 30


def test_a_split_leaves_every_entity_a_fact():
    kept, withheld = rk.KnowledgeGraph.from_facts(both_ways(100)).split(0.3)
    assert (withheld.num_facts, len(kept.table.member.unique())) == (60, 101)


def test_wn18rr_is_only_partly_symmetric(real_data):
    files = (real_data / f"transductive/WN18RR/{name}.txt" for name in ("train", "valid"))
    assert not Units.of(rk.read_facts(*files).table).has_mirrors
