"""RippleNet against its formulas, written as loops."""

from collections import Counter

import numpy as np
import pytest
import torch

import refactor_kg as rk
from refactor_kg.models.recommending.ripples import even_hops
from tests.models.recommending.test_recommending import assert_is_in_graph, cases, random_shop

SMALL = rk.models.RippleNet(4, facts=4, steps=10)


def papers_score(scorer, hops, item):
    """And its derivative by each fact's logit, with the item's vectors held still."""
    vector, response = scorer.entity[item].detach(), 0
    shifts = torch.zeros(len(hops), hops[0].head.size, requires_grad=True)
    for ((head,), (step,), (tail,)), shift in zip(hops, shifts, strict=True):
        keys = [scorer.entity[h] @ scorer.relation[r] for h, r in zip(head, step, strict=True)]
        own = (torch.stack(keys) @ vector + shift).softmax(0) @ scorer.entity[tail]
        vector, response = ((vector + own) @ scorer.update).detach(), response + own
    score = vector @ response
    return score.item(), torch.autograd.grad(score, shifts)[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_score_is_the_papers_and_its_path_starts_where_the_facts_raise_it_most(seed):
    scorer = rk.Recommender(SMALL).fit(*random_shop(seed)).scorer
    for profile, items in list(cases(scorer))[:4]:
        hops = scorer._hops(profile)
        with torch.no_grad():
            scores, paths = scorer.scores(profile, items).tolist(), scorer.paths(profile, items)
        for item, score, path in zip(items, scores, paths, strict=True):
            expected, slopes = papers_score(scorer, hops, item)
            assert score == pytest.approx(expected, abs=1e-4)
            by_seed = {s: slopes[:, hops[0].head[0] == s].sum() for s in profile.owned}
            assert by_seed[path.nodes[0]] >= max(by_seed.values()) - 1e-6
            assert_is_in_graph(path, profile, item, scorer.graph)


def test_hops_follow_the_graphs_facts_evenly():
    scorer = rk.Recommender(SMALL).fit(*random_shop(0)).scorer
    graph, links = scorer.graph, scorer.facts
    known = {(entity, scorer.loop, entity) for entity in range(graph.first_user)}
    for relation, (head, tail) in zip(graph.fact_type, graph.table.rows().tolist(), strict=True):
        if relation and head != tail:
            known |= {(head, 2 * int(relation), tail), (tail, 2 * int(relation) + 1, head)}
    first, second = even_hops(links, np.arange(4), 2, 2000)
    counts = Counter(zip(*(ids[0].tolist() for ids in first), strict=True))
    assert set(counts) == {fact for fact in known if fact[0] < 4}
    for (head, _, _), count in counts.items():
        assert count == pytest.approx(500 / (links.degree[head] + 1), abs=5)
    assert (second.head == first.tail).all()
    assert set(zip(*(ids[0].tolist() for ids in second), strict=True)) <= known


def test_a_training_item_never_seeds_its_own_hops_and_no_owned_item_is_a_negative():
    pairs = [(f"u{u}", f"i{u} {n}") for u in range(6) for n in range(1 + u)]
    shop = rk.Recommender(SMALL).fit(pairs)
    owner = np.array([int(name[1]) for name in shop.items])
    examples = shop.scorer._examples(np.random.default_rng(0))
    for seeds, items, counts in (next(examples) for _ in range(20)):
        user = owner[items[:, :1]]
        assert (owner[seeds] == user).all()
        assert not (seeds == items[:, :1])[counts[:, 0]].any()
        assert (counts[:, :1] == (user > 0)).all()
        assert (counts[:, 1:] == (owner[items[:, 1:]] != user) & (user > 0)).all()
