import sys

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.transforms import RemoveIsolatedNodes, ToUndirected

from refactor_kg.errors import InputError, MissingExtraError, UnknownNameError
from refactor_kg.facts import Fact
from refactor_kg.graph import KnowledgeGraph


@st.composite
def graphs(draw):
    """With features, repeated members, and entities and relations that have no facts."""
    arity = draw(st.sampled_from([{"r": 2, "s": 2}, {"r": 2, "s": 3, "t": 1}]))
    relations = draw(st.lists(st.sampled_from(sorted(arity)), max_size=8))
    entity = st.sampled_from(["a", "007", "7", "NA"])
    facts = [Fact(name, *(draw(entity) for _ in range(arity[name]))) for name in relations]
    graph = KnowledgeGraph.from_facts(facts, entities=["alone"])
    if draw(st.booleans()):
        graph = graph.with_features({name: [i, 0.1] for i, name in enumerate(graph.entities)})
    return graph.with_table(graph.table[torch.arange(draw(st.integers(0, graph.num_facts)))])


def texts(graph):
    return {str(fact) for fact in graph.facts()}


def edges(*pairs):
    return torch.tensor(pairs).T.contiguous()


def assert_same(graph, other):
    assert texts(graph) == texts(other)
    assert graph.entities == other.entities
    assert graph.x is other.x or torch.equal(graph.x, other.x)


@given(graphs())
def test_pyg_round_trip(graph):
    back = KnowledgeGraph.from_pyg(graph.to_pyg().clone())
    assert_same(back, graph)
    assert back.facts() == graph.facts()
    assert back.relations == graph.relations
    assert torch.equal(back.arity, graph.arity)


@given(graphs())
def test_networkx_round_trip(graph):
    network = graph.to_networkx()
    assert_same(KnowledgeGraph.from_networkx(network), graph)
    as_text = nx.relabel_nodes(network, str)  # As GraphML has it.
    assert_same(KnowledgeGraph.from_networkx(as_text), graph)


def test_names_follow_nodes_through_pyg_transforms():
    data = KnowledgeGraph.from_facts(["r(a, b)", "s(b, c)", "r(c, d)"], ["alone"]).to_pyg()
    part = KnowledgeGraph.from_pyg(data.subgraph(torch.tensor([3, 2, 1])))
    assert texts(part) == {"s(b, c)", "r(c, d)"}
    assert KnowledgeGraph.from_pyg(RemoveIsolatedNodes()(data)).entities == list("abcd")
    batch = Batch.from_data_list([data, data])
    assert KnowledgeGraph.from_pyg(batch[1]).num_facts == 3
    with pytest.raises(InputError, match="to_data_list"):
        KnowledgeGraph.from_pyg(batch)


def facts_of(data, **options):
    return KnowledgeGraph.from_pyg(data, **options).facts()


def facts_among(graph, names):
    return [fact for fact in graph.facts() if set(fact.entities) <= set(names)]


@st.composite
def subsets(draw, size):
    """Some ids in any order, and how PyG is told of them: as they are, or as a mask."""
    ids = draw(st.permutations(range(size)))[: draw(st.integers(0, size))]
    if draw(st.booleans()):
        return ids, torch.tensor(ids, dtype=torch.long)
    return sorted(ids), torch.tensor([i in ids for i in range(size)], dtype=torch.bool)


@given(graphs(), st.data())
def test_a_subgraph_has_the_facts_among_its_nodes(graph, choices):
    ids, subset = choices.draw(subsets(graph.num_nodes))
    names, data = [graph.entities[i] for i in ids], graph.to_pyg()
    data.edge_place = torch.arange(graph.num_facts)
    part = data.subgraph(subset)
    back = KnowledgeGraph.from_pyg(part)
    assert back.entities == names
    assert back.facts() == facts_among(graph, names)
    assert back.facts() == [graph.facts()[i] for i in part.edge_place]
    assert graph.x is None or torch.equal(back.x, graph.x[ids])
    assert facts_of(data) == graph.facts()


@given(graphs(), st.data())
def test_an_edge_subgraph_has_the_chosen_facts(graph, choices):
    data = graph.to_pyg()
    ids, subset = choices.draw(subsets(data.num_edges))
    back = KnowledgeGraph.from_pyg(data.edge_subgraph(subset))
    assert back.facts() == [graph.facts()[i] for i in ids]
    assert back.entities == graph.entities


