import numpy as np
import torch
from torch.testing import assert_close

from refactor_kg.facts import FactTable
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.training.negative_sampling import (
    Negatives,
    Proposals,
    add_scores,
    filtered_loss,
    popular_entities,
    uniform_except,
)

ENTITIES = 5000


def posed(generator):
    """Six queries, of which each has other known answers, and forty proposals."""
    head = torch.randint(50, (4000,), generator=generator)
    tail = (ENTITIES * torch.rand(4000, generator=generator) ** 3).long()
    facts = FactTable.from_rows(torch.zeros(4000, dtype=torch.long), torch.stack([head, tail], 1))
    entity = torch.randint(ENTITIES, (240,), generator=generator)
    score = 4 + 2 * torch.randn(240, generator=generator)
    proposals = Proposals(torch.arange(6).repeat(40), entity, score)
    return (
        GraphIndex(facts, ENTITIES, torch.tensor([2])),
        facts.queries(1 + 2 * torch.arange(6)),
        proposals,
    )


def test_the_sampled_normaliser_is_on_average_that_of_all_entities():
    generator = torch.Generator().manual_seed(0)
    graph_index, queries, proposals = posed(generator)
    scores = torch.randn(6, ENTITIES, generator=generator) + graph_index.degree(None).log1p()
    exact = filtered_loss(add_scores(scores.clone(), proposals)[:1], queries[:1], graph_index.known)
    ratios = []
    for _ in range(400):
        negatives = Negatives.of(queries, graph_index, proposals, 16, generator)
        assert len(negatives.entity) < ENTITIES / 5
        sampled = negatives.add(scores[:, negatives.entity], proposals)[:1]
        # The answer's logit is raised like any other, which shifts the loss but not its normaliser.
        shift = negatives.log_chance[negatives.columns(queries.answer)[0]]
        ratios.append(
            (negatives.loss(sampled, queries[:1], graph_index.known) - shift - exact).exp()
        )
    assert_close(torch.stack(ratios).mean(), torch.tensor(1.0), atol=0.03, rtol=0)


def test_known_answers_and_absent_proposals_get_no_gradient():
    generator = torch.Generator().manual_seed(1)
    graph_index, queries, proposals = posed(generator)
    proposals.score.requires_grad_()
    scores = torch.zeros(6, ENTITIES, requires_grad=True)
    negatives = Negatives.of(queries, graph_index, proposals, 4, generator)
    negatives.loss(
        negatives.add(scores[:, negatives.entity], proposals), queries, graph_index.known
    ).backward()
    expected = torch.zeros(6, ENTITIES)
    expected[:, negatives.entity] = 1
    expected[graph_index.known.answers(queries)] = 0
    expected[torch.arange(6), queries.answer] = -1
    assert torch.equal(scores.grad.sign(), expected)
    assert torch.equal(proposals.score.grad.sign(), expected[proposals.query, proposals.entity])


def test_with_every_entity_drawn_the_loss_is_the_exact_one():
    generator = torch.Generator().manual_seed(2)
    graph_index, queries, proposals = posed(generator)
    scores, every = torch.randn(6, ENTITIES, generator=generator), Negatives.every(ENTITIES)
    exact = filtered_loss(add_scores(scores.clone(), proposals), queries, graph_index.known)
    assert torch.equal(every.loss(every.add(scores, proposals), queries, graph_index.known), exact)


def test_popular_entities_are_drawn_in_proportion_to_their_facts():
    facts = FactTable.from_rows(torch.zeros(2, dtype=torch.long), torch.tensor([[0, 1], [0, 3]]))
    drawn = popular_entities(facts, 8000, torch.Generator().manual_seed(0))
    assert_close(drawn.bincount() / 8000, torch.tensor([0.5, 0.25, 0, 0.25]), atol=0.02, rtol=0)


def test_known_entities_are_left_out_of_a_uniform_draw():
    assert set(uniform_except(5, 200, np.array([1, 3]), np.random.default_rng(0))) == {0, 2, 4}
