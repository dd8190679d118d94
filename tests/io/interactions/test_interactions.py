import csv
import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.errors import InputError
from refactor_kg.facts.names import clean
from refactor_kg.io.interactions.item_tables import read_catalogue, read_items
from refactor_kg.models.recommending.interaction_graph import InteractionGraph

PAIRS = [["ann", "007"], ["NA", "Up, Up"], ["ann", "7"]]


def pairs_in(source, **options):
    rows = rk.read_interactions(source, **options).rows
    return [rows.cells(row) for row in range(len(rows))]


@pytest.fixture
def write(tmp_path):
    def write(text, name="likes.csv"):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "ann\t007\nNA\tUp, Up\nann\t7",
        '\ufeffUser,Item\r\nann,007\r\n\r\n,\r\n NA ,"Up, Up"\r\nann,7,\r\n',
        "Shop export\nCreated;2024\n\nProduct ID;day;customer_id\n007;1;ann\nUp, Up;;NA\n7;2;ann\n",
        "sep=|\nuserId|movieId\nann|007\nNA|Up, Up\nuserId|movieId\nann|7\n",
        "user\titem\tartist\nann\t007\tx\nNA\tUp, Up\tx\nann\t7\tx\n",
    ],
)
@pytest.mark.parametrize("name", ["likes.csv", "LIKES.TXT.gz"])
def test_files_as_people_save_them(write, text, name):
    assert pairs_in(write(text, name)) == PAIRS


def test_other_sources(write):
    lines = '{"item": "007", "user": "ann", "tags": []}\n\n{"user": "NA", "item": "Up, Up"}\n'
    assert pairs_in(write(lines + '{"user": "ann", "item": 7}', "a.jsonl")) == PAIRS
    assert pairs_in(PAIRS) == pairs_in(pd.DataFrame(PAIRS)) == PAIRS
    assert pairs_in(pd.DataFrame(PAIRS, columns=["who", "item"])[["item", "who"]]) == PAIRS
    assert pairs_in(pd.DataFrame({"user": [1, None], "item": [2, None]})) == [["1", "2"]]


def test_columns_pick_by_name_or_position(write):
    assert pairs_in(write("what,n,who\nx,1,ann\n"), columns=("who", "what")) == [["ann", "x"]]
    assert pairs_in(write("x,1,ann\n"), columns=(2, 0)) == [["ann", "x"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("user,item\n", "no interactions"),
        ("user,item\nann,x\nbob\n", "line 3.*too short"),
        ("user,item\nann,x\n,y\n", "line 3.*empty cell"),
        ("user,item\nann,Up, Up\n", "line 2.*more than 2 cells"),
        ("1,2,500\n1,3,40\n", r"line 1.*columns=\(0, 1\)"),
        ("person,item\nann,x\n", "may be a header"),
        ("name,title\nann,x\n", "may be a header"),
        ("who,what\n1,2\n1,3\n", "may be a header"),
        ("ann,x\nuser,item\nann,y\n", "line 2.*rows above"),
        ("customer,buyer,item\n1,ann,x\n", "two ways"),
        ('user,item\nann,"x\nbob,y\n', "line 2.*double quote"),
    ],
)
def test_doubt_gets_a_message(write, text, message):
    with pytest.raises(InputError, match=message):
        rk.read_interactions(write(text))


@pytest.mark.parametrize("source", [["ab"], [("a", "b", "c")], [("a", None)], {"a": "b"}, 3])
def test_other_things_are_no_pairs(source):
    with pytest.raises(InputError):
        rk.read_interactions(source)


names = st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), min_size=1).map(clean)


@given(st.lists(st.lists(names.filter(bool), min_size=2, max_size=2), min_size=1), st.data())
def test_what_csv_writes_is_read_back(tmp_path, pairs, data):
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=data.draw(st.sampled_from(",;\t")))
        writer.writerows([["user", "item"], *pairs])
    assert pairs_in(tmp_path / "a.csv") == pairs


def test_a_list_of_items(write):
    assert read_items(write('\ufeffItem\r\nUp, Up\r\n\r\n"a, b"\r\n')) == ["Up, Up", "a, b"]


