import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.errors import InputError
from refactor_kg.facts import Fact
from refactor_kg.io.reading import read_facts

CLEAN = "Ada\tborn_in\tSão Paulo\n007\tknows\tNA\n"
FACTS = [Fact("born_in", "Ada", "São Paulo"), Fact("knows", "007", "NA")]
HEADER = "head\trelation\ttail\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="facts.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_facts(path, **options).facts()

    return read


MANY = "".join(f"w{i};grape;g{i % 3}\nw{i};colour;c{i % 2}\n" for i in range(15))


def test_a_header_in_unknown_words_is_no_silent_fact(read):
    with pytest.raises(InputError, match=r"may be a header.*from_table"):
        read("Wein;Eigenschaft;Wert\n" + MANY)
    assert read("Wein;Eigenschaft;Wert\n" + MANY, columns=["Wein", "Eigenschaft", "Wert"]) == read(
        MANY
    )
    assert len(read("a;b;c\n" + MANY + "d;e;f\n")) == 32  # The first is not the only loner.


def test_a_row_of_totals_is_refused_but_a_firm_called_total_is_not(read):
    with pytest.raises(InputError, match=r"line 31.*totals"):
        read(MANY + "Total;30;1.234,5\n")
    assert read(MANY + "Total;founded;1924\n")[-1] == Fact("founded", "Total", "1924")
    assert read(MANY + "2024;total;17\n")[-1] == Fact("total", "2024", "17")


SAVED_FORMS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "decomposed": CLEAN.replace("ã", "a\u0303"),
    "padded": CLEAN.replace("\t", " \t "),
    "quoted": '"Ada"\t"born_in"\t "São Paulo" \n"007"\tknows\t"NA"\n',
    "blank rows": "\n\t\t\n" + CLEAN.replace("\n", "\n \n\t\t\t\t\n"),
    "trailing separator": CLEAN.replace("\n", "\t\n"),
    "duplicates": CLEAN + CLEAN,
    "header": HEADER + CLEAN,
    "joined files": HEADER + CLEAN + HEADER + CLEAN,
    "title": "My facts\nExported\t2024\n\n" + HEADER + CLEAN,
    "other order": "Object\tn\t SUBJECT\tPredicate\nSão Paulo\t\tAda\tborn_in\nNA\t2\t007\tknows",
    "source as an extra": "head\trelation\ttail\tsource\n" + CLEAN.replace("\n", "\tweb\n"),
    "long note": "head\trelation\ttail\tnote\n" + CLEAN.replace("\n", '\t"two\nlines"\n'),
    "Excel's hint": "sep=\t\n" + CLEAN,
}


@pytest.mark.parametrize("sep", "\t,;")
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(read, form, sep):
    assert read(SAVED_FORMS[form].replace("\t", sep)) == FACTS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (gzip.compress(CLEAN.encode()), {"name": "FACTS.TSV.GZ"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("\t", "~"), {"sep": "~"}),
        ('Ada  born_in "São Paulo"\n007 knows   NA\n', {"sep": " "}),
        (CLEAN.replace("\n", "\t0.5\n"), {"columns": (0, 1, 2)}),
        (HEADER + CLEAN, {"columns": (0, 1, 2)}),
        (CLEAN.replace("\n", "\t0.5\n"), {"columns": ("head", "relation", "tail", "weight")}),
        ("Ada,São Paulo,born_in\n007,NA,knows", {"columns": ("head", "tail", "relation")}),
        ("a\ttitle\trow\nWho\tDid\tWhat\n" + CLEAN, {"columns": ("who", "did", "what")}),
    ],
)
def test_options(read, content, options):
    assert read(content, **options) == FACTS


@pytest.mark.parametrize(
    "name", ["5'10\"", '"Weird Al" Yankovic', '"Paris"@en', "a, b, c; d; e", "null", "#1", "fact"]
)
def test_awkward_names_in_unquoted_cells(read, name):
    assert read(f"{name}\tr\tb\nc\tr\t{name}\n") == [Fact("r", name, "b"), Fact("r", "c", name)]


def test_quotes_can_be_literal_or_trusted(read):
    content = 'a\tr\t"b\nc\tr\td"\n'
    assert read(content, quoted=False) == [Fact("r", "a", '"b'), Fact("r", "c", 'd"')]
    assert read(content, quoted=True) == [Fact("r", "a", "b\nc\tr\td")]


