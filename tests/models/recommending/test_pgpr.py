"""PGPR's search against an enumeration of walks, and what its agent learns."""

import numpy as np
import pytest
import torch

import refactor_kg as rk
from refactor_kg.models.recommending.pgpr_agent import Walks
from tests.models.recommending.test_recommending import assert_is_in_graph, cases, random_shop

SMALL = rk.models.PGPR(8, 8, batch_size=4, embedding_steps=5, steps=5)


def neighbours(graph, node):
    rows = graph.table.rows().tolist()
    return {a if b == node else b for a, b in rows if node in (a, b)}


def every_walk(scorer, walkers):
    """Each walk's log chance, with the agent asked about one state at a time."""
    found = [(Walks.starting(np.zeros(1, int)), 0.0)]
    for _ in range(3):
        states, found = found, []
        for walk, so_far in states:
            actions, logits, _ = scorer._policy(walk, walkers)
            for action in np.flatnonzero(actions.is_open[0]):
                chance = float(logits[0].log_softmax(0)[action])
                found.append((walk.extended(actions, [0], [action]), so_far + chance))
    return found


@torch.no_grad()
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_search_reaches_every_item_within_three_steps_by_its_likeliest_walk(seed):
    scorer = rk.Recommender(SMALL).fit(*random_shop(seed)).scorer
    graph = scorer.graph
    for profile, items in list(cases(scorer))[:3]:
        near = set().union(*(neighbours(graph, item) for item in profile.owned)) - {profile.user}
        near = near.union(*(neighbours(graph, node) for node in near))
        likeliest = {}
        for walk, chance in every_walk(scorer, scorer._walkers([profile])):
            moves = walk.nodes[0][walk.steps[0] != scorer.agent.stay].tolist()
            likeliest[tuple(moves)] = max(chance, likeliest.get(tuple(moves), -np.inf))
        own = scorer.embeddings.scores(profile, items)
        reward = ((own - own.mean()) / (own.max() - own.mean())).clamp(min=0)
        scores, paths = scorer.scores(profile, items), scorer.paths(profile, items)
        for item, score, expected, path in zip(items, scores, reward, paths, strict=True):
            assert (item in near) == (path is not None) == (score >= 0)
            if path:
                assert_is_in_graph(path, profile, item, graph)
                assert float(score) == pytest.approx(float(expected), abs=1e-4)
                top = max(chance for nodes, chance in likeliest.items() if nodes[-1] == item)
                assert likeliest[tuple(path.nodes)] == pytest.approx(top, abs=1e-4)


@torch.no_grad()
def test_a_hubs_actions_are_the_lacking_items_that_score_best():
    facts = [(f"i{i}", "in", "hub") for i in range(20)]
    pairs = [(f"u{i // 2}", f"i{i}") for i in range(20)]
    scorer = rk.Recommender(SMALL.changed(max_actions=3)).fit(pairs, facts).scorer
    profile, items = next(cases(scorer))
    at_hub = Walks(np.array([0]), np.array([[0, 20]]), np.array([[0, 2]]))
    actions = scorer.agent.actions(at_hub, scorer._walkers([profile]), scorer.links)
    best = items[scorer.embeddings.scores(profile, items).topk(3).indices]
    assert sorted(actions.node[actions.is_open]) == [*sorted(best), 20]


def test_the_agent_learns_to_avoid_the_dead_ends():
    facts = [(f"i{i}", "maker", f"m{i % 4}") for i in range(24)]
    facts += [(f"i{i}", "code", f"c{i} {n}") for i in range(24) for n in range(6)]
    pairs = [(f"u{u}", f"i{(u + 4 * n) % 24}") for u in range(24) for n in range(2)]

    @torch.no_grad()
    def chance_of_a_code(steps):
        method = SMALL.changed(embedding_steps=20, steps=steps, learning_rate=0.05)
        scorer = rk.Recommender(method).fit(pairs, facts).scorer
        walks = every_walk(scorer, scorer._walkers([next(cases(scorer))[0]]))
        code = 2 * scorer.graph.relations.index("g:code")
        return sum(np.exp(chance) for walk, chance in walks if code in walk.steps)

    assert chance_of_a_code(60) < 0.2 * chance_of_a_code(1)
