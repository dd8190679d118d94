"""Cycles and mirrors, against networkx and sets; and the sample of examples, against all facts."""

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.facts import FactTable
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.probability.cycles import Cycles
from refactor_kg.probability.examples import Examples
from refactor_kg.probability.mirroring import Mirroring

ENTITIES, RELATIONS = 7, 3
entities = st.integers(0, ENTITIES - 1)
graphs = st.sets(st.tuples(st.integers(0, RELATIONS - 1), entities, entities), min_size=1)
EVERY = torch.cartesian_prod(*map(torch.arange, (RELATIONS, ENTITIES, ENTITIES)))


def table(rows):
    return FactTable.from_rows(rows[:, 0], rows[:, 1:])


def triples(facts):
    return list(map(tuple, torch.column_stack([facts.relation, facts.rows()]).tolist()))


def index_of(facts):
    return GraphIndex(table(torch.tensor(sorted(facts))), ENTITIES, torch.full((RELATIONS,), 2))


@given(graphs)
def test_a_fact_closes_a_cycle_if_a_path_leads_back(facts):
    drawn = [nx.empty_graph(ENTITIES, nx.DiGraph) for _ in range(RELATIONS)]
    for relation, head, tail in facts:
        if head != tail:
            drawn[relation].add_edge(head, tail)
    cycles = Cycles(index_of(facts))
    chained = [sum(own.in_degree(head) > 0 for head, _ in own.edges) for own in drawn]
    assert cycles.chained.tolist() == [
        count * nx.is_directed_acyclic_graph(own) for count, own in zip(chained, drawn, strict=True)
    ]
    found = cycles.closed_by(table(EVERY), torch.tensor([True, False, True]))
    assert found.tolist() == [
        r != 1 and head != tail and nx.has_path(drawn[r], tail, head)
        for r, head, tail in EVERY.tolist()
    ]


@given(
    st.sets(st.tuples(entities, entities).filter(lambda p: p[0] < p[1]), min_size=8),
    st.integers(0, 1),
)
def test_a_fact_and_its_mirror_have_one_representative(pairs, back):
    (first, second), *others = sorted(pairs)
    facts = {(0, *pair) for pair in pairs} | {(back, b, a) for a, b in others}
    mirroring, partner = Mirroring(index_of(facts)), {0: back, back: 0}
    assert triples(mirroring.lacking) == [(back, second, first)]
    chosen = dict(
        zip(triples(table(EVERY)), triples(mirroring.representatives(table(EVERY))), strict=True)
    )
    for (r, head, tail), own in chosen.items():
        mirror = partner.get(r), tail, head
        if (r, head, tail) in facts:
            continue
        if r not in partner or head == tail or mirror in facts:
            assert own == (r, head, tail)
        else:
            assert own == chosen[mirror] in (mirror, (r, head, tail))


@pytest.mark.parametrize(("lacking", "expected"), [(0, 1), (1, 1 - 9 / 39), (4, 4 / 36)])
def test_absent_mirrors_use_up_a_relations_missing_facts(lacking, expected):
    pairs = [(f"a{i}", "near", f"b{i}") for i in range(20)]
    graph = rk.KnowledgeGraph.from_facts(pairs + [(b, r, a) for a, r, b in pairs[lacking:]])
    mirroring = Mirroring(GraphIndex(graph.table, graph.num_nodes, graph.arity))
    asked = graph.encode(rk.KnowledgeGraph.from_facts(["near(a0, b1)", "near(b0, a0)"]))
    assert mirroring.discount(asked, 1 / 9).tolist() == pytest.approx([expected, 1])


def test_the_examples_weights_stand_for_all_facts_that_the_graph_lacks():
    graph, hidden = rk.datasets.generate_world(60).graph.split(0.1, seed=0)
    model, relations = rk.LinkPredictor().fit(graph, adapt=False), hidden.table.relation.unique()
    probabilities = model._fitted.probabilities
    # With sharp scores, most facts would be drawn too seldom for one sample to show their number.
    probabilities = probabilities.recalibrated(log_scale=-1.0)
    drawn = Examples.draw(probabilities, hidden.table, 2000, torch.Generator().manual_seed(0))
    assert float(drawn.weight[drawn.is_true].sum()) == hidden.num_facts
    every = len(relations) * graph.num_nodes * (graph.num_nodes - 1)
    assert float(drawn.weight.sum()) == pytest.approx(every, rel=0.2)
