import json

import pytest

import refactor_kg as rk
from refactor_kg.cli import main

FORMULA = "=1+1\x1b[31m"


def run(line, *more):
    with pytest.raises(SystemExit) as stop:
        main([*line.split(), *more])
    return stop.value.code


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "likes.csv").write_text(f"item;user\nAlien;ann\nAlien;bob\nUp;bob\n{FORMULA};cy\n")
    (tmp_path / "films.tsv").write_text("Alien\tdirected_by\tScott\nLegend\tdirected_by\tScott\n")
    assert run("recommend likes.csv --graph films.tsv --save shop.model") == 0
    return tmp_path


def test_a_saved_model_answers_like_python(capsys):
    assert capsys.readouterr().out == ""
    assert run("recommend shop.model ann --json") == 0
    records = json.loads(capsys.readouterr().out)
    expected = rk.Recommender().fit("likes.csv", "films.tsv").recommend(["ann"])
    assert records == expected.to_dict("records")
    assert {row["item"]: row["path"] for row in records[:2]} == {
        "Up": "User ann has Alien, another user has Alien too, and that user has Up.",
        "Legend": "User ann has Alien, Alien is directed by Scott, "
        "and Legend is directed by Scott.",
    }


def test_new_users_listed_items_and_kprn(capsys, folder):
    (folder / "items.txt").write_text("item\nHeat\n")
    line = "recommend likes.csv --items items.txt --method kprn --set steps=2 --has Up --json"
    assert run(line) == 0
    assert {row["item"] for row in json.loads(capsys.readouterr().out)} == {
        "Alien",
        "Heat",
        FORMULA,
    }


def test_a_catalogue_needs_its_key(capsys, folder):
    (folder / "wide.csv").write_text("title,director,genre\nAlien,Scott,sf\nLegend,Scott,myth\n")
    for graphs in ("-g wide.csv", "-g films.tsv -g wide.csv"):
        assert run(f"recommend likes.csv ann {graphs}") == 1
        assert "--graph-key" in capsys.readouterr().err
    assert run("recommend likes.csv ann -g wide.csv --graph-key title --items wide.csv") == 0
    assert "the director of Legend is Scott" in capsys.readouterr().out
    assert run("recommend likes.csv ann -g wide.csv --graph-columns 0,1,2") == 0


def test_names_stay_text(capsys, folder):
    assert run("recommend shop.model") == run("recommend shop.model -o out.csv") == 0
    assert "=1+1\\x1b[31m" in capsys.readouterr().out
    assert f"ann,'{FORMULA}" in (folder / "out.csv").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend shop.model anne", "--has ITEM"),
        ("recommend shop.model ann --graph films.tsv", "trained already"),
        ("recommend shop.model ann bob --has Up", "one user"),
        ("recommend shop.model --has Alien Up", "'Up' is an item, not a user. Each item needs"),
        ("recommend shop.model anm --has Up", "Did you mean 'ann'"),
        ("recommend likes.csv -o shop2.rkg", "--save shop2.rkg"),
        ("recommend likes.csv --graph-key title", "goes with --graph"),
        ("recommend likes.csv films.tsv ann", "after --graph"),
        ("recommend films.tsv", "columns=(user, item)"),
        ("recommend likes.csv --graph likes.csv", "--graph-columns"),
        ("recommend likes.csv -o likes.csv", "would be lost"),
        ("recommend likes.csv --save films.tsv", "would be lost"),
        ("recommend none.rkg ann", "Can't read"),
        ("predict shop.model directed_by(Up,?)", "holds a recommender"),
        ("rules shop.model", "holds a recommender"),
    ],
)
def test_a_mistake_gets_one_message(line, message, capsys):
    assert run(line) == 1
    assert message in capsys.readouterr().err


def test_a_catalogue_may_be_json_lines(capsys, folder):
    films = [
        {"Title": "Alien", "by": ["Scott", "Hill"]},
        {"Title": "Legend", "by": "Scott", "n": None},
    ]
    (folder / "films.jsonl").write_text("\n".join(map(json.dumps, films)))
    assert run("recommend likes.csv ann -g films.jsonl --graph-key title --items films.jsonl") == 0
    assert "Alien is by Scott, and Legend is by Scott" in capsys.readouterr().out


def test_a_table_like_a_result_is_still_the_users(folder):
    (folder / "ratings.csv").write_text(mine := "user,item,score\nann,Up,5\n")
    assert run("recommend shop.model --no-paths -o ratings.csv") == 1
    assert (folder / "ratings.csv").read_text() == mine


def test_other_users_are_named_on_request(capsys):
    assert run("recommend shop.model ann") == run("recommend shop.model --has Alien --json") == 0
    assert "bob" not in capsys.readouterr().out
    assert run("recommend shop.model ann --name-users") == 0
    assert "user bob has Alien too, and user bob has Up." in capsys.readouterr().out


def test_ratings_need_keep(capsys, folder):
    (folder / "u.data").write_text("1\t7\t5\t881250949\n2\t7\t4\t891717742\n2\t8\t1\t878887116\n")
    assert run("recommend u.data --save rated.rkg") == 1
    message = capsys.readouterr().err
    assert 'keep="2>=4"' in message and "--keep" in message
    assert run("recommend u.data --save rated.rkg --keep 2>=4") == 0
    assert list(rk.load("rated.rkg").items) == ["7"]


def test_a_shop_s_export_with_titles_and_codes(capsys, folder):
    (folder / "stars.csv").write_text("customer_id,title,rating\nann,Up,5\nbob,Up,4\nbob,Heat,5\n")
    (folder / "codes.csv").write_text("user,sku\nann,F1\nbob,F1\nbob,F2\n")
    (folder / "all.csv").write_text("sku,title,genre,by\nF1,Up,a,x\nF2,Heat,b,y\nF3,Cars,a,x\n")
    catalogue = "--graph all.csv --graph-key title"
    assert run(f"recommend stars.csv ann --keep rating>=4 {catalogue} --items all.csv --json") == 0
    assert {row["item"] for row in json.loads(capsys.readouterr().out)} == {"Heat", "Cars"}
    assert run(f"recommend codes.csv ann {catalogue}") == 1
    assert "some are in 'sku'" in capsys.readouterr().err
    assert run("recommend stars.csv ann --keep rating>=4 --keep rating<5") == 1
    assert "one condition" in capsys.readouterr().err
