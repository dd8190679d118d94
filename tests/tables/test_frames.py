import pandas as pd
import pytest

from refactor_kg.errors import InputError
from refactor_kg.facts import Fact
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.io.reading import read_facts


def texts(graph):
    return [str(fact) for fact in graph.facts()]


@pytest.mark.parametrize("facts", [["r(NA, 007)", "s(7, null)"], ["r(a, b, c)", "s(7)"], []])
def test_frames_round_trip(facts):
    assert texts(KnowledgeGraph.from_pandas(KnowledgeGraph.from_facts(facts).to_pandas())) == facts


@pytest.mark.parametrize("facts", [["r(NA, 007)"], ["r(a, b, c)", "s(7)"]])
def test_a_saved_frame_reads_back(tmp_path, facts):
    KnowledgeGraph.from_facts(facts).to_pandas().to_csv(tmp_path / "facts.csv")
    assert texts(read_facts(tmp_path / "facts.csv")) == facts


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"Target": [8.0, None], "n": [0.5, None], "source": [7, None], "relation": ["r", ""]}, {}),
        ({"a": [7], "b": pd.Categorical(["r"]), "c": pd.array([8], dtype="Int64")}, {}),
        ({"c": [8], "b": ["r"], "a": [7]}, {"columns": ("a", "b", "c")}),
        ({0: ["r"], 1: [7], 2: [8], 3: [None]}, {"layout": "nary"}),
        ({"fact": [Fact("r", "7", "8")], "probability": [0.5]}, {}),
    ],
)
def test_columns_are_found_and_whole_numbers_stay_whole(columns, options):
    assert texts(KnowledgeGraph.from_pandas(pd.DataFrame(columns), **options)) == ["r(7, 8)"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"head": ["a", "b"], "relation": "r", "tail": ["c", None]}, "row 1: .*empty cell"),
        ({"head": ["a"], "relation": "r", "tail": [["b", "c"]]}, "'tail'"),
        ({"source": ["a"], "target": ["b"], "how": ["r"]}, "columns="),
        ({"a": [1], "b": [2]}, "columns="),
    ],
)
def test_ambiguous_frames_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        KnowledgeGraph.from_pandas(pd.DataFrame(columns))


def test_a_wide_table_has_a_fact_per_filled_cell():
    frame = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "city": ["Paris", " ", None],
            "boss_id": [None, 1, None],
            "speaks": [["fr", "en"], [], None],
            "room": ["007", None, None],
        }
    )
    graph = KnowledgeGraph.from_table(frame, key="id")
    expected = ["city(1, Paris)", "boss_id(2, 1)", "speaks(1, fr)", "speaks(1, en)", "room(1, 007)"]
    assert texts(graph) == expected
    assert "3" in graph.entities
    assert texts(KnowledgeGraph.from_table(frame.set_index("id"), key="id")) == expected


@pytest.mark.parametrize("dtype", [None, str])
@pytest.mark.parametrize(
    ("values", "first_bin"),
    [
        ([i + 0.5 for i in range(100)], "0.5 to 19.5"),
        (range(100), "0 to 19"),
        (pd.date_range("2020-01-01", periods=100), "2020-01-01 to 2020-01-20"),
        ([3, 4] * 50, "3"),
    ],
)
def test_measurements_become_stated_bins(values, first_bin, dtype):
    frame = pd.DataFrame({"name": [f"p{i}" for i in range(100)], "m": values})
    graph = KnowledgeGraph.from_table(frame.astype(dtype) if dtype else frame, key="name")
    assert Fact("m", "p0", f"m: {first_bin}") in graph
    assert graph.num_facts == 100 < graph.num_nodes <= 105


def test_numbers_that_may_be_keys_are_settled_by_measurements():
    frame = pd.DataFrame({"id": [1, 2, 3], "boss": [3, 3, None]})
    with pytest.warns(UserWarning, match="measurements="):
        assert "boss(1, boss: 3)" in KnowledgeGraph.from_table(frame, "id")
    assert "boss(1, 3)" in KnowledgeGraph.from_table(frame, "id", measurements=[])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"name": ["a"]}, "no column 'id'"),
        ({"id": ["a", None], "city": ["x", "y"]}, "row 1: .*no 'id'"),
        ({"id": list("abcde"), "age": [1, 2, 3, 4, "old"]}, "row 4: .*'old'"),
        ({"id": range(30), "born": [f"{day}/01/2024" for day in range(1, 31)]}, "ISO date"),
    ],
)
def test_faulty_wide_tables_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        KnowledgeGraph.from_table(pd.DataFrame(columns), key="id")


def test_a_frame_with_its_relations_last_is_refused():
    frame = pd.DataFrame([(f"p{i}", f"p{i + 1}", "knows") for i in range(9)])
    with pytest.raises(InputError, match="last column"):
        KnowledgeGraph.from_pandas(frame)
    assert list(KnowledgeGraph.from_pandas(frame, columns=(0, 2, 1)).relations) == ["knows"]


def test_a_wide_table_with_a_row_of_totals_is_refused():
    frame = pd.DataFrame(
        {"firm": ["A", "B", "Total"], "staff": [1, 2, 3], "seat": ["x", "y", None]}
    )
    with pytest.raises(InputError, match="totals"):
        KnowledgeGraph.from_table(frame, "firm")
    assert "seat(Total, z)" in texts(KnowledgeGraph.from_table(frame.fillna("z"), "firm"))


def test_different_rows_with_one_key_get_a_warning():
    films = pd.DataFrame({"title": ["Dune", "Up", "Up", "Dune"], "by": ["Lynch", "a", "a", "b"]})
    with pytest.warns(UserWarning, match=r"same 'title', so they are merged: 'Dune'\.$"):
        assert KnowledgeGraph.from_table(films, "title").num_facts == 3
