"""Removing facts, renaming, and finding lookalikes."""

import random

import pytest

import refactor_kg as rk
from refactor_kg.errors import InputError, UnknownNameError

Graph = rk.KnowledgeGraph
pytestmark = pytest.mark.filterwarnings("ignore:These .* names differ")


def random_facts(rng, count):
    arity = {"r": 2, "s": 2, "t": 3}
    relations = rng.choices(list(arity), k=count)
    return [rk.Fact(name, *rng.choices("abcde", k=arity[name])) for name in relations]


@pytest.mark.parametrize("seed", range(10))
def test_subtracting_and_renaming_agree_with_sets(seed):
    rng = random.Random(seed)
    facts, others = random_facts(rng, 60), [*random_facts(rng, 40), rk.Fact("new", "z")]
    graph = Graph.from_facts(facts)
    assert set((graph - others).facts()) == set(facts) - set(others)
    assert (graph - Graph.from_facts(others)).entities == graph.entities

    new = {name: rng.choice("abcxy") for name in rng.sample("abcde", 3)} | {"r": "s"}
    expected = {
        rk.Fact(*(new.get(name, name) for name in (fact.relation, *fact.entities)))
        for fact in facts
    }
    renamed = graph.rename(new)
    assert (set(renamed.facts()), renamed.num_facts) == (expected, len(expected))


def test_labels_types_and_features_follow_and_the_kept_name_wins():
    graph = Graph.from_facts([("a", "r", "b"), ("c", "r", "d")])
    graph = graph.with_labels({"a": "A", "b": "B", "c": "C", "r": "R"}).with_types({"a": "T"})
    graph = graph.with_features({"a": [1], "b": [2], "c": [3], "d": [0]})
    merged = graph.rename({"a": "b", "C": "d", "R": "s"})
    assert merged.entities == ["b", "d"]
    assert (merged.labels, merged.types) == ({"b": "B", "d": "C"}, {"b": "T"})
    assert merged.relation_labels == {"s": "R"}
    assert merged.x.tolist() == [[2], [3]]
    assert (graph - ["R(A, B)"]).facts() == [rk.Fact("r", "c", "d")]


def test_a_name_of_both_kinds_renames_the_entity():
    graph = Graph.from_facts([("0", "0", "1")])
    assert graph.rename({0: "ada"}).facts() == [rk.Fact("0", "ada", "1")]
    assert graph.rename(relations={0: "knows"}).facts() == [rk.Fact("knows", "0", "1")]


def test_bad_renamings_are_refused():
    graph = Graph.from_facts(["r(ada, b)", "t(ada, b, c)"])
    with pytest.raises(InputError, match="arity"):
        graph.rename({"r": "t"})
    with pytest.raises(UnknownNameError, match="Did you mean 'ada'"):
        graph.rename({"adda": "b"})
    with pytest.raises(InputError, match="empty"):
        graph.rename({"ada": " "})
    with pytest.raises(InputError, match="mapping"):
        graph.rename(["ada"])


def test_lookalikes_point_to_the_usual_spelling():
    spellings = ["new_york", "New York", "NewYork.", "U.S.", "US"]
    graph = Graph.from_facts([(name, "in", "x") for name in spellings] + [("New York", "In", "US")])
    found = graph.lookalikes()
    assert dict(found.to_numpy()) == {
        "In": "in",
        "new_york": "New York",
        "NewYork.": "New York",
        "U.S.": "US",
    }
    assert graph.rename(found).num_facts == 3


def test_other_numbers_and_signs_are_no_lookalikes():
    names = ["1.5", "15", "-15", ".15", "1-11-2000", "11-1-2000", "C", "C++", "C#", "?", "!"]
    found = Graph.from_facts(rk.Fact("is", name) for name in [*names, "कम", "काम"]).lookalikes()
    assert (list(found), len(found)) == (["name", "same_as"], 0)


def test_one_renaming_settles_entities_and_relations_that_are_spelled_alike():
    facts = [("Club", "club", "a"), ("Club", "club", "b"), ("club", "Club", "a")]
    graph = Graph.from_facts([*facts, "CLUB(a, a, b)"])
    merged = graph.rename(graph.lookalikes())
    assert set(map(str, merged.facts())) == {"club(club, a)", "club(club, b)", "CLUB(a, a, b)"}