@pytest.mark.parametrize(
    "text",
    [
        'title,year\nLegend,1985\n"Up, Up",\n',
        "year;Movie\n1985;Legend\n2009;Up, Up\n",
        "item\ttitle\nLegend\tx\nUp, Up\ty\n",
        "# Exported: 2024-01-01\nFilms\n\ntitle;year\nLegend;1985\nUp, Up;2009\n",
        "Title\nLegend\nUp, Up\n",
    ],
)
def test_a_table_of_items_gives_its_items_column(write, text):
    assert read_items(write(text)) == ["Legend", "Up, Up"]


def test_commas_in_a_list_of_items_stay_in_the_names(write):
    for names in (["I, Robot", "Me, Too"], ["Game, The"], ["10,000 BC", "Up"]):
        assert read_items(write("\n".join(names))) == names


@pytest.mark.parametrize("text", ["Legend,1985\n", "Titel;Jahr\nUp;2009\n", "sku,title\n1,Up\n"])
def test_a_table_without_one_column_of_items_is_refused(write, text):
    with pytest.raises(InputError, match="Head it with 'item'"):
        read_items(write(text))


def test_a_catalogue_keeps_its_cells_as_typed(write):
    text = "Export\n;Titel;tag;by\n0;007;NA;\n1;Up, Up;;Ann\n"
    facts = {rk.Fact("tag", "007", "NA"), rk.Fact("by", "Up, Up", "Ann")}
    assert set(read_catalogue(write(text), "titel").facts()) == facts
    assert read_items(write(text.removeprefix("Export\n")), key="titel") == ["007", "Up, Up"]
    with pytest.raises(InputError, match="no header has 'title'"):
        read_catalogue(write(text), "title")


def test_parquet_reads_like_its_frame(tmp_path):
    frame = pd.DataFrame({"day": [5, 3], "item": ["007", "NA"], "user": [1, 2]})
    frame.to_parquet(tmp_path / "log.parquet")
    rows = rk.read_interactions(tmp_path / "log.parquet").rows
    assert [rows.texts[code] for code in rows.code.tolist()] == ["1", "007", "2", "NA"]


def test_an_unknown_header_is_never_read_in_silence(write):
    names = [first + second for first in "abcdefgh" for second in "ijklmnop"]
    rows = [f"{user},{item}" for user in names for item in ("Up", "Heat")]
    few, many = (write("\n".join(["Kunde,Ware", *rows[:n]]), f"{n}.csv") for n in (4, 99))
    graph = rk.KnowledgeGraph.from_facts([])
    for path in (few, many):
        with pytest.raises(InputError, match=r"line 1.*may be a header.*header=True"):
            InteractionGraph.join(rk.read_interactions(path), graph, None)
        for header in (True, False):
            pairs = rk.read_interactions(path, header=header)
            assert ("Ware" in pairs.rows.cells(0)) != header
            InteractionGraph.join(pairs, graph, None)


@pytest.mark.parametrize("sep", " \t,")
def test_a_list_of_items_per_user_loses_none(write, sep):
    path = write("u0 1 2 3\nu1 2 4\nu2 1 3 4 5\n".replace(" ", sep))
    with pytest.raises(InputError, match="lists=True") as refusal:
        rk.read_interactions(path)
    assert "columns=" not in str(refusal.value)
    expected = [[f"u{i}", item] for i, items in enumerate(["123", "24", "1345"]) for item in items]
    assert pairs_in(path, lists=True) == expected


def test_other_tools_interactions(write):
    assert pairs_in(write("user_id:token\titem_id:token\n1\t2\n")) == [["1", "2"]]
    assert pairs_in(write("user_name,user_id,item\nann,1,2\n")) == [["1", "2"]]
    assert pairs_in(write("user,item\n1,2\nitem,user\n4,3\n")) == [["1", "2"], ["3", "4"]]
    assert pairs_in(write("user,item\nreader,book\n")) == [["reader", "book"]]
    with pytest.warns(UserWarning, match="line 2"):
        assert pairs_in(write("user,item\n1,\n3,4\n"), skip_bad_rows=True) == [["3", "4"]]


def test_items_come_from_json_lines_too(write):
    lines = '{"year": 1, "title": "007"}\n{"title": 1.50}'
    assert read_items(write(lines, "items.jsonl")) == ["007", "1.50"]
