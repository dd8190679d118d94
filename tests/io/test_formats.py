import gzip
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.errors import InputError, MissingExtraError
from refactor_kg.facts import Fact
from refactor_kg.facts.names import clean
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.io.rdf import NAMESPACE
from refactor_kg.io.reading import read_facts
from refactor_kg.io.writing import write_facts

pytestmark = pytest.mark.filterwarnings("ignore:These .* names differ only")

AWKWARD = [
    *("NA", "007", "7", "=1+1", "5'10\"", "a\tb", "a, b", "..", "%41", "é", "a.", "#x", "-"),
    *("http://e/a", "http://e/a b", "<http://e/a>", f"{NAMESPACE}a", NAMESPACE, "_:b1"),
    *('"x"', '"x"@en', '"x"@EN', '"x" . <a:> <b:> "y"', '"x', "_:b1.0123456789abcdef"),
]
names = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), max_size=5).filter(clean)
triples = st.lists(st.builds(Fact, names, names, names), min_size=1, max_size=6)
PREFIX = "@prefix : <http://e/> .\n"


@pytest.fixture
def read(tmp_path):
    def read(*texts, suffix=".ttl", **options):
        paths = [tmp_path / f"{number}{suffix}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else (PREFIX + text).encode())
        return read_facts(*paths, **options)

    return read


@pytest.mark.parametrize("name", ["f.tsv", "f.jsonl.gz", "f.parquet", "f.nt", "f.TTL.GZ"])
@given(facts=triples)
def test_any_names_come_back(tmp_path, name, facts):
    graph = KnowledgeGraph.from_facts(facts)
    if name == "f.tsv" and set("\r\n\0") & set("".join([*graph.entities, *graph.relations])):
        with pytest.raises(InputError, match="jsonl"):
            write_facts(graph, tmp_path / name, overwrite=True)
        return
    write_facts(graph, tmp_path / name, overwrite=True)
    assert read_facts(tmp_path / name).facts() == graph.facts()


@pytest.mark.parametrize("name", ["f.nt", "f.ttl"])
def test_each_awkward_name_survives_rdf_in_each_place(tmp_path, name):
    graph = KnowledgeGraph.from_facts([(name, name, name) for name in AWKWARD])
    write_facts(graph, tmp_path / name)
    assert read_facts(tmp_path / name).facts() == graph.facts()


@pytest.mark.parametrize("name", ["f.tsv.gz", "f.csv", "f.jsonl", "f.parquet.gz"])
def test_facts_of_any_arity_come_back(tmp_path, name):
    graph = KnowledgeGraph.from_facts(["r(a, b, c)", "s(NA)", "t(007, 7)"])
    write_facts(graph, tmp_path / name)
    assert read_facts(tmp_path / name).facts() == graph.facts()


def test_a_csv_has_no_formulas_and_says_so(tmp_path):
    with pytest.warns(UserWarning, match="apostrophe"):
        write_facts(KnowledgeGraph.from_facts([("=1+1", "r", "b")]), tmp_path / "f.csv")
    assert "'=1+1,r,b" in (tmp_path / "f.csv").read_text("utf-8")


@pytest.mark.parametrize(("name", "cause"), [("f.nt", "two entities"), ("f.xlsx", "must end")])
def test_a_refused_write_keeps_the_old_file(tmp_path, name, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=cause):
        write_facts(KnowledgeGraph.from_facts(["r(a, b, c)"]), tmp_path / name, overwrite=True)
    assert (tmp_path / name).read_text() == "old"


def test_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    graph, path = KnowledgeGraph.from_facts(["r(a, b)"]), tmp_path / "f.nt"
    write_facts(graph, path)
    monkeypatch.delitem(sys.modules, "refactor_kg.io.rdf")
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    for call in (lambda: read_facts(path), lambda: write_facts(graph, path)):
        with pytest.raises(MissingExtraError, match=r'pip install "\.\[rdf\]"'):
            call()


def test_parquet_partitioned_by_relation(tmp_path):
    facts = [("a", "007", "b"), ("b", "is a/b", "c"), ("c", "007", "a")]
    frame = pd.DataFrame(facts, columns=["head", "relation", "tail"])
    frame.to_parquet(folder := tmp_path / "facts.parquet", partition_cols=["relation"])
    (folder / "_SUCCESS").touch()
    for paths in ([folder], folder.rglob("*.parquet")):
        assert set(read_facts(*paths).facts()) == {Fact(r, h, t) for h, r, t in facts}


def test_parquet_as_pandas_saves_it(tmp_path):
    frame = pd.DataFrame({"Object": ["b", "c"], "subject": ["a", "b"], "predicate": ["r", "r"]})
    plain = frame[["subject", "predicate", "Object"]].set_axis(["x", "y", "z"], axis=1)
    for variant in (
        frame.astype("category"),
        frame.set_index("subject"),
        frame.assign(notes=[[1, 2], []], more=[{"a": 1}, None], raw=[b"\xff", b""]),
        plain.set_axis([5, 2]),
        frame.map(str.encode),
        pd.concat([frame, pd.DataFrame({"subject": [" ", None]})]),
    ):
        for name in ("f.parquet", "f.parquet.gz", "f.parquet.gzip"):
            variant.to_parquet(tmp_path / name, compression="gzip")
            assert read_facts(tmp_path / name).facts() == [Fact("r", *"ab"), Fact("r", *"bc")]


@pytest.mark.parametrize(
    "entities",
    [
        {"entity_1": [1, 2], "entity_2": [2**60 + 1, None]},
        {"entities": [[1, 2**60 + 1], [2]]},
    ],
)
def test_parquet_keeps_large_numbers_exact(tmp_path, entities):
    pq.write_table(pa.table({"relation": ["r", "s"], **entities}), tmp_path / "f.pq")
    assert read_facts(tmp_path / "f.pq").facts() == [Fact("r", 1, 2**60 + 1), Fact("s", 2)]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"head": ["a", None], "relation": ["r", "r"], "tail": ["b", "c"]}, "row 1.*empty cell"),
        ({"head": [], "relation": [], "tail": []}, "no facts"),
        ({"head": [["a"]], "relation": ["r"], "tail": ["b"]}, "Column 'head'"),
        ({"Title": ["head", "a"], "1": ["relation", "r"], "2": ["tail", "b"]}, "row 0.*header"),
        ({"a": ["x"], "b": ["y"]}, "columns="),
    ],
)
def test_bad_parquet_names_the_file_and_the_cause(tmp_path, columns, cause):
    pq.write_table(pa.table(columns), tmp_path / "f.parquet")
    with pytest.raises(InputError, match=rf"f\.parquet.*{cause}"):
        read_facts(tmp_path / "f.parquet")