@pytest.mark.parametrize(
    ("content", "line", "cause", "remedy"),
    [
        ("", 1, "empty", ""),
        (HEADER, 1, "no facts", ""),
        ("fact\tscore\n", 1, "no facts", ""),
        ("fact\tscore\nr(a)\t1\nTotal\t1\n", 3, "expected '\\('", ""),
        (CLEAN + "\na\tr\n", 4, "short", "sep="),
        (CLEAN + "a\t \tb\n", 3, "empty cell", "Fill"),
        ('a,r,"b\nc,r,d\n', 1, "quote", "quoted=False"),
        (CLEAN + '"a\tr\t"b"\n', 3, "quote", "quoted=False"),
        ('a,r,b\na,r,"c\nd,r,5\'10"\n', 2, "quote", "quoted=True"),
        ('a,r,"two\nlines"\nb,r\n', 3, "short", ""),
        (CLEAN + "a\tr\tb\t0.5\n", 3, "more than 3 cells", "columns="),
        ("head,relation,tail\na,r,Smith, John\n", 2, "more than 3 cells", "double quotes"),
        (("a\tr\tb\r\n" + CLEAN).encode("cp1252"), 2, "UTF-8", "encoding="),
        ("a\tr\tb\n".encode("utf-16-le"), 1, "UTF-8", "encoding="),
        ("a,b;r;c,d\n", 1, "separated by", "sep="),
        (CLEAN + HEADER + CLEAN, 3, "looks like a header", "header=True"),
        ("name\thow\ttitle\n" + CLEAN, 1, "header or a fact", "header=True"),
        ("head,tail,relation,subject,object\na,b,c,d,e", 1, "two ways", "columns="),
        ("head,relation,tail,tail\na,b,c,d", 1, "two columns", "Rename"),
        ("fact\nr(a, b)\nr(a, c\n", 3, "column 7", ""),
    ],
)
def test_errors_give_file_line_cause_and_remedy(read, content, line, cause, remedy):
    with pytest.raises(InputError, match=rf"facts\.txt, line {line}\b.*{cause}.*{remedy}"):
        read(content)


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "quads"},
        {"sep": "::"},
        {"encoding": "klingon"},
        {"columns": "head"},
        {"columns": (0,)},
        {"header": 0},
        {"name": "facts.zip"},
        {"name": "facts.xz"},
        {"columns": (0, 1, 7)},
        {"columns": ("a", "b", "c")},
        {"name": "facts.xlsx"},
        {"name": "facts.parquet"},
        {"name": "facts.ttl.gz"},
        {"name": "facts.tsv.gz"},
    ],
    ids=str,
)
def test_bad_options_and_other_formats_are_refused(read, options):
    with pytest.raises(InputError):
        read(CLEAN, **options)


def test_paths_that_are_not_files_are_refused(tmp_path):
    for paths in ([], [tmp_path], [tmp_path / "absent.tsv"], [None]):
        with pytest.raises(InputError):
            read_facts(*paths)


def test_lookalike_names_stay_distinct_with_a_warning(read):
    with pytest.warns(UserWarning, match="'New York', 'new  york'"):
        assert len(read("a\tin\tNew York\na\tin\tnew  york\n")) == 2