@given(graphs())
def test_a_loader_s_parts_keep_their_facts_through_a_batch(graph):
    torch.manual_seed(0)
    parts = list(RandomNodeLoader(graph.to_pyg(), num_parts=2, shuffle=True))
    batch = Batch.from_data_list(parts)
    expected = [facts_among(graph, graph.entities.names(part.entity_id)) for part in parts]
    assert list(map(facts_of, batch.to_data_list())) == expected
    names = {"entities": graph.entities.names(batch.entity_id), "relations": graph.relations}
    assert facts_of(batch, **names) == [fact for facts in expected for fact in facts]


@given(graphs())
def test_coalescing_keeps_every_fact(graph):
    data = graph.to_pyg()
    twice = data.edge_subgraph(torch.arange(data.num_edges).repeat(2))
    assert set(facts_of(twice.coalesce())) == set(graph.facts())
    assert "edge_index" not in data or twice.coalesce().num_edges == graph.num_facts


@given(st.lists(st.tuples(*map(st.sampled_from, ["rst", "abcd", "abcd"])), min_size=1, max_size=4))
def test_to_undirected_adds_only_mirrors_or_refuses(triples):
    graph = KnowledgeGraph.from_facts([Fact(*triple) for triple in triples])
    both_ways = [Fact(r, *ends) for r, h, t in set(triples) for ends in [(h, t), (t, h)]]
    pairs = [fact.entities for fact in both_ways]
    merged = {fact.relation for fact in both_ways if pairs.count(fact.entities) > 1}
    data = graph.to_pyg().clone()
    if merged <= {graph.relations[0]}:
        assert set(facts_of(ToUndirected()(data))) == set(both_ways)
    else:
        with pytest.raises(InputError, match="add up their edge_type"):
            ToUndirected()(data)
    assert facts_of(data) == graph.facts()
    del data.edge_type
    assert set(facts_of(ToUndirected()(data))) == {Fact("edge", *pair) for pair in pairs}


def with_masks(store):
    store.edge_index = edges((0, 1), (1, 2), (2, 3))
    store.val_mask, store.test_mask = torch.eye(3, dtype=torch.bool)[1:]
    return store


def test_held_out_edges_are_read_only_on_request():
    data = with_masks(Data(edge_type=torch.tensor([0, 0, 1]), num_nodes=4))
    with pytest.warns(UserWarning, match="Left out 2 edges"):
        train = KnowledgeGraph.from_pyg(data)
    assert (texts(train), train.num_nodes, train.relations) == ({"0(0, 1)"}, 4, ["0", "1"])
    test = [Fact("1", "2", "3")]
    assert facts_of(data, mask="test_mask") == facts_of(data.edge_subgraph(data.test_mask)) == test
    with pytest.raises(InputError, match="mask must name"):
        facts_of(data, mask="test")


def test_held_out_hyperedges_are_left_out():
    data = KnowledgeGraph.from_facts(["r(a, b, c)", "s(b)"]).to_pyg()
    data.train_mask = torch.tensor([0, 1])
    with pytest.warns(UserWarning, match="Left out 1"):
        assert facts_of(data) == [Fact("s", "b")]


def test_held_out_edges_of_hetero_data_are_left_out():
    data = HeteroData()
    with_masks(data["u", "likes", "v"])
    data["u", "knows", "u"].edge_index = edges((0, 1))
    data["u"].test_mask = torch.ones(3, dtype=torch.bool)
    with pytest.warns(UserWarning, match="Left out 2 edges"):
        assert texts(KnowledgeGraph.from_pyg(data)) == {"knows(u:0, u:1)", "likes(u:0, v:1)"}
    assert facts_of(data, mask="val_mask") == [Fact("likes", "u:1", "v:2")]


def test_masks_of_nodes_are_told_from_those_of_edges():
    mask = torch.tensor([True, False, False])
    assert len(facts_of(Data(edge_index=edges((0, 1), (1, 2)), test_mask=mask))) == 2
    ring = edges((0, 1), (1, 2), (2, 0))
    with pytest.raises(InputError, match="edge_test_mask"):
        facts_of(Data(edge_index=ring, test_mask=mask))
    with pytest.warns(UserWarning, match="Left out 1"):
        assert len(facts_of(Data(edge_index=ring, edge_test_mask=mask))) == 2
    with pytest.raises(InputError, match="one truth value"):
        facts_of(Data(edge_index=ring, edge_test_mask=mask[:2]))


