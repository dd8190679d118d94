"""Files as other tools export them, and the advice for those in doubt."""

import ast
import bz2
import io
import json
import lzma
import re
import zipfile

import pandas as pd
import pytest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.errors import InputError
from refactor_kg.io.sources import read_tables
from refactor_kg.tables.schema import Options, Schema

TRIPLES = [(f"Zoë {i}", "lives_in", f"Town {i % 7}") for i in range(24)]
TRIPLES += [(f"Zoë {i}", "likes", "Jazz") for i in range(6)]
FACTS = [rk.Fact(relation, head, tail) for head, relation, tail in TRIPLES]


def table(header, row="{h},{r},{t}", triples=TRIPLES):
    rows = (row.format(h=h, r=r, t=t, i=i) for i, (h, r, t) in enumerate(triples, 1))
    return "\n".join(filter(None, [header, *rows])) + "\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="facts.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def with_advice_followed(read, path):
    """The first option that each message offers."""
    options = {}
    for _ in range(3):
        try:
            return read(path, **options)
        except InputError as error:
            name, value = re.search(r"(\w+)=(True|\([\d'\"].*?\))", str(error)).groups()
            options[name] = ast.literal_eval(value)
    raise AssertionError(options)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (":START_ID,:END_ID,:TYPE,source", "{h},{t},{r},web"),
        (":START_ID(Person),since:int,:END_ID(Place),:TYPE", "{h},{i},{t},{r}"),
        ("?s\t?p\t?o", "<{h}>\t<{r}>\t<{t}>"),
        ("s,sLabel,p,o", "{h},x,{r},{t}"),
        ("id\tnode1\tlabel\tnode2\tnode1;label", "e{i}\t{h}\t{r}\t{t}\tx"),
        ("id,subject,predicate,object,relation_source", "{i},{h},{r},{t},x"),
        ("id,subject,predicate,object,relation", "{i},{h},{r},{t},RO:1"),
        ("Source,Target,Type,Id,Label,Weight", "{h},{t},Directed,{i},{r},1.0"),
        ("source,interaction,target", "{h},{r},{t}"),
        ("head_id:token\trelation_id:token\ttail_id:token", "{h}\t{r}\t{t}"),
        ("Source Node;Target Node;Edge Type", "{h};{t};{r}"),
        ("~id,~from,~to,~label", "{i},{h},{t},{r}"),
        ("from,to,type,source", "{h},{t},{r},web"),
        ("head,relation,object,start,end", "{h},{r},{t},1990,2000"),
        ("src,dst,relation_id,relation_type", "{h},{t},{i},{r}"),
        ("source,target,weight,relationship", "{h},{t},0.5,{r}"),
        ('"head" "relation" "tail"', '"{i}" "{h}" "{r}" "{t}"'),
        ("| head | relation | tail |\n|---|:--|---|", "| {h} | {r} | {t} |"),
        ("", "<{h}>\t<{r}>\t<{t}>."),
        ("", "<{h}>\t<{r}>\t<{t}>\t."),
    ],
)
def test_other_tools_tables_need_no_option(write, header, row):
    assert rk.read_facts(write(table(header, row))).facts() == FACTS


