"""Each model's scores, against its paper's formula written for one fact at a time."""

import pytest
import torch
from torch.nn.functional import conv1d
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.models.base.recipe import Recipe

GRAPH = rk.KnowledgeGraph.from_facts(
    map(rk.Fact.parse, ["u(a)", "p(a, b)", "t(b, c, b)", "w(d, a, c, e, b)", "p(e, d)"])
)


def ram(scorer, relation, x, asked):
    arity, score = len(x), 0
    patterns = arity * scorer.patterns[str(arity)].softmax(1).view(-1, arity, 2)
    for role in range(arity):
        mixture = scorer.mixture[scorer.first_role[relation] + role].softmax(0)
        pattern = torch.einsum("k,kim->im", mixture, patterns)
        seen = torch.stack([pattern[i] @ x[i].view(2, -1) for i in range(arity)])
        score += (mixture @ scorer.vectors) @ seen.prod(0)
    return score


def hype(scorer, relation, x, asked):
    method, projection = scorer.method, scorer.projection.transpose(0, 1).flatten(0, 1)
    placed = [
        conv1d(row[None], scorer.filters[i].t()[:, None], stride=2).flatten() @ projection
        for i, row in enumerate(x)
    ]
    scale = (method.filters * method.channels) ** 0.5
    return scorer.relation[relation] @ (torch.stack(placed) / scale).prod(0)


def m_distmult(scorer, relation, x, asked):
    return scorer.role[scorer.first_role[relation] + asked] @ x.prod(0)


@pytest.mark.parametrize(
    ("method", "formula"),
    [(models.RAM(6), ram), (models.HypE(6), hype), (models.DistMult(6), m_distmult)],
)
@torch.no_grad()
def test_scores_follow_the_formula(method, formula):
    scorer, queries = Recipe.resolve(method, GRAPH, 0).build(GRAPH), GRAPH.table.queries()
    torch.manual_seed(0)
    for parameter in scorer.double().parameters():
        parameter.normal_()
    for row, relation, asked, scores in zip(
        queries.rows, queries.relation, queries.position, scorer(queries), strict=True
    ):
        for entity, score in enumerate(scores):
            members = row[row >= 0].index_fill(0, asked, entity)
            assert_close(score, formula(scorer, relation, scorer.entity[members], asked))


def test_a_query_about_a_stranger_still_uses_its_other_entities():
    facts = [rk.Fact("r", f"p{i}", f"city{i % 5}", f"land{i % 5}") for i in range(100)]
    model = rk.LinkPredictor(models.RAM(16, epochs=150)).fit(facts)
    test = [facts[0], rk.Fact("r", "stranger", "city1", "land1")]
    assert model.evaluate(test).ranks[-2:].tolist() == [1, 1]