def test_plain_data_gets_numbers_or_the_given_names():
    index = EdgeIndex(edges((0, 1), (1, 2), (0, 1)).int())
    data = Data(torch.arange(4), index, edge_type=torch.tensor([1, 0, 1]))
    assert texts(KnowledgeGraph.from_pyg(data)) == {"1(0, 1)", "0(1, 2)"}
    graph = KnowledgeGraph.from_pyg(data, list("abcd"), ["r", "s"])
    assert graph.facts() == [Fact("s", "a", "b"), Fact("r", "b", "c")]
    assert type(graph.fact_member) is torch.Tensor
    assert graph.x.tolist() == [[0.0], [1.0], [2.0], [3.0]]
    assert texts(KnowledgeGraph.from_pyg(Data(edge_index=edges((0, 1))))) == {"edge(0, 1)"}


def test_hyperedges_may_be_interleaved():
    index = edges((2, 1), (0, 0), (0, 1), (1, 0), (1, 1), (2, 0))
    for data in (Data(hyperedge_index=index), HyperGraphData(edge_index=index)):
        assert texts(KnowledgeGraph.from_pyg(data)) == {"edge(0, 1, 2)", "edge(2, 0, 1)"}


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("text", {}),
        (Data(num_nodes=2), {}),
        (Data(edge_index=edges((0, -1))), {}),
        (Data(edge_index=edges((0, 2)), num_nodes=2), {}),
        (Data(edge_index=edges((0.0, 1.5))), {}),
        (Data(edge_index=edges((0, 1)), edge_type=torch.tensor([0, 0])), {}),
        (Data(edge_index=edges((0, 1)), edge_type=torch.tensor([1])), {"relations": ["r"]}),
        (Data(edge_index=edges((0, 1)), num_nodes=2), {"entities": list("abc")}),
        (Data(edge_index=edges((0, 1))), {"entities": ["a", "a"]}),
        (Data(edge_index=edges((0, 1))), {"entities": {"b": 1, "a": 0}}),
        (Data(torch.full((2, 1), torch.nan), edges((0, 1))), {}),
        (Data(hyperedge_index=edges((0, 0), (1, 0), (0, 1))), {}),
        (HeteroData(), {}),
    ],
)
def test_bad_data_is_refused(data, options):
    with pytest.raises(InputError):
        KnowledgeGraph.from_pyg(data, **options)


def library(order=1):
    data = HeteroData()
    for kind, x in [("paper", torch.ones(2, 1)), ("author", torch.full((1, 2), 2.0))][::order]:
        data[kind].x = x
    for kind, index in [
        (("author", "wrote", "paper"), edges((0, 1))),
        (("paper", "cites", "paper"), edges((1, 0))),
        (("paper", "to", "venue"), edges((0, 0))),
    ][::order]:
        data[kind].edge_index = index
    return data


def test_hetero_data_is_named_by_type_whatever_the_order():
    graph, other = (KnowledgeGraph.from_pyg(library(order)) for order in (1, -1))
    assert texts(graph) == {
        "wrote(author:0, paper:1)",
        "cites(paper:1, paper:0)",
        "paper_to_venue(paper:0, venue:0)",
    }
    assert graph.x.tolist() == [[2, 2, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]]
    assert_same(graph, other)
    assert graph.relations == other.relations


def test_hetero_data_takes_names():
    names = {"paper": ["P", "Q"], "venue": ["V", "W"]}
    graph = KnowledgeGraph.from_pyg(library(), names, {("paper", "to", "venue"): "in"})
    assert texts(graph) == {"wrote(author:0, Q)", "cites(Q, P)", "in(P, V)"}
    for entities in (["P", "Q"], {"papers": ["P", "Q"]}, {"paper": ["P"]}, {"venue": ["paper:0"]}):
        with pytest.raises(InputError):
            KnowledgeGraph.from_pyg(library(), entities)


def test_an_id_never_spills_into_the_next_node_type():
    data = library()
    data["wrote"].edge_index = edges((1, 0))
    with pytest.raises(InputError, match="'author'"):
        KnowledgeGraph.from_pyg(data)


