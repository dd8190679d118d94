import copy
import pickle
from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts import Fact
from refactor_kg.graph import KnowledgeGraph

facts = st.builds(
    lambda relation, entities: Fact(f"{relation}{len(entities)}", *entities),
    st.sampled_from("pq"),
    st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=4),
)
fact_lists = st.lists(facts, max_size=25)


def graph_of(*facts):
    return KnowledgeGraph.from_facts(facts)


def distinct(items):
    return list(dict.fromkeys(items))


@given(fact_lists, facts)
def test_a_graph_is_its_distinct_facts_in_order(listed, other):
    graph = graph_of(*listed)
    assert graph.facts() == distinct(listed)
    assert list(graph.entities) == distinct(name for fact in listed for name in fact.entities)
    assert list(graph.relations) == distinct(fact.relation for fact in listed)
    assert all(str(fact) in graph for fact in listed)
    assert (other in graph) == (other in listed)


@given(fact_lists, fact_lists)
def test_a_sum_is_the_graph_of_both_lists(first, second):
    total, expected = graph_of(*first) + graph_of(*second), graph_of(*first, *second)
    assert total.facts() == expected.facts()
    assert (total.entities, total.relations) == (expected.entities, expected.relations)


@given(fact_lists, fact_lists)
def test_encoding_matches_by_name(first, second):
    graph = graph_of(*first)
    names = {name for fact in first for name in (fact.relation, *fact.entities)}
    known = [fact for fact in distinct(second) if names >= {fact.relation, *fact.entities}]
    assert graph.with_table(graph.encode(graph_of(*second), skip_unknown=True)).facts() == known


@pytest.mark.parametrize("fact", ["knows(ada, bobb)", "know(ada, bob)"])
def test_encoding_refuses_unknown_names(fact):
    with pytest.raises(UnknownNameError, match="Did you mean"):
        graph_of("knows(ada, bob)").encode(graph_of(fact))


def test_relations_follow_another_graph():
    graph = graph_of("s(a)", "q(a, b, c)")
    aligned = graph.with_relations_of(graph_of("p(x, y)", "q(x, y, z)"))
    assert (list(aligned.relations), aligned.arity.tolist()) == (["p", "q", "s"], [2, 3, 1])
    assert (aligned.facts(), aligned.entities) == (graph.facts(), graph.entities)


@pytest.mark.parametrize("method", ["with_relations_of", "encode", "__add__"])
def test_graphs_must_agree_on_arities(method):
    with pytest.raises(InputError, match="'r' has arity"):
        getattr(graph_of("r(a, b)"), method)(graph_of("r(a)"))


def test_new_entities_are_isolated_and_have_zero_features():
    graph = graph_of("r(a, b)").with_features({"a": 1, "b": 2}).with_entities(["b", "c", "c"])
    assert (list(graph.entities), graph.num_nodes, graph.num_facts) == (["a", "b", "c"], 3, 1)
    assert graph.x.tolist() == [[1], [2], [0]]


@pytest.mark.parametrize(
    "duplicate",
    [Data.clone, Data.cpu, copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))],
)
def test_it_copies_like_any_data(duplicate):
    graph = graph_of("r(a, b)", "s(b)").with_features({"a": 1, "b": 2})
    assert "s(b)" in graph
    twin = duplicate(graph)
    assert twin.facts() == graph.facts()
    assert [item in twin for item in ("s(b)", "s(a)", "r(a)", "x", "edge_index")] == [1, 0, 0, 1, 0]
    assert repr(twin) == "KnowledgeGraph(facts=2, entities=2, relations=2, features=1)"


def test_to_moves_every_tensor():
    graph = graph_of("r(a, b)").to("meta")
    assert all(ids.is_meta for ids in (*vars(graph.table).values(), graph.arity))