def workbook(**sheets):
    content, space = io.BytesIO(), 'xmlns="http://schemas.openxmlformats.org/'
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationship Id="{0}" Type="' + kind + '/{1}" Target="{2}"/>'
    links = f'<Relationships {space}package/2006/relationships">{{}}</Relationships>'
    with zipfile.ZipFile(content, "w") as book:
        root = link.format("book", "officeDocument", "xl/workbook.xml")
        book.writestr("_rels/.rels", links.format(root))
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        parts = (link.format(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", links.format("".join(parts)))
        for name, rows in sheets.items():
            text, number = '<c t="inlineStr"><is><t>{}</t></is></c>', "<c><v>{}</v></c>"
            cells = ("".join((text if str(c) == c else number).format(c) for c in r) for r in rows)
            data = "".join(f"<row>{row}</row>" for row in cells)
            sheet = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{name}.xml", sheet)
    return content.getvalue()


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


HEADER = ("head", "relation", "tail")
TEXT, RECORDS = table(",".join(HEADER)), [dict(zip(HEADER, row, strict=True)) for row in TRIPLES]
BINDINGS = [{k: {"value": v} for k, v in zip("spo", row, strict=True)} for row in TRIPLES]
FILES = {
    "le.txt": TEXT.encode("utf-16"),
    "be.txt": ("\ufeff" + TEXT).encode("utf-16-be"),
    "f.csv.bz2": bz2.compress(TEXT.encode()),
    "f.json.xz": lzma.compress(json.dumps(RECORDS, indent=1).encode()),
    "f.zip": zipped(**{"a/f.json": json.dumps(TRIPLES), "__MACOSX/._f.json": "x"}),
    "wrapped.json": json.dumps({"nodes": [{"id": 1}], "triples": RECORDS}),
    "sparql.json": json.dumps({"head": {"vars": ["s"]}, "results": {"bindings": BINDINGS}}),
    "f.xlsx": workbook(Notes=[["About"]], Facts=[["Title"], HEADER, *TRIPLES]),
    "joined.csv": table(",".join(HEADER), triples=TRIPLES[:9])
    + table("\ufeffsubject,object,predicate", "{h},{t},{r}", TRIPLES[9:]),
}


@pytest.mark.parametrize("name", FILES)
def test_other_formats_need_no_option(write, name):
    assert rk.read_facts(write(FILES[name], name)).facts() == FACTS


def test_a_workbook_keeps_whole_numbers_and_may_hold_the_nodes(write):
    path = write(workbook(E=[HEADER, (7, "r", 1.5)], N=[("id", "name"), (7, "Seven")]), "f.xlsx")
    graph = rk.read_facts(path, entities=path)
    assert (graph.facts(), graph.labels) == ([rk.Fact("r", "7", "1.5")], {"7": "Seven"})


@pytest.mark.parametrize(
    ("content", "name"),
    [(zipped(a=TEXT, b=TEXT), "f.zip"), (workbook(A=TRIPLES, B=TRIPLES), "f.xlsx")],
    ids=["zip", "xlsx"],
)
def test_no_part_of_a_file_is_left_unread_in_silence(write, content, name):
    with pytest.raises(InputError, match=r"2 files|'A', 'B'"):
        rk.read_facts(write(content, name))


@pytest.mark.parametrize("size", [8, 30])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("0,1,2", "{h},{r},{t}"),
        (",0,1,2", "{i},{h},{r},{t}"),
        ("V1,V2,V3", "{h},{r},{t}"),
        ("n.name,type(r),m.name", "{h},{r},{t}"),
        ("n.name,m.name,type(r)", "{h},{t},{r}"),
        ("source,how,target", "{h},{r},{t}"),
        ("source,target,how", "{h},{t},{r}"),
        ("", "{h},{t},{r}"),
        ("", "{h},{r},{t},0.5"),
    ],
)
def test_the_advice_works(write, header, row, size):
    path = write(table(header, row, TRIPLES[:size]))
    with pytest.raises(InputError):
        rk.read_facts(path)
    assert with_advice_followed(rk.read_facts, path).facts() == FACTS[:size]


def test_header_settles_a_doubtful_first_row_and_so_do_known_names(write):
    path = write(table("Acme,based_in,Oakby"))
    for columns in (None, (0, 1, 2)):
        with pytest.raises(InputError, match=r"line 1.*header=True.*header=False"):
            rk.read_facts(path, columns=columns)
    assert rk.read_facts(path, header=True).facts() == FACTS
    graph = rk.read_facts(path, header=False)
    assert graph.facts() == [rk.Fact("based_in", "Acme", "Oakby"), *FACTS]
    assert rk.read_facts(path, known=graph).facts() == graph.facts()
    assert rk.read_facts(write("Acme,based_in,Bath", "train.csv"), path).num_facts == 32
    assert rk.read_facts(write(TEXT), header=False).num_facts == 31