def test_reversed_twins_are_left_out_with_a_warning():
    data, twin = ToUndirected()(library()), ("paper", "rev_wrote", "author")
    with pytest.warns(UserWarning, match="rev_wrote"):
        assert KnowledgeGraph.from_pyg(data).relations == ["cites", "paper_to_venue", "wrote"]
    with pytest.warns(UserWarning, match="rev_to"):
        assert "by(paper:1, author:0)" in KnowledgeGraph.from_pyg(data, relations={twin: "by"})


def test_networkx_graphs_of_every_kind():
    assert texts(KnowledgeGraph.from_networkx(nx.path_graph(2))) == {"edge(0, 1)", "edge(1, 0)"}
    keyed = nx.MultiDiGraph([("a", "b", "r", {}), ("a", "b", "s", {"weight": 2})])
    assert texts(KnowledgeGraph.from_networkx(keyed)) == {"r(a, b)", "s(a, b)"}
    labelled = nx.DiGraph([("a", "b", {"label": "r"})])
    labelled.nodes["a"]["x"] = 0.5
    assert texts(KnowledgeGraph.from_networkx(labelled, "label")) == {"r(a, b)"}
    assert texts(KnowledgeGraph.from_networkx(labelled, None)) == {"edge(a, b)"}
    assert KnowledgeGraph.from_networkx(labelled, None).x is None


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (nx.DiGraph([("a", "b", {"kind": "r"})]), "'kind'"),
        (nx.DiGraph([("a", "b", {"relation": "r"}), ("b", "c", {})]), "from 'b' to 'c'"),
        (nx.DiGraph([("a", "b", {"relation": float("nan")})]), "has no 'relation'"),
        (nx.DiGraph([(1, "1")]), "twice"),
        (nx.DiGraph([(Fact("r", *"abc"), "a", {"position": 0})]), "each position"),
        ([("a", "b")], "networkx"),
    ],
)
def test_an_ambiguous_network_is_refused(network, cause):
    with pytest.raises(InputError, match=cause):
        KnowledgeGraph.from_networkx(network)


def test_pykeen_both_ways():
    triples = pytest.importorskip("pykeen.triples")
    graph = KnowledgeGraph.from_facts(["s(b, a)", "r(a, 007)"], ["alone"])
    factory = graph.to_pykeen(create_inverse_triples=True)
    assert sorted(factory.triples.tolist()) == [["a", "r", "007"], ["b", "s", "a"]]
    back = KnowledgeGraph.from_pykeen(factory)
    assert_same(back, graph)
    assert back.relations == graph.relations
    test = KnowledgeGraph.from_facts(["r(007, b)"])
    assert test.to_pykeen(ids_of=graph).mapped_triples.tolist() == [[2, 1, 0]]
    with pytest.raises(UnknownNameError):
        graph.to_pykeen(ids_of=test)
    gaps = triples.TriplesFactory(torch.tensor([[5, 3, 2]]), {"a": 5, "b": 2}, {"r": 3})
    assert texts(KnowledgeGraph.from_pykeen(gaps)) == {"r(a, b)"}
    unlabelled = triples.CoreTriplesFactory(torch.tensor([[1, 0, 0]]), 3, 1)
    assert texts(KnowledgeGraph.from_pykeen(unlabelled)) == {"0(1, 0)"}


@pytest.mark.parametrize("inverse", [False, True])
def test_a_core_factory_has_no_inverse_relations(inverse):
    pytest.importorskip("pykeen.triples")
    graph = KnowledgeGraph.from_facts(["s(b, a)", "r(a, c)"])
    core = graph.to_pykeen(create_inverse_triples=inverse).to_core_triples_factory()
    back = KnowledgeGraph.from_pykeen(core)
    assert (texts(back), back.relations) == ({"0(0, 1)", "1(1, 2)"}, ["0", "1"])


def test_pykeen_refusals(monkeypatch):
    monkeypatch.setitem(sys.modules, "pykeen.triples", None)
    with pytest.raises(MissingExtraError, match="pip install"):
        KnowledgeGraph.from_facts(["r(a, b)"]).to_pykeen()
    with pytest.raises(InputError, match="'r' has 3"):
        KnowledgeGraph.from_facts(["r(a, b, c)"]).to_pykeen()
    with pytest.raises(InputError, match="TriplesFactory"):
        KnowledgeGraph.from_pykeen("UMLS")
