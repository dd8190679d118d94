"""Cells such as #N/A, which are never names, and NA, which may be one."""

import json

import pandas as pd
import pytest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.errors import InputError, InputWarning
from refactor_kg.io.interactions.item_tables import read_catalogue
from refactor_kg.tables.schema import Options

pytestmark = pytest.mark.filterwarnings("error::refactor_kg.errors.InputWarning")


@pytest.fixture
def write(tmp_path):
    def write(text, name="facts.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def facts_with(cell):
    return f"head,relation,tail\na,in,{cell}\nb,in,x\nc,in,{cell}\n"


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "#NV", "\\N", "<NA>"])
def test_an_error_is_an_empty_cell(write, cell):
    path = write(facts_with(cell))
    with pytest.raises(InputError, match=r"line 2 \(and 1 more\).*missing value"):
        rk.read_facts(path)
    with pytest.warns(InputWarning, match="line 2, 4"):
        assert rk.read_facts(path, skip_bad_rows=True).entities == ["b", "x"]
    assert cell in rk.read_facts(path, na_values=[]).entities


@pytest.mark.parametrize("cell", ["NA", "NULL", "N/A", "nan"])
def test_a_word_that_may_be_a_name_is_one_until_the_caller_says(write, cell):
    path = write(facts_with(cell))
    with pytest.warns(InputWarning, match=r"line 2 \(and 1 more\).*na_values="):
        graph = rk.read_facts(path)
    assert graph.facts() == rk.read_facts(path, na_values=[]).facts()
    assert graph.facts() == rk.read_facts(path, known=graph).facts()
    assert graph.num_facts == 3
    with pytest.warns(InputWarning, match="Left out 2 rows"):
        assert rk.read_facts(path, na_values=[cell], skip_bad_rows=True).entities == ["b", "x"]


def test_a_missing_value_in_another_column_is_no_concern(write):
    path = write("head,relation,tail,note\na,in,NA,NA\nb,in,x,NA\nc,in,x,#N/A\n")
    assert rk.read_facts(path).num_facts == 3


def test_a_missing_value_is_no_label_and_no_type(write):
    facts, nodes = write(facts_with("x")), write("id,name,type\na,NA,#N/A\nb,NA,t\nc,C,t", "n.csv")
    with pytest.warns(InputWarning, match=r"n\.csv, line 2"):
        assert rk.read_facts(facts, entities=nodes).types == {"b": "t", "c": "t"}
    assert rk.read_facts(facts, entities=nodes, na_values=["NA"]).labels == {"c": "C"}


def test_interactions(write):
    with pytest.raises(InputError, match=r"line 3.*#N/A"):
        rk.read_interactions(write("user,item\nann,Up\nbob,#N/A\n"))
    assert (
        len(rk.read_interactions(write("ann,Up,NA\nbob,Up,It"), lists=True, na_values=["NA"])) == 3
    )
    with pytest.warns(InputWarning, match="na_values="):
        rk.read_interactions(write("user,item\nann,NA\nbob,NA\n"))


def test_catalogues(write):
    frame = pd.DataFrame({"item": ["Up", "It", "Us"], "genre": ["#N/A", "NA", "horror"]})
    assert rk.KnowledgeGraph.from_table(frame, "item").num_facts == 2
    records = json.dumps(frame.to_dict("records"))
    for path in (write(frame.to_csv(index=False)), write(records, "items.json")):
        graph = read_catalogue(path, "item", Options(na_values=["NA"]))
        assert graph.facts() == [rk.Fact("genre", "Us", "horror")]


def test_a_command_takes_the_option(write, capsys):
    command = ["predict", str(write(facts_with("NA"))), "in(?, x)", "--na-values"]
    for cells, status in (("NA,NULL", 1), ("", 0)):
        with pytest.raises(SystemExit) as stop:
            main([*command, cells])
        assert stop.value.code == status
    assert "--skip-bad-rows" in capsys.readouterr().err


def test_among_numbers_na_is_a_missing_value(write):
    text = "Prices\nitem,price\nUp,1\nIt,NA\nUs,NA\n"
    assert read_catalogue(write(text), "item").facts() == [rk.Fact("price", "Up", "price: 1")]
    with pytest.raises(InputError, match=r"facts\.csv, line 9: .*'cheap'"):
        read_catalogue(write(f"{text}a,2\nb,3\nc,4\nd,cheap\n"), "item")