def test_iris_are_whole_and_different_literals_stay_apart(read):
    text = ':a :p :b, <c>, "http://e/b", "5", 5, "chat"@en, "chat"@fr, "", " " .'
    assert [fact.entities[1] for fact in read(text).facts()] == [
        *("http://e/b", "c", '"http://e/b"', '"5"'),
        *('"5"^^<http://www.w3.org/2001/XMLSchema#integer>', '"chat"@en', '"chat"@fr', '""', '" "'),
    ]
    assert read(text, literals=False).entities == ["http://e/a", "http://e/b", "c"]


def test_rdf_is_written_back_as_the_same_rdf(read, tmp_path):
    text = ':a :p "x\\n"@en, 1.50, "y", [ :q (:b _:c) ] . _:c a :d .'
    write_facts(read(text), tmp_path / "out.nt")
    before, after = (ox.Dataset(ox.parse(path=tmp_path / name)) for name in ("0.ttl", "out.nt"))
    for dataset in (before, after):
        dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    assert set(before) == set(after)


def test_blank_nodes_belong_to_their_file(read):
    first, second = "_:x :p :a . [] :p :a .", "_:x :p :b . [] :p :b ."
    assert len(read(first, second).entities) == 6
    assert (read(first) + read(second)).facts() == read(first, second).facts()
    shared = read(first, second, shared_blank_nodes=True)
    assert len(shared.entities) == 5
    assert ("_:x", "http://e/p", "http://e/b") in shared


