"""Paths, the summary and the picture, from explanations that are built by hand."""

import math
import re
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from refactor_kg import Fact, Formula, MarkovLogicNetwork
from refactor_kg.explain import Explanation, Grounding, Part, RuleContribution, drawing
from refactor_kg.explain.lanes import as_lanes
from refactor_kg.explain.via import Via
from refactor_kg.explain.wording import Wording
from refactor_kg.logic.labels import Labels

TREATS = Fact("treats", "drug", "ill")
BINDS, SHARES, CURES = map(
    Fact.parse, ["binds(drug, gene)", "binds(other, gene)", "treats(other, ill)"]
)
CHAIN = Formula.parse("binds(?x, ?a) & binds(?b, ?a) & treats(?b, ?y) => treats(?x, ?y)")
ROLE = Formula.parse("eases(?x, ?_1) => treats(?x, ?_2)")


@pytest.fixture
def why():
    rules = [
        RuleContribution(ROLE, 1, 5.0, [Grounding((Fact("eases", "drug", "ill"),))], is_prior=True),
        RuleContribution(CHAIN, 1, 2.0, [Grounding((CURES, BINDS, SHARES), 1.5)], 212, 1904),
    ]
    found = [
        Grounding((CURES, SHARES, BINDS), 1.0),
        Grounding((Fact("causes", "drug", "ill"),), -0.5),
        Grounding((BINDS,), 3.0),
    ]
    parts = [Part("network: paths", 4.0, found), Part("embeddings", 0.25)]
    return Explanation(TREATS, 0.41, rules, parts)


def test_the_same_facts_are_one_path_in_order(why):
    (path,) = why.paths
    assert (path.facts, path.contribution) == ((BINDS, SHARES, CURES), 2.5)
    assert (path.rule, path.hits, path.cases) == (CHAIN, 212, 1904)
    assert why.to_dict()["paths"][0]["text"] == path.text


def test_the_summary(why):
    assert str(why).splitlines() == [
        "treats(drug, ill): probability 0.410",
        "1. drug -binds-> gene <-binds- other -treats-> ill",
        "   Such paths end in a known fact in 212 of 1,904 cases (score +2.50).",
        "Also: binds(drug, gene)",
        "   Found by the network (score +3.00).",
        "Against: drug -causes-> ill",
        "   Found by the network (score -0.50).",
        "Other paths add +0.50. Of the score +11.25, +8.75 comes from no path: "
        "how common such an answer is +5.00; single facts +3.00; the wider neighbourhood +0.50; "
        "embeddings +0.25.",
    ]
    assert f"+5.000  {ROLE}" in why.details()


@pytest.mark.parametrize(
    ("parts", "basis"),
    [
        ([], "base rate"),
        ([Part("embeddings", 9.0)], "embeddings"),
        ([Part("profiles", 9.0, is_prior=True)], "how common"),
        ([Part("network", 9.0, [Grounding((BINDS,))])], "facts that form no path"),
    ],
)
def test_a_likely_fact_without_a_path_says_what_it_rests_on(parts, basis):
    why = Explanation(TREATS, 0.999, parts=parts)
    assert re.search(f"rests .*{basis}", str(why))
    for text in (str(why), why.details(), why._repr_html_(), str(why.to_dict())):
        assert "Nothing supports" not in text


def test_a_wide_fact_s_path_may_pass_through_its_own_entities():
    works, hires = Fact("works_at", "ada", "firm"), Fact("hires_in", "firm", "law")
    degree = Fact("degree", "ada", "school", "law")
    found = [Grounding((hires, works), 2.0), Grounding((degree,), 1.0)]
    why = Explanation(Fact("job", "ada", "firm", "law"), 0.9, parts=[Part("network", 3, found)])
    texts = ["ada -works_at-> firm -hires_in-> law", "degree(ada, school, law)"]
    assert [path.text for path in why.paths] == texts


def test_markov_logic_leads_with_hard_rules_and_marks_doubt():
    declarations = "Smokes(p)\nCough(p)\nFriends(p, p)\n"
    formulas = "3 Friends(x, y) ^ Smokes(x) => Smokes(y)\nCough(x) => Smokes(x).\n1 Smokes(x)"
    mln = MarkovLogicNetwork.parse(declarations + formulas)
    why = mln.explain("Smokes(B)", ["Friends(A, B)", "Cough(B)"])
    doubt = why.probabilities[Fact("Smokes", "A")]
    texts = ["Cough(B)", f"B <-Friends- A, with Smokes(A) [{doubt:.2f}]"]
    assert [path.text for path in why.paths] == texts
    assert "By the hard rule Cough(?x) => Smokes(?x)" in str(why)
    assert "comes from no path: Smokes(?x) +1.00" in str(why)


