"""Files as language models, R and reviewers leave them."""

import json

import pytest

import refactor_kg as rk
from refactor_kg.errors import InputError, InputWarning
from refactor_kg.io.sources import read_tables
from refactor_kg.tables.schema import Options, Schema

TRIPLES = [("Ada", "born_in", "Paris (TX)"), ("Bob", "knows", "Ada"), ("Cy", "knows", "Bob")]
FACTS = [rk.Fact(relation, head, tail) for head, relation, tail in TRIPLES]


def lines(row):
    return "".join(f"{row.format(*triple, i=i)}\n" for i, triple in enumerate(TRIPLES, 1))


@pytest.fixture
def write(tmp_path):
    def write(text, name="facts.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        f"```csv\n{lines('{},{},{}')}```\n",
        f"```csv\n{lines('{},{},{}')}",
        f"| **Subject** | Predicate | Object |\n|---|---|---|\n{lines('| **{}** | `{}` | {} |')}",
        lines("({}, {}, {})"),
        lines('("{}", "{}", "{}"),'),
        lines("['{}', '{}', '{}']"),
        lines('{1}({0}, "{2}").'),
        "Objekt;Subjekt;Prädikat\n" + lines("{2};{0};{1}"),
        "头实体,关系,尾实体\n" + lines("{},{},{}"),
        '"head","relation","tail"\n' + lines('"{i}7","{}","{}","{}"'),
        "head\trelation\ttail\n" + lines("{i}7\t{}\t{}\t{}"),
        ",head,relation,tail\n" + lines("{i},{},{},{}"),
    ],
)
def test_what_surrounds_the_names_is_no_part_of_them(text, write):
    assert rk.read_facts(write(text)).facts() == FACTS


@pytest.mark.parametrize("row", ["{i}. {}, {}, {}", "- {} | {} | {}", "{i}) ({}, {}, {})"])
def test_a_list_loses_its_markers(row, write):
    with pytest.warns(InputWarning, match="read as a list"):
        assert rk.read_facts(write(lines(row))).facts() == FACTS


@pytest.mark.parametrize("head", ["1. FC", "(R)-x", "f(x)", "[a]", "**a**"])
def test_names_that_only_resemble_markup_stay(head, write):
    graph = rk.read_facts(write(f"{head},r,b (c)\n{head},r,d (e)\n"))
    assert graph.facts() == [rk.Fact("r", head, "b (c)"), rk.Fact("r", head, "d (e)")]


@pytest.mark.parametrize(
    ("name", "body"), [("a.md", lines("{},{},{}")), ("a.json", f"{json.dumps(TRIPLES)}\n")]
)
def test_prose_around_fences_is_left_out(name, body, write):
    path = write(f"Sure, here, you go:\n```\n{body}```\nMore, or fewer, triples?\n", name)
    with pytest.warns(InputWarning, match=f"line 1, {body.count('\n') + 4}"):
        assert rk.read_facts(path).facts() == FACTS


def test_a_fence_in_a_quoted_cell_is_text(write):
    text = "head,relation,tail,note\n" + lines('{},{},{},"see\n```\ncode\n```\n"')
    assert rk.read_facts(write(text)).facts() == FACTS


def test_a_closing_fence_is_no_item(write):
    path = write("```\n| item | year |\n|--|--|\n| Alien | 1979 |\n| Up | 2009 |\n```\n")
    (table,) = read_tables(path, Schema("an item", (("item",),)), Options())
    assert table.frame().to_numpy().tolist() == [["Alien", "1979"], ["Up", "2009"]]


def test_a_comma_under_numeric_heads_is_no_row_number(write):
    with pytest.raises(InputError, match=r"line 2 .*double quotes.*start the header"):
        rk.read_facts(write("head,relation,tail\n1,in,Paris, France\n2,in,Rome, Italy\n"))
    with pytest.raises(InputError, match="double quotes"):
        rk.read_interactions(write("user,item\n1,Thing, The\n2,Fly, The\n"))


def test_a_column_of_labels_holds_no_relations(write):
    path = write("item,itemLabel,award\nQ1,Ada,Q5\nQ2,Bob,Q5\n")
    with pytest.raises(InputError, match="may be a header"):
        rk.read_facts(path)
    with pytest.raises(InputError, match="can't tell"):
        rk.read_facts(path, header=True)
    assert rk.read_facts(path, columns=("item", "award")).labels == {"Q1": "Ada", "Q2": "Bob"}


def test_kgtk_labels_lose_their_language(write):
    text = "node1\tlabel\tnode2\tnode1;label\nQ1\tP31\tQ5\t'O\\'Hara'@en|'OH'@de\n"
    assert rk.read_facts(write(text)).labels == {"Q1": "O'Hara"}


@pytest.mark.parametrize(
    ("column", "kept", "dropped"),
    [
        ("label", "positive", "negative"),
        ("is_true", "WAHR", "FALSCH"),
        ("negated", "FAUX", "VRAI"),
        ("verdict", "yes", ""),
    ],
)
def test_rows_that_are_not_confirmed_are_left_out(column, kept, dropped, write):
    path = write(f"head,relation,tail,{column}\na,r,b,{kept}\nb,r,c,{dropped}\n")
    with pytest.warns(InputWarning, match="line 3"):
        assert rk.read_facts(path).facts() == [rk.Fact("r", "a", "b")]


def test_an_unknown_verdict_is_not_taken_for_yes(write):
    with pytest.raises(InputError, match="neither true nor false"):
        rk.read_facts(write("head,relation,tail,verdict\na,r,b,nein\n"))


def test_known_names_lose_a_spreadsheets_apostrophe(write):
    known = rk.KnowledgeGraph.from_facts([("-5", "=r", "'+1"), ("+1", "=r", "a")])
    graph = rk.read_facts(write("head,relation,tail\n'-5,'=r,'+1\n"), known=known)
    assert graph.facts() == [rk.Fact("=r", "-5", "'+1")]


def test_cytoscape_keeps_its_edges_under_data(write):
    edges = [{"data": {"source": h, "interaction": r, "target": t}} for h, r, t in TRIPLES]
    document = {"elements": {"nodes": [{"data": {"id": "Ada"}}], "edges": edges}}
    assert rk.read_facts(write(json.dumps(document), "network.json")).facts() == FACTS


@pytest.mark.parametrize("spelling", ["O\u2019Hara", "O'Hara.", "\uff2f'Hara"])
def test_a_restyled_name_is_reported_and_can_be_merged(spelling, write):
    with pytest.warns(UserWarning, match="names differ only"):
        graph = rk.read_facts(write(f"a,r,O'Hara\nb,r,O'Hara\nc,r,{spelling}\n"))
    assert graph.rename(graph.lookalikes()).entities == ["a", "O'Hara", "b", "c"]


@pytest.mark.parametrize("ending", [b"\r", b"  \n"])
def test_an_editor_turns_no_label_into_a_fact(ending, tmp_path):
    graph, path = rk.KnowledgeGraph.from_facts(TRIPLES), tmp_path / "facts.nt"
    rk.write_facts(graph.with_labels({"Cy": "Cyrus"}), path)
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    assert (rk.read_facts(path).facts(), rk.read_facts(path).labels) == (FACTS, {"Cy": "Cyrus"})
