import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.errors import InputError

FORMS = {
    "frame": lambda frame, folder: frame,
    "unlabelled": lambda frame, folder: frame.set_axis(range(frame.shape[1]), axis=1),
    "csv": lambda frame, folder: frame.to_csv(p := folder / "a.csv") or p,
    "headless": lambda f, folder: (
        f.to_csv(p := folder / "u.data", sep="\t", header=False, index=False) or p
    ),
    "jsonl": lambda f, folder: (
        f.to_json(p := folder / "a.jsonl", orient="records", lines=True) or p
    ),
    "parquet": lambda frame, folder: frame.to_parquet(p := folder / "a.parquet") or p,
}


def table(label, values):
    numbers = range(len(values))
    pairs = {"user": [f"u{i % 2}" for i in numbers], "item": [f"i{i}" for i in numbers]}
    return pd.DataFrame({**pairs, label: values, "timestamp": [881250949 + i for i in numbers]})


def items(source, **options):
    rows = rk.read_interactions(source, **options).rows
    return [int(rows.cells(row)[1][1:]) for row in range(len(rows))]


def advice(source, **options):
    with pytest.raises(InputError, match="ratings or dislikes") as refusal:
        rk.read_interactions(source, **options)
    return re.search(r'keep="(.*?)"', str(refusal.value))[1]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("rating", [1, 5, 3, 4]),
        ("Book-Rating", [0, 10, None, 8]),
        ("Note", [0.5, 4.5, 2, 5]),
        ("isLiked", [False, True, False, True]),
        ("action", ["dislike", "like", "dislike", "love"]),
        ("weight", [-1, 1, -1, 1]),
    ],
)
def test_verdicts_are_refused_with_advice_that_works(form, label, values, tmp_path):
    source = FORMS[form](table(label, values), tmp_path)
    assert items(source, keep=advice(source)) == [1, 3]
    assert items(source, keep="all") == [0, 1, 2, 3]


def test_naming_the_columns_does_not_say_which_rows_count(tmp_path):
    frame = table("rating", [1, 5])
    for source, columns in (
        (frame, ("user", "item")),
        (FORMS["headless"](frame, tmp_path), (0, 1)),
    ):
        assert items(source, columns=columns, keep=advice(source, columns=columns)) == [1]


@pytest.mark.parametrize("values", [[1, 0], [True, False], ["yes", "no"]])
def test_the_advice_keeps_no_dislike(values):
    frame = table("disliked", values)
    assert items(frame, keep=advice(frame)) == [1]


@pytest.mark.parametrize("form", FORMS)
def test_play_counts_and_times_need_no_option(form, tmp_path):
    options = {"columns": (0, 1)} if form in ("headless", "unlabelled") else {}
    assert items(FORMS[form](table("weight", [13883, 1, 7]), tmp_path), **options) == [0, 1, 2]
    assert items(table("play_count", [1, 2])) == items(table("tags", [["a"], []])) == [0, 1]


@given(
    st.lists(st.integers(-2, 5) | st.none(), min_size=1),
    st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]),
    st.integers(-2, 5),
)
def test_a_condition_keeps_what_pandas_does(values, sign, bound):
    frame, keep = table("rating", values).astype({"rating": float}), f"rating {sign} {bound}"
    if expected := list(frame.dropna().query(keep).index):
        assert items(frame, keep=keep) == expected
    else:
        with pytest.raises(InputError, match="leaves no row"):
            items(frame, keep=keep)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ("rating", "such as"),
        (4, "such as"),
        ("rating>=good", "such as"),
        ("stars>=4", "there is 'rating'"),
        ("rating>=4", "row 1.*'great'"),
    ],
)
def test_a_bad_condition_gets_a_message(keep, message):
    with pytest.raises(InputError, match=message):
        items(table("rating", ["4", "great"]), keep=keep)