@pytest.mark.parametrize("header", ["", "Title\nRelation,first,second,third\n"])
def test_nary_rows_may_be_padded(read, header):
    facts = read(header + 'degree,ada,"U, C",maths\nperson,ada,,\n', layout="nary")
    assert facts == [Fact("degree", "ada", "U, C", "maths"), Fact("person", "ada")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("r,a", "arity 1 here"), ("s", "short"), ("s,,b", "empty"), ("s" + ",a" * 257, "limit")],
)
def test_nary_errors(read, row, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(f"r,a,b\n{row}\n", layout="nary")


def test_several_files_make_one_graph(tmp_path):
    paths = [tmp_path / name for name in ("a.tsv", "b.csv", "c.jsonl")]
    for path, content in zip(paths, [CLEAN, "NA,r,Ada", '\n{"fact": "r(a)"}'], strict=True):
        path.write_text(content, encoding="utf-8")
    assert read_facts(*paths[:2]).facts() == [*FACTS, Fact("r", "NA", "Ada")]
    with pytest.raises(InputError, match=r"c\.jsonl, line 2: .* at .*b\.csv, line 1"):
        read_facts(*paths)


def test_json_lines_in_every_form(read):
    lines = [
        '\ufeff{"Object": 1.50, "predicate": "r", "subject": 7, "note": {"a": null}}',
        '{"relation": "s", "entities": ["a", 1e3, true]}',
        "",
        '{"fact": "t(a)", "entity": "a", "score": NaN}',
        '["a", "r", "b"]',
    ]
    facts = read("\r\n".join(lines), name="facts.JSONL")
    assert list(map(str, facts)) == ["r(7, 1.50)", "s(a, 1e3, true)", "t(a)", "r(a, b)"]
    assert read('["s", "a", "b", "c"]', name="f.jsonl", layout="nary") == [Fact("s", *"abc")]


@pytest.mark.parametrize(
    "line",
    [
        '{"head": "a"',
        '{"head": "a", "relation": "r"}',
        '{"head": "a", "relation": "r", "tail": null}',
        '{"head": "a", "relation": "r", "tail": ["b", "c"]}',
        '{"head": "a", "relation": "r", "tail": "b", "tail": "c"}',
        '{"relation": "s", "entities": []}',
        '{"fact": "r(a, ?)"}',
        '["a", "r"]',
        '["a", "r", "b", "c"]',
        '["a", "r", "\\ud800"]',
        "null",
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_bad_json_lines_are_located(read, line):
    with pytest.raises(InputError, match=r"facts\.jsonl, line 2: "):
        read(f'["a", "r", "b"]\n{line}\n', name="facts.jsonl")


names = st.text("ab \t\n,;\"'()\\é", min_size=1, max_size=6).filter(str.strip)
triples = st.lists(st.builds(Fact, names, names, names), min_size=1, max_size=6, unique=True)


def as_csv(rows, sep):
    text = io.StringIO()
    csv.writer(text, delimiter=sep).writerows(rows)
    return text.getvalue()


@pytest.mark.filterwarnings("ignore:These .* names differ")
@given(triples, st.sampled_from("\t,;"))
def test_what_the_standard_writers_write_reads_back(read, facts, sep):
    rows = [("relation", "head", "tail"), *((fact.relation, *fact.entities) for fact in facts)]
    assert read(as_csv(rows, sep), quoted=True) == facts
    assert read(as_csv([("fact", "score"), *((fact, 0.5) for fact in facts)], sep)) == facts
    objects = (json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    assert read("\n".join(objects), name="facts.jsonl") == facts


@pytest.mark.parametrize("folder", ["grail", "transductive", "nary", "ingram", "ilpc-small"])
def test_public_files_agree_with_the_csv_module(real_data, folder):
    paths = sorted((real_data / folder).rglob("*.txt"))
    assert paths
    for path in paths:
        with path.open(newline="", encoding="utf-8") as file:
            expected = list(dict.fromkeys(map(tuple, csv.reader(file, delimiter="\t"))))
        graph = read_facts(path, layout="nary" if folder == "nary" else "triples")
        rows = graph.to_pandas().fillna("").to_numpy().tolist()
        assert [tuple(filter(None, row)) for row in rows] == expected, path


def test_names_that_resemble_a_header_are_still_facts(read):
    assert len(read("relation,a,b\nrelation,c,d\n", layout="nary")) == 2
    assert len(read("e1,r1,e2\ne3,r2,e4\n")) == 2
    assert len(read("source,feeds,target\nriver,feeds,lake\n")) == 2


def test_stray_quotes_never_merge_nary_rows(read):
    with pytest.raises(InputError, match=r"line 1: .*quote"):
        read('r,a,b,"c\ns,d"\n', layout="nary")


def test_long_files_keep_every_name_and_line_number(read):
    # The cells of two lines shift the rows, so that some straddle the batches that are read.
    tails = [f"two\nlines {i}" if i < 3000 and i % 3 else f"e{i * i % 7919}" for i in range(9000)]
    facts = [Fact(f"r{i % 7}", f"e{i}", tail) for i, tail in enumerate(tails)]
    content = as_csv([(f.entities[0], f.relation, f.entities[1]) for f in facts], ",")
    assert read(content) == facts
    with pytest.raises(InputError, match="line 11001: "):
        read(content + "short,row")


@pytest.mark.parametrize("header", ["h,r,t", "S,P,O"])
def test_initials_are_a_header(header, tmp_path):
    (tmp_path / "facts.csv").write_text(f"{header}\nada,born_in,london\n")
    assert list(map(str, read_facts(tmp_path / "facts.csv").facts())) == ["born_in(ada, london)"]


@pytest.mark.parametrize("columns", [(1, 0, 2), (0, 2, 1)])
def test_relations_in_another_column_are_noticed(read, columns):
    triples = [("ada", "knows", "bob"), ("bob", "knows", "cy"), ("cy", "likes", "ada")]
    content = "\n".join("\t".join(triple[i] for i in columns) for triple in triples)
    with pytest.raises(InputError, match=", ".join(map(str, columns))):
        read(content)
    assert read(content, columns=columns) == [Fact(r, h, t) for h, r, t in triples]
    assert len(read(content, columns=(0, 1, 2))) == 3


def test_numbers_that_agree_by_chance_are_no_misplaced_relations(read):
    assert len(read("100 0 1\n100 1 0\n100 2 7\n", sep=" ")) == 3
