"""Labels and types: given, looked up, carried along and exported."""

import pickle

import networkx as nx
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

import refactor_kg as rk
from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.persistence.contents import pack_graph, unpack_graph

Graph = rk.KnowledgeGraph
FACTS = [("Q1", "P1", "Q2"), ("Q3", "P1", "Q4"), ("Q1", "to", "Q3"), ("Q2", "to", "Q5")]
LABELS = {"Q1": "Ada", "Q2": "Paris", "Q3": "Bo", "Q4": "Paris", "Q5": "Q1"}
TYPES = {"Q1": "person", "Q2": "city", "Q3": "person", "Q4": "city"}
GRAPH = (
    Graph.from_facts(FACTS)
    .with_labels(LABELS, relations={"P1": "born in"})
    .with_types(TYPES)
    .with_features({f"Q{i}": [i, -i] for i in range(1, 6)})
)


def described(graph):
    return graph.labels, graph.relation_labels, graph.types


def test_mappings_add_up_and_skip_what_the_graph_lacks():
    first = Graph.from_facts(FACTS).with_labels({" Q1": "Ada ", "Q2": 7, "Q9": "x", "P1": "born"})
    second = first.with_labels(pd.Series({"Q2": None, "Q3": "Bo"}))
    assert described(first) == ({"Q1": "Ada", "Q2": "7"}, {"P1": "born"}, {})
    assert described(second) == ({"Q1": "Ada", "Q3": "Bo"}, {"P1": "born"}, {})


def test_an_entity_and_a_relation_of_one_name_have_labels_of_their_own():
    graph = Graph.from_facts([("0", "0", "1")]).with_labels({0: "Ada"})
    assert graph.relation_labels == {}
    assert described(graph.with_labels(relations={0: "knows"}))[:2] == (
        {"0": "Ada"},
        {"0": "knows"},
    )


@pytest.mark.parametrize("mapping", [["Ada"], pd.DataFrame({"id": ["Q1"]}), {"Q1": ["a", "b"]}])
def test_what_is_no_mapping_to_texts_is_refused(mapping):
    with pytest.raises(InputError):
        GRAPH.with_types(mapping)


def test_a_name_wins_and_a_shared_label_lists_its_names():
    assert [GRAPH.entities[GRAPH.entities.index(text)] for text in ("Bo", "Q1")] == ["Q3", "Q1"]
    assert "born in(Ada, Q2)" in GRAPH
    with pytest.raises(InputError, match="shared by 'Q2', 'Q4'"):
        GRAPH.entities.index("Paris")
    with pytest.raises(UnknownNameError, match="Did you mean 'Ada'"):
        GRAPH.entities.index("Adah")


@pytest.mark.parametrize(
    "trip",
    [
        lambda graph: graph + [],  # noqa: RUF005
        lambda graph: Graph.from_facts(FACTS[:1]) + graph,
        lambda graph: Graph.__add__(*graph.split(0.25)),
        lambda graph: graph.with_entities(["Q1"]).clone(),
        lambda graph: pickle.loads(pickle.dumps(graph)),
        lambda graph: unpack_graph(pack_graph(graph)),
        lambda graph: Graph.from_pyg(graph.to_pyg()),
        lambda graph: Graph.from_pyg(graph.to_hetero()),
        lambda graph: Graph.from_networkx(graph.to_networkx()),
    ],
)
def test_everything_survives(trip):
    back = trip(GRAPH)
    assert described(back) == (LABELS, {"P1": "born in"}, TYPES)
    assert set(back.facts()) == set(GRAPH.facts())
    assert back.entities == GRAPH.entities
    assert torch.equal(back.x, GRAPH.x)


def test_added_facts_may_use_labels():
    more = GRAPH + [("Bo", "born in", "Q2"), ("Ada", "P1", "Q2"), ("Bo", "to", "new")]  # noqa: RUF005
    assert set(more.facts()) - set(GRAPH.facts()) == {
        rk.Fact("P1", "Q3", "Q2"),
        rk.Fact("to", "Q3", "new"),
    }
    assert more.num_facts == 6


def test_a_union_keeps_its_own_labels_and_another_graphs_ids_apart():
    other = Graph.from_facts([("Q1", "P1", "Bo")]).with_labels({"Q1": "A.", "Bo": "Bolivia"})
    assert (GRAPH + other).labels == LABELS | {"Bo": "Bolivia"}


def test_a_table_has_labels_and_types_after_the_facts():
    row = GRAPH.to_pandas().iloc[0]
    assert list(row.index[:3]) == ["head", "relation", "tail"]
    assert row.iloc[3:].to_dict() == {
        "head_label": "Ada",
        "head_type": "person",
        "relation_label": "born in",
        "tail_label": "Paris",
        "tail_type": "city",
    }
    assert Graph.from_pandas(GRAPH.to_pandas()).facts() == GRAPH.facts()


def test_networkx_attributes_that_are_no_text_are_no_labels():
    network = nx.path_graph(2)
    nx.set_node_attributes(network, {0: 1, 1: "one"}, "label")
    assert Graph.from_networkx(network).labels == {"1": "one"}


def test_hetero_data_is_by_type():
    data = GRAPH.to_hetero()
    assert data.validate()
    assert data.num_nodes_dict == {"person": 2, "city": 2, "entity": 1}
    assert data["person", "P1", "city"].edge_index.tolist() == [[0, 1], [0, 1]]
    assert data["city"].x[:, 0].tolist() == [2, 4]
    part = Graph.from_pyg(data.subgraph({"person": torch.tensor([1])}))
    assert set(map(str, part.facts())) == {"P1(Q3, Q4)", "to(Q2, Q5)"}
    assert "Q1" not in part.labels
    with pytest.warns(UserWarning, match="only repeat"):
        assert "rev_P1" not in Graph.from_pyg(ToUndirected()(data)).relations
    with pytest.raises(InputError, match="only facts of two entities"):
        Graph.from_facts(["r(a, b, c)"]).to_hetero()


def test_hetero_data_gives_types_and_labels():
    data = HeteroData()
    data["author"].name = ["Ada"]
    data["author"].num_nodes = 1
    data["author", "wrote", "paper"].edge_index = torch.tensor([[0], [0]])
    graph = Graph.from_pyg(data)
    assert graph.types == {"author:0": "author", "paper:0": "paper"}
    assert graph.labels == {"author:0": "Ada"}