def test_relations_first_are_refused(write):
    assert with_advice_followed(rk.read_facts, write(table("", "{r},{h},{t}"))).facts() == FACTS


def test_a_separator_in_a_name_never_shifts_into_a_spare_column(write):
    for end in (",", ""):
        text = table("head,relation,tail,note", "{h},{r},{t}" + end) + "Smith, J.,likes,Jazz" + end
        with pytest.raises(InputError, match=r"line 32.*double quotes"):
            rk.read_facts(write(text))


@pytest.mark.parametrize(
    ("header", "true", "false"),
    [
        ("head,relation,tail,negated", "", "TRUE"),
        ("subject,predicate,object,label", "1", "-1"),
        ("head,relation,tail,label", "1.0", "0.0"),
        ("", "1", "-1"),
        ("head,relation,tail,qualifier", "somatic", "NOT"),
    ],
)
def test_a_row_marked_false_is_no_fact(write, header, true, false):
    path = write(table(header, "{h},{r},{t}," + true) + f"Zoë 9,likes,Jazz,{false}")
    for columns in (None, (0, 1, 2)):
        with pytest.warns(UserWarning, match=f"1 row marked as false.*line {31 + bool(header)}"):
            assert rk.read_facts(path, columns=columns).facts() == FACTS


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("source,target", "{h},{t}"),
        ("source,weight,target", "{h},{i},{t}"),
        ("Source,Target,Type,Id,Label,Weight", "{h},{t},Undirected,{i},,1"),
        ("id,source,target,description,weight,combined_degree", "x{i},{h},{t},Text {i},1.0,3"),
        ("# A graph\n# FromNodeId\tToNodeId", "{h}\t{t}"),
        ("", "{h},{t}"),
        ("", "{h},{t},{i}"),
        ("", "{h},0.{i},{t}"),
    ],
)
def test_untyped_edges_are_one_relation(write, header, row):
    edges = [("a", "edge", "b"), ("b", "edge", "c"), ("c", "edge", "a")]
    graph = with_advice_followed(rk.read_facts, write(table(header, row, edges)))
    assert graph.facts() == rk.KnowledgeGraph.from_facts(edges).facts()


def test_openke_s_count_line(write):
    assert list(map(str, rk.read_facts(write("2\n0 1 5\n1 2 6\n")).facts())) == [
        "5(0, 1)",
        "6(1, 2)",
    ]


def test_ids_that_restart_in_each_type_stay_apart(write):
    prime = "relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,y_source\n"
    prime += (
        "r,0,1,gene,TP53,NCBI,1,1,disease,Flu,MONDO\nr,2,DB1,drug,Aspirin,DB,0,1,gene,TP53,NCBI"
    )
    for graph in (
        rk.read_facts(write(prime)),
        rk.KnowledgeGraph.from_pandas(pd.read_csv(write(prime))),
    ):
        assert graph.labels == {"gene:1": "TP53", "disease:1": "Flu", "DB1": "Aspirin"}
        assert graph.types == {"gene:1": "gene", "disease:1": "disease", "DB1": "drug"}
    later = write("head,head_type,relation,tail,tail_type\n1,gene,r,DB1,drug", "test.csv")
    assert rk.read_facts(later).entities == ["1", "DB1"]
    assert rk.read_facts(later, known=graph).entities == ["gene:1", "DB1"]
    roles = write(":START_ID(Actor),:END_ID(Movie),:TYPE\nn1,n1,IN")
    actors = write("personId:ID(Actor),name,:LABEL\nn1,Keanu,Person;Star", "actors.csv")
    graph = rk.read_facts(roles, entities=actors)
    assert graph.labels == {"Actor:n1": "Keanu"}
    assert graph.types == {"Actor:n1": "Person", "Movie:n1": "Movie"}


