import json

import pytest

import refactor_kg as rk
from refactor_kg.errors import InputError, InputWarning

FACTS = [rk.Fact("pp", "A", "B"), rk.Fact("pp", "A", "C"), rk.Fact("pd", "B", "C")]
EDGE_TABLE = '"SUID","interaction","name","selected","shared interaction","shared name"\n'


@pytest.fixture
def read(tmp_path):
    def read(text, name, **options):
        (tmp_path / name).write_text(text)
        return rk.read_facts(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("sep", [" ", "\t"])
def test_a_line_of_sif_has_any_number_of_targets(read, sep):
    with pytest.warns(InputWarning, match="no edge.*line 2, 4, 5"):
        graph = read("A pp B C\nD\nB pd C\nE\nF\n".replace(" ", sep), "network.sif")
    assert graph.facts() == FACTS


def test_a_weight_is_no_target(read):
    text = "A pp B 0.5\nA pp C 1.0\nB pd C 0.1\n"
    with pytest.raises(InputError, match="weight"):
        read(text, "network.sif")
    assert (
        read(text, "network.sif", columns=("head", "relation", "tail", "weight")).facts() == FACTS
    )


def test_a_table_of_edges_has_the_ends_in_their_names(read):
    row = '"7","{0}","{1} ({0}) {2}","false","{0}","{1} ({0}) {2}"\n'
    text = EDGE_TABLE + "".join(row.format(fact.relation, *fact.entities) for fact in FACTS)
    assert read(text, "edges.csv").facts() == FACTS
    with pytest.raises(InputError, match=r"line 5.*'renamed'.*as SIF"):
        read(text + "8,pp,renamed,false,pp,renamed", "edges.csv")


def test_the_nodes_of_a_json_export_label_its_edges(read):
    nodes = [{"data": {"id": "61", "name": "A", "SUID": 61}}, {"data": {"id": "62", "name": "B"}}]
    edges = [{"data": {"id": "63", "source": "61", "target": "62", "interaction": "pp"}}]
    document = {"data": {"name": "Network"}, "elements": {"nodes": nodes, "edges": edges}}
    graph = read(json.dumps(document, indent=1), "network.cyjs")
    assert (graph.facts(), graph.labels) == ([rk.Fact("pp", "61", "62")], {"61": "A", "62": "B"})


def test_a_session_is_refused_with_the_way_to_export_it(read):
    with pytest.raises(InputError, match="as SIF"):
        read("PK", "session.cys")