NAMES = st.text("aW北 <\n", min_size=1, max_size=150).map(lambda text: f"n{text}n")


@st.composite
def explanations(draw):
    first, last, relation, *inner = draw(st.lists(NAMES, min_size=7, max_size=7, unique=True))
    found = []
    for _ in range(draw(st.integers(0, 9))):
        stops = [first, *draw(st.lists(st.sampled_from(inner), unique=True)), last]
        facts = [Fact(relation, *draw(st.permutations(pair))) for pair in pairwise(stops)]
        value = draw(st.integers(-3, 9).filter(bool))
        found.append(Grounding(tuple(draw(st.permutations(facts))), value))
    parts = [Part("network", 1.0, found), Part("prior", 1.0)]
    return Explanation(Fact("asked", first, last), 0.5, parts=parts, notes=["A note."] * 20)


@given(explanations())
def test_paths_are_chains_that_keep_all_credit_in_15_lines(why):
    assert len(str(why).splitlines()) <= 15
    cited = sum(grounding.contribution for grounding in why.parts[0].groundings)
    assert sum(path.contribution for path in why.paths + why.against) == cited
    assert all(a.contribution >= b.contribution > 0 for a, b in pairwise(why.paths))
    for path in why.paths:
        here = why.fact.entities[0]
        for fact in path.facts:
            (here,) = set(fact.entities) - {here}
        assert here == why.fact.entities[1]


@given(explanations())
def test_nothing_in_the_picture_overlaps_or_overflows(why):
    def extent(label):
        half = max(cell_len(line) for _, line in label.lines) * drawing._CELL / 2
        return label.x - half, label.lines[0][0] - 6, label.x + half, label.lines[-1][0] + 6

    def holds(outer, inner):
        return all(outer[i] <= inner[i] and inner[i + 2] <= outer[i + 2] for i in (0, 1))

    picture = drawing.draw(as_lanes(why.fact, why.paths, Wording({})))
    boxes = [(b.x, b.y, b.x + b.width, b.y + b.height) for b in picture.boxes]
    assert all(map(holds, boxes, (extent(box.label) for box in picture.boxes)))
    labels = [*(arrow.label for arrow in picture.arrows), *picture.captions]
    shapes = boxes + [extent(label) for label in labels if label.title]
    assert all(holds((0, 0, picture.width, math.ceil(picture.height)), shape) for shape in shapes)
    for a, b in combinations(shapes, 2):
        assert any(a[i + 2] <= b[i] or b[i + 2] <= a[i] for i in (0, 1))


def test_the_summary_says_what_the_paths_without_room_add():
    found = [
        Grounding((Fact("binds", "drug", f"g{n}"), Fact("causes", f"g{n}", "ill")), n)
        for n in range(1, 9)
    ]
    why = Explanation(TREATS, 0.5, parts=[Part("network", 36.0, found)])
    assert str(why).splitlines()[-1] == "Other paths add +6.00."


def through(gene, contribution, relation="binds"):
    return Grounding((Fact(relation, "drug", gene), Fact("causes", gene, "ill")), contribution)


def test_a_negligible_kind_of_path_displaces_no_strong_one():
    found = [through(f"g{n}", n) for n in range(1, 6)] + [through("x", 0.01, "touches")]
    why = Explanation(TREATS, 0.5, parts=[Part("network", 15.01, found)])
    assert "g1" in str(why) and "touches" not in str(why)


def test_the_summary_names_a_single_fact_that_outweighs_the_paths_and_no_faint_objection():
    single, faint = Fact("is_a", "drug", "statin"), Fact("costs", "drug", "much")
    found = [through("g", 0.1), Grounding((single,), 4.0), Grounding((faint,), -0.05)]
    text = str(Explanation(TREATS, 0.5, parts=[Part("network", 4.05, found)]))
    assert f"Also: {single}" in text and "Against" not in text


def test_the_figures_add_up_when_via_leaves_paths_out():
    found = [through("g1", 1.0), through("g2", 5.0), through("g3", -0.5)]
    via = Via("g1", frozenset(["g1"]), frozenset())
    why = Explanation(TREATS, 0.5, parts=[Part("network", 5.5, found)], via=via)
    assert str(why).splitlines()[-1] == "Other paths add +4.50."


def test_a_long_name_stays_on_one_line(why):
    wording = Wording({}, Labels({"gene": "Methylprednisolone"}))
    boxes = drawing.draw(as_lanes(TREATS, why.paths, wording)).boxes
    assert ["Methylprednisolone"] in [[text for _, text in box.label.lines] for box in boxes]