def test_nodes_and_edges_in_one_export(write):
    text = "_id,_labels,name,type,_start,_end,_type\n"
    text += "0,:Person,Ana,x,,,\n1,:Town:Big,Bath,,,,\n,,,,0,1,IN"
    nodes = [("0", "Person", "Ana"), ("1", "Town", "Bath")]
    lines = [
        {"type": "node", "id": i, "labels": [k], "properties": {"name": n}} for i, k, n in nodes
    ]
    lines += [
        {"type": "relationship", "id": "0", "label": "IN", "start": {"id": 0}, "end": {"id": 1}}
    ]
    for path in (write(text), write("\n".join(map(json.dumps, lines)), "all.json")):
        graph = rk.read_facts(path)
        assert graph.facts() == [rk.Fact("IN", "0", "1")]
        assert (graph.labels, graph.types) == (
            {"0": "Ana", "1": "Bath"},
            {"0": "Person", "1": "Town"},
        )


@pytest.mark.parametrize(
    "nodes",
    [
        "id\tname\tkind\nQ1\tAda, Lady\tperson\nQ9\tOther\tcity",
        'Type,Label,wikidata\nperson,"Ada, Lady",Q1',
        "node_index;node_id;node_type;node_name\n0;Q1;person;Ada, Lady",
        pd.DataFrame({"name": ["Ada, Lady"], "type": "person"}, pd.Index(["Q1"], name="id")),
    ],
)
def test_tables_of_entities_and_relations(write, nodes):
    nodes = write(nodes, "nodes.txt") if isinstance(nodes, str) else nodes
    relations = write("P1,name\nP2,born in", "relations.csv")
    graph = rk.read_facts(write("Q1,P1,Q2\nQ1,P2,Q3"), entities=nodes, relations=relations)
    assert (graph.labels, graph.types) == ({"Q1": "Ada, Lady"}, {"Q1": "person"})
    assert graph.relation_labels == {"P1": "name", "P2": "born in"}
    with pytest.raises(InputError, match="no row has one of the graph's entities"):
        rk.read_facts(write("a,r,b"), entities=nodes)


def test_a_blank_name_is_reported_with_its_row_or_skipped(write):
    records = [{"head": "x"}, *RECORDS[:5], {**RECORDS[0], "tail": " "}, *RECORDS[5:]]
    path = write(json.dumps(records), "f.json")
    with pytest.raises(InputError, match=r"record 1 \(and 1 more\).*skip_bad_rows=True"):
        rk.read_facts(path)
    with pytest.warns(UserWarning, match=r"2 rows.*record 1, 7"):
        assert rk.read_facts(path, skip_bad_rows=True).facts() == FACTS
    with pytest.raises(InputError, match=r"fact 2: .*empty"):
        rk.KnowledgeGraph.from_facts([("a", "r", "b"), ("a", "r", " ")])


def test_commands_take_the_options(write, capsys):
    facts, nodes = write(table("Wer,Was,Wo") + "Zoë 1,,"), write("id,name\nTown 1,Bath", "n.csv")
    command = ["predict", str(facts), "lives_in(Zoë 0, ?)", "--entities", str(nodes)]
    for flag in ("--header", "--skip-bad-rows"):
        with pytest.raises(SystemExit):
            main(command)
        assert flag in capsys.readouterr().err
        command.append(flag)
    with pytest.raises(SystemExit):
        main([*command, "-o", str(nodes), "--overwrite"])
    assert "is an input too" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
