import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.errors import InputError
from refactor_kg.facts import Fact, as_fact

names = (st.text() | st.text('ab (),"?&|!\\\n\x1b\u202e\U000e0001')).filter(str.strip)


@given(names, st.lists(st.none() | names, min_size=1, max_size=5))
def test_any_fact_survives_its_text_and_pickling(relation, entities):
    fact = Fact(relation, *entities)
    assert str(fact).isprintable()
    assert {Fact.parse(str(fact)), pickle.loads(pickle.dumps(fact))} == {fact}


@pytest.mark.parametrize("name", ["Ada Lovelace", "/m/0hvvf", "concept:city:x", "O'Brien", "北京"])
def test_ordinary_names_need_no_quotes(name):
    assert str(Fact(name, name, None)) == f"{name}({name}, ?)"


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("  born_in ( Ada Lovelace ,?) ", Fact("born_in", "Ada Lovelace", None)),
        ('"is (a)"("?", "x, y")', Fact("is (a)", "?", "x, y")),
        ("buys(AT&T, Yahoo!)", Fact("buys", "AT&T", "Yahoo!")),
        ("height(ada, 5'10\")", Fact("height", "ada", "5'10\"")),
    ],
)
def test_text_as_people_type_it(text, fact):
    assert Fact.parse(text) == fact


def test_names_are_trimmed_and_normalised():
    assert Fact(" r ", "Jose\u0301\n", 7).entities == ("Jos\u00e9", "7")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r(a", "column 4, expected ',' or ')' but found the end"),
        ("r(a,)", "column 5, expected a name or '?' but found ')'"),
        ('r("a, b)', "quote that isn't closed"),
        ("r(a) b", "column 6, expected the end"),
        ("", "column 1, expected a relation"),
    ],
)
def test_syntax_errors_give_the_column_and_what_was_expected(text, message):
    with pytest.raises(InputError) as error:
        Fact.parse(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "parts", [("r",), ("r", " "), (None, "a"), ("r", 1.5), ("r", "\ud800"), ("r", *"a" * 257)]
)
def test_malformed_facts_are_refused(parts):
    with pytest.raises(InputError):
        Fact(*parts)


def test_as_fact_takes_three_forms_and_no_other():
    fact = Fact("r", "a", None)
    assert as_fact(fact) == as_fact("r(a, ?)") == as_fact(("a", "r", None)) == fact
    with pytest.raises(InputError, match="head, relation, tail"):
        as_fact(("a", "r"))
