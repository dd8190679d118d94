import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.logic import Variable
from refactor_kg.logic.syntax.formula import parse_query
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.nn import Box, box_distances
from refactor_kg.tasks.queries.answering import LogicalQuery
from refactor_kg.tasks.queries.planning import plan
from refactor_kg.tasks.queries.search import TreeSearch
from refactor_kg.tasks.queries.wrong_side import on_wrong_side

# Each of 60 people has a team, each team a town, and each person one of five skills.
FACTS = [
    *((f"p{i}", "in_team", f"team{i % 6}") for i in range(60)),
    *((f"p{i}", "has_skill", f"skill{i % 5}") for i in range(60)),
    *((f"team{i}", "based_in", f"town{i % 3}") for i in range(6)),
]


@pytest.fixture(scope="module", params=["softmax", "margin"])
def model(request):
    method = rk.models.Query2Box(
        32, 16, request.param, batch_size=64, learning_rate=0.03, steps=400
    )
    return rk.LinkPredictor(method).fit(FACTS, valid=[("team0", "based_in", "town1")])


def box_scores(model, text):
    return model.scorer.tree_scores(LogicalQuery(model._fitted, text).tree)


@pytest.mark.parametrize(
    "text",
    [
        "in_team(p7, ?x) & based_in(?x, ?y)",
        "based_in(?x, town2) & in_team(?y, ?x)",
        "in_team(?y, team1) & has_skill(?y, skill2)",
        "in_team(?y, team1) | in_team(?y, team2)",
    ],
)
def test_the_boxes_alone_hold_the_answers(model, text):
    answers = model.query(text, k=99)
    proved = set(answers.entity[answers.score == 1])
    nearest = model.graph.entities.names(box_scores(model, text).topk(2 * len(proved)).indices)
    assert proved
    assert proved <= set(nearest)


def test_unions_are_moved_to_the_end(model):
    left, right, rest = "in_team(?x, team1)", "has_skill(?x, skill0)", "in_team(?x, team2)"
    sides = [box_scores(model, f"{side} & {rest} & has_skill(?x, ?y)") for side in (left, right)]
    found = box_scores(model, f"({left} | {right}) & {rest} & has_skill(?x, ?y)")
    assert_close(found, torch.maximum(*sides))


def test_a_path_is_its_projections_and_decides_the_order_after_the_proofs(model):
    boxes, graph, text = model.scorer, model.graph, "in_team(p7, ?x) & based_in(?x, ?y)"
    box = Box.at(boxes.entity[graph.entities.ids(["p7"])])
    for relation in graph.relations.ids(["in_team", "based_in"]):
        box = boxes.project(box, 2 * relation[None] + 1)
    order = box_distances(*box, boxes.entity, model.method.inside)[0].argsort()
    answers = model.query(text, k=5)
    others = [name for name in graph.entities.names(order) if name != "town1"]
    others = [name for name in others if not name.startswith("team")]
    assert list(answers.entity) == ["town1", *others[:4]]
    assert [witness.proved for witness in answers.witness] == [True, *[False] * 4]
    assert all(len(witness.steps) == 2 for witness in answers.witness)


@pytest.mark.parametrize(
    ("text", "kind"),
    [("in_team(p7, ?x) & based_in(?x, ?y)", "team"), ("in_team(p7, ?y) | has_skill(p7, ?y)", "p")],
)
def test_where_the_last_hop_starts_ranks_last(model, text, kind):
    is_kind = list(model.query(text, k=99).entity.str.startswith(kind))
    assert any(is_kind)
    assert is_kind == sorted(is_kind)


@pytest.mark.parametrize(
    ("text", "marked"),
    [("knows(a, ?y)", ["a"]), ("likes(a, ?y)", []), ("knows(a, ?x) & knows(?x, ?y)", [])],
)
def test_within_one_kind_only_a_sole_source_without_loops_is_marked(text, marked):
    facts = ["knows(a, b)", "knows(a, c)", "knows(c, a)", "likes(a, b)", "likes(b, b)"]
    graph = rk.KnowledgeGraph.from_facts(facts)
    tree = plan(parse_query(text), Variable("y"), graph)
    proof = TreeSearch(Recipe.resolve(rk.models.Query2Box(4), graph, 0).build(graph), tree, beam=0)
    assert graph.entities.names(on_wrong_side(tree, proof).nonzero()[:, 0]) == marked


def test_an_equality_rules_out_every_other_entity(model):
    assert list(model.query("in_team(?y, team1) & ?y = p2").entity) == ["p2"]


MANY_BOXES = " & ".join(f"(in_team(p{i}, ?y) | has_skill(p{i}, ?y))" for i in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("in_team(?y, team1) & !has_skill(?y, skill2)", "query2box.*negation"),
        ("in_team(?y, team1) & ?y != p1", "query2box.*negation"),
        ("in_team(?y, team1) & in_team(p1, ?x) & !has_skill(?y, ?x)", "query2box.*negation"),
        ("in_team(?y, ?x)", r"nothing leads to \?x"),
        pytest.param(MANY_BOXES, "at most 64", id="many boxes"),
    ],
)
def test_it_refuses_what_boxes_cannot_express_even_with_enough_proofs(model, text, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        model.query(text, k=1)