def test_the_examples_beside_the_public_data(real_data):
    if not (folder := real_data.parent / "files").is_dir():
        pytest.skip("there are no example files")
    clean = set(rk.read_facts(folder / "clean.csv").facts())
    sizes = {"typed_ids": (3, 5), "nodes_and_edges": (2, 3), "untyped": (3, 3), "train2id": (3, 3)}
    doubtful = ("pandas_numbers", "cypher_result", "relation_last")
    for path in folder.iterdir():
        if path.stem in sizes:
            graph = rk.read_facts(path)
            assert (graph.num_facts, graph.num_nodes) == sizes[path.stem], path
        elif path.stem in doubtful:
            assert set(with_advice_followed(rk.read_facts, path).facts()) == clean, path
        elif path.stem == "unquoted_comma":
            with pytest.raises(InputError, match="line 67"):
                rk.read_facts(path)
        elif path.stem == "item_lists":
            assert len(with_advice_followed(rk.read_interactions, path)) == 9
        elif path.suffix != ".md":
            assert set(rk.read_facts(path).facts()) == clean, path


@pytest.mark.filterwarnings("ignore")
def test_public_graphs_with_blanks_and_node_tables(real_data):
    path = real_data / "extracted" / "triples.json"
    triples = [tuple(row.values()) for row in json.loads(path.read_bytes())]
    whole = rk.KnowledgeGraph.from_facts(t for t in triples if all(map(str.strip, t)))
    assert rk.read_facts(path, skip_bad_rows=True).facts() == whole.facts()
    edges, nodes = (real_data / "hetionet" / name for name in ("edges.sif", "nodes.tsv"))
    graph = rk.read_facts(edges, entities=nodes, relations=real_data / "hetionet/relations.tsv")
    assert len(graph.labels) == len(graph.types) == graph.num_nodes
    assert graph.relation_labels["CbG"] == "binds"


def test_a_header_s_words_may_be_names_further_down(write):
    assert (
        rk.read_facts(
            write(table("", triples=[*TRIPLES[:4], ("start", "next", "end"), *TRIPLES[4:]]))
        ).num_facts
        == 31
    )
    relations = write("lives_in,lives in\nP31,type\nlikes,is fond of", "relations.csv")
    assert len(rk.read_facts(write(TEXT), relations=relations).relation_labels) == 2


@pytest.mark.parametrize(("label", "cell"), [("description", "likes"), ("rid", 3), ("class", "r")])
def test_a_frame_s_middle_column_is_never_dropped(label, cell):
    frame = pd.DataFrame({"source": ["a"], label: [cell], "target": ["b"]})
    assert rk.KnowledgeGraph.from_pandas(frame).relations == [str(cell)]


def test_a_name_with_two_types_is_one_entity(write):
    path = write("head,head_type,relation,tail\nQ1,city,r,x\nQ1,capital,r,y")
    with pytest.warns(UserWarning, match="several types.*Q1"):
        assert rk.read_facts(path).types == {"Q1": "city"}


def test_a_new_kind_of_table_needs_only_a_schema(write):
    schema = Schema("a verdict", (("fact", "verdict"),))
    path = write(
        "Review\r\nVerdict;probability;Fact\r\nyes;0,5;r(a, b)\r\n;0,4;r(b, c)".encode("utf-16")
    )
    (found,) = read_tables(path, schema, Options())
    assert list(map(found.texts, found.positions())) == [["r(a, b)", "r(b, c)"], ["yes", ""]]


@pytest.mark.parametrize("header", ["u,v,weight", "e1,e2,rel"])
def test_a_short_file_s_header_shows_in_its_last_word(write, header):
    with pytest.raises(InputError, match="may be a header"):
        rk.read_facts(write(header + "\na,b,1\nb,c,2"))


def test_a_model_s_graph_vouches_for_a_first_test_fact(write):
    path = write(table("Acme,based_in,Oakby"))
    train = [("Acme", "based_in", "Town 1"), ("Zoë 1", "likes", "Oakby"), *TRIPLES]
    model = rk.LinkPredictor().fit(train, adapt=False)
    assert model.evaluate(path).mrr == model.evaluate(rk.read_facts(path, header=False)).mrr
