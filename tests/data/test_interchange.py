import sys

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData
from torch_geometric.transforms import RemoveIsolatedNodes, ToUndirected

from refactor_kg.data import Fact, KnowledgeGraph
from refactor_kg.errors import InputError, MissingExtraError, UnknownNameError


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


def test_pykeen_refusals(monkeypatch):
    monkeypatch.setitem(sys.modules, "pykeen.triples", None)
    with pytest.raises(MissingExtraError, match="pip install"):
        KnowledgeGraph.from_facts(["r(a, b)"]).to_pykeen()
    with pytest.raises(InputError, match="'r' has 3"):
        KnowledgeGraph.from_facts(["r(a, b, c)"]).to_pykeen()
    with pytest.raises(InputError, match="TriplesFactory"):
        KnowledgeGraph.from_pykeen("UMLS")
