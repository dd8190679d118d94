import json
import re

import pytest

from refactor_kg import Fact, Formula
from refactor_kg.explain import Explanation, Grounding, Part, RuleContribution
from refactor_kg.explain.breakdown import Rank

SCRIPT = "<script>alert(1)</script>\x1b[2J"
WORKS, SITE = Fact("works_at", "ada", SCRIPT), Fact("site", SCRIPT, "北京", "1843")


@pytest.fixture
def explanation():
    rule = Formula.parse("works_at(?x, ?y) & site(?y, ?z, ?t) => lives_in(?x, ?z)")
    rules = [RuleContribution(rule, 1.5, 3.0, [Grounding((WORKS, SITE))])]
    against = Grounding((Fact("nomad", "ada"),), -1.0)
    parts = [Part("network", -1.0, [against]), Part("prior", 1.0)]
    return Explanation(Fact("lives_in", "ada", "北京"), 0.9, rules, parts)


def test_shares_and_confidences(explanation):
    assert explanation.score == 3
    assert explanation.shares == [("rules", 3, 0.6), ("network", -1, 0.2), ("prior", 1, 0.2)]
    assert explanation.facts == [WORKS, SITE]
    assert explanation.relation_confidence == {"works_at": 0.375, "site": 0.375, "nomad": 0.25}
    expected = {"ada": 1.75 / 4, SCRIPT: 1.25 / 4, "北京": 0.5 / 4, "1843": 0.5 / 4}
    assert explanation.entity_confidence == pytest.approx(expected)


def test_as_data(explanation):
    record = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
    assert [Fact.parse(text) for text in record["facts"]] == explanation.facts
    graph = explanation.to_networkx()
    assert graph.edges["ada", "北京", "lives_in"]["explained"]
    assert list(graph[SITE]) == list(SITE.entities)


def test_names_stay_text(explanation, tmp_path):
    explanation.to_html(tmp_path / "why.html", labels={"ada": "<b>Ada</b>"})
    page = (tmp_path / "why.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Ada" in page
    for html in (page, explanation._repr_html_()):
        assert "<svg" in html
        assert not re.search("<script|<b>|https?:", html)
    assert "\x1b" not in str(explanation)


def test_no_support_is_stated():
    explanation = Explanation(Fact("a", "b"), 0.1, parts=[Part("prior", -2)])
    assert explanation.facts == []
    for text in (str(explanation), explanation._repr_html_()):
        assert "Nothing supports" in text


def test_a_second_fact_of_the_same_path_comes_after_other_evidence():
    a, b, c, d = (Fact("r", name) for name in "abcd")
    paths = [Grounding((a, b), 3.0), Grounding((a, c), 1.0), Grounding((d,), 2.0)]
    assert Explanation(Fact("s", "x"), 0.5, parts=[Part("p", 6.0, paths)]).facts == [a, d, b, c]


def test_labels_reach_the_query_of_its_rank(tmp_path):
    rank = Rank(1, 9, Fact("P19", "Q1 (x)", None))
    explanation = Explanation(Fact("P19", "Q1 (x)", "Q2"), 0.5, rank=rank)
    explanation.to_html(tmp_path / "a.html", {"P19": "born in", "Q1 (x)": "<Ada>"})
    assert "rank 1 of 9 for born in(&lt;Ada&gt;, ?)" in (tmp_path / "a.html").read_text()