@pytest.mark.parametrize(
    "damage",
    [
        {"member": torch.tensor([0, 2])},
        {"member": torch.tensor([-1, 0])},
        {"member": torch.tensor([0.0, 1.0])},
        {"relation": torch.tensor([1])},
        {"ptr": torch.tensor([0, 1])},
        {"ptr": torch.tensor([0, 1]), "member": torch.tensor([0])},
    ],
)
def test_damaged_ids_are_refused(damage):
    graph = graph_of("r(a, b)")
    with pytest.raises(InputError):
        graph.with_table(replace(graph.table, **damage))


@pytest.mark.parametrize("facts", ["r(a, b)", None, ["r(a, ?)"], [7], ["r(a)", "r(a, b)"]])
def test_from_facts_refuses_what_is_not_a_list_of_facts(facts):
    with pytest.raises(InputError):
        KnowledgeGraph.from_facts(facts)


def test_triples_become_edges():
    data = graph_of("r(a, b)", "s(c, a)").to_pyg()
    assert isinstance(data, Data)
    assert (data.edge_index.tolist(), data.edge_type.tolist()) == ([[0, 2], [1, 0]], [0, 1])


def test_hyperedges_batch():
    graphs = [graph_of("r(a, b, c)", "s(b)").to_pyg(), graph_of("r(x, y, x)").to_pyg()]
    batch = Batch.from_data_list(graphs)
    assert batch.hyperedge_index.tolist() == [[0, 1, 2, 1, 3, 4, 3], [0, 0, 0, 1, 2, 2, 2]]
    assert batch.hyperedge_type.tolist() == [0, 1, 0]
    assert torch.equal(batch[1].hyperedge_index, graphs[1].hyperedge_index)


def mentions(graph):
    return Counter(name for fact in graph.facts() for name in {fact.relation, *fact.entities})


@given(fact_lists, st.floats(0, 1), st.integers(0, 9))
def test_no_name_loses_its_last_fact_while_another_fact_could_go(listed, fraction, seed):
    graph = graph_of(*listed)
    kept, withheld = graph.split(fraction, seed)
    assert Counter(kept.facts() + withheld.facts()) == Counter(graph.facts())
    assert abs(withheld.num_facts - fraction * graph.num_facts) <= 1
    assert kept.entities == withheld.entities == graph.entities
    left = mentions(kept)
    if len(left) < len(mentions(graph)):
        for fact in kept.facts():
            assert any(left[name] == 1 for name in (fact.relation, *fact.entities))


@pytest.mark.parametrize("parent", [lambda i: i - 1, lambda i: (i - 1) // 2], ids=["chain", "tree"])
def test_sparse_graphs_split_without_stranding_anything(parent):
    graph = graph_of(*(Fact("r", parent(i), i) for i in range(1, 21)))
    kept, withheld = graph.split(0.2, seed=1)
    assert withheld.num_facts == 4
    assert mentions(kept).keys() == mentions(graph).keys()


def test_stars_give_up_leaves_but_keep_hubs_and_relations():
    graph = graph_of(*(Fact(f"r{i % 2}", f"hub{i % 5}", i) for i in range(20)))
    kept, withheld = graph.split(0.7, seed=0)
    assert withheld.num_facts == 14
    assert mentions(kept).keys() >= {"r0", "r1", *(f"hub{i}" for i in range(5))}


def test_a_split_follows_its_seed():
    graph = graph_of(*(Fact("r", i, j) for i in range(10) for j in range(10)))
    first, again, other = (graph.split(0.2, seed)[1].facts() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(("fraction", "seed"), [(20, 0), (float("nan"), 0), ("a", 0), (0.1, None)])
def test_bad_split_options_are_refused(fraction, seed):
    with pytest.raises(InputError):
        graph_of("r(a, b)").split(fraction, seed)


def test_the_constructor_points_to_from_facts():
    with pytest.raises(InputError, match="from_facts"):
        KnowledgeGraph([("ada", "born_in", "london")])