def test_blank_nodes_keep_their_names_through_a_split(read, tmp_path):
    graph = read("_:x :p :a, :b, [ :q :a, :b ] .")
    paths = [tmp_path / "train.nt", tmp_path / "test.ttl"]
    for part, path in zip(graph.split(0.4), paths, strict=True):
        write_facts(part, path)
    assert set(read_facts(*paths).facts()) == set(graph.facts())


def test_rdf_as_people_save_it(read):
    text = '_:1 <e:p> "é" .\n_:1 <e:p> <e:b> .\n'
    expected = read(text.encode(), suffix=".nt").facts()
    messy = "\ufeff# A comment\n\n" + 2 * text
    for ending in ("\r\n", "\r"):
        assert read(messy.replace("\n", ending).encode(), suffix=".NT").facts() == expected
    assert read(gzip.compress(text.encode()), suffix=".ttl.gz").facts() == expected
    assert read(text.encode("utf-16"), encoding="utf-16").facts() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (":a :p :b .\n:a :p x:c .", "line 3: this isn't valid Turtle.*prefix"),
        (":a :p :b {| :q :c |} .", "triple inside a triple"),
        ("<http://e/a :p :b .\n:c <http://e/p> :d :e .", "closing >"),
        ("# Nothing", "no facts"),
    ],
)
def test_bad_rdf_names_the_place_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"0\.ttl.*{cause}"):
        read(text)


def test_rdf_as_it_is_published(read):
    text = '<http://e/100%> <e:p> "x"@zh-classical <e:g> .\n<e:a> <e:p> "a\0b\rc" .\n'
    assert read(text.encode(), suffix=".nq").facts() == [
        Fact("e:p", "http://e/100%", '"x"@zh-classical'),
        Fact("e:p", "e:a", r'"a\u0000b\rc"'),
    ]


@pytest.mark.parametrize("literals", [True, False])
def test_rdf_has_labels_and_types(read, literals):
    text = """@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        :a a <http://www.w3.org/2002/07/owl#NamedIndividual>, :Poet, :Person ; :p :b .
        :a rdfs:label "Adèle"@fr, "Ada"@en-GB . :b a :Person . :p rdfs:label "knows" ."""
    graph = read(text, literals=literals)
    assert graph.labels["http://e/a"] == "Ada"
    assert graph.relation_labels == {"http://e/p": "knows"}
    assert graph.types == dict.fromkeys(["http://e/a", "http://e/b"], "http://e/Person")
    assert graph.num_facts == 5 + 3 * literals


@pytest.mark.parametrize("name", ["f.tsv", "f.csv", "f.jsonl", "f.parquet", "f.nt", "f.ttl"])
def test_labels_and_types_come_back(tmp_path, name):
    is_rdf = name in ("f.nt", "f.ttl")
    for facts in (["r(1, b)", "s(b, c)"], ["r(1, b, c)", "s(b)"])[: 2 - is_rdf]:
        graph = KnowledgeGraph.from_facts(facts).with_types({"1": "big city", "c": "e:T"})
        graph = graph.with_labels({"1": 'The "one", Zoë', "b": "B"}, relations={"s": "says"})
        write_facts(graph, tmp_path / name, overwrite=True)
        for copy in (read_facts(tmp_path / name), KnowledgeGraph.from_pandas(graph.to_pandas())):
            for part in ("labels", "types", "relation_labels"):
                assert getattr(copy, part) == getattr(graph, part)
            assert copy.facts() == graph.facts()
