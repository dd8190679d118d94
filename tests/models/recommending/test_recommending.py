"""`affinity` and `kprn` against dense or enumerated oracles."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import sparse

import refactor_kg as rk
from refactor_kg.models.recommending.affinity_mix import logits_of
from refactor_kg.models.recommending.item_vectors import item_vectors


def random_shop(seed):
    random = np.random.default_rng(seed)
    pairs = [(f"u{u}", f"i{i}") for u, i in random.integers((8, 12), size=(20, 2))]
    facts = [(f"i{i}", "tag", f"e{e}") for i, e in random.integers((12, 8), size=(10, 2))]
    facts += [(f"e{a}", "near", f"e{b}") for a, b in random.integers(8, size=(4, 2))]
    return pairs, [*facts, (pairs[0][1], "sequel_of", pairs[1][1])]


def cases(scorer):
    for user in range(scorer.graph.first_user, scorer.num_entities):
        profile = scorer.profile(user)
        yield profile, np.setdiff1d(np.arange(scorer.graph.num_items), profile.owned)


def assert_is_in_graph(path, profile, item, graph):
    facts = set(zip(graph.fact_type.tolist(), *graph.table.rows().T.tolist(), strict=True))
    assert path.nodes[0] in profile.owned
    assert path.nodes[-1] == item
    assert len({profile.user, *path.nodes}) == 1 + len(path.nodes)
    for ends, kind in zip(pairwise(path.nodes), path.steps, strict=True):
        assert kind < 0 or (kind // 2, *ends[:: -1 if kind % 2 else 1]) in facts


@pytest.mark.parametrize("seed", range(4))
def test_affinity_shows_the_item_whose_summands_the_score_would_miss_most(seed):
    scorer = rk.Recommender().fit(*random_shop(seed)).scorer
    size = scorer.graph.num_items
    for profile, items in cases(scorer):
        terms = scorer._terms([profile.owned], size)[0]
        losses, summed = [], torch.zeros_like(terms)
        for start in profile.owned:
            alone = scorer._terms([np.array([start])], size)[0]
            alone[:, :2] = 0
            alone[:, 2:6] /= len(profile.owned) ** 0.5
            rest = terms - alone
            summed += alone
            losses.append(logits_of(terms, scorer.mix) - logits_of(rest, scorer.mix))
        assert torch.allclose(summed[:, 2:], terms[:, 2:], atol=1e-5)
        losses = torch.stack(losses)
        for item, path in zip(items, scorer.paths(profile, items), strict=True):
            shown = losses[list(profile.owned).index(path.nodes[0]), item] if path else 0
            assert shown >= losses[:, item].max() - 2e-3
            if path:
                assert_is_in_graph(path, profile, item, scorer.graph)


def test_affinitys_scores_are_log_chances_of_the_missing_items():
    scorer = rk.Recommender().fit(*random_shop(0)).scorer
    for profile, items in cases(scorer):
        assert scorer.scores(profile, items).exp().sum() == pytest.approx(1, abs=1e-5)


def test_affinity_learns_which_relation_matters():
    random = np.random.default_rng(0)
    facts = [(f"i{i}", "maker", f"m{i % 6}") for i in range(60)]
    facts += [(f"i{i}", "colour", f"c{i // 10}") for i in range(60)]
    pairs = [(u, f"i{u % 6 + 6 * i}") for u in range(60) for i in random.choice(10, 4, False)]
    _, maker, colour = rk.Recommender().fit(pairs, facts).scorer.relevance
    assert maker > 0.8 > 0.2 > colour


def test_item_vectors_match_a_dense_eigendecomposition():
    dense = (np.random.default_rng(0).random((40, 20)) < 0.3) * (np.arange(20) > 0)
    vectors = item_vectors(sparse.csr_array(dense.astype("f4")), [5], seed=0).numpy()
    dense = dense[dense.sum(1) > 1]
    walk = dense / np.sqrt(dense.sum(1, keepdims=True) * (dense.sum(0) + 5))
    values, basis = (part[..., ::-1] for part in np.linalg.eigh(walk.T @ walk))
    expected = basis[1:, :5] * np.sqrt(values[:5].clip(max=values[1]) - values[5])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert vectors[1:] @ vectors[1:].T == pytest.approx(expected @ expected.T, abs=0.02)
    assert not vectors[0].any()


def enumerated_terms(scorer, profile):
    """For each end, every path's term, with the network run on that path alone."""
    graph, reader, steps, terms = scorer.graph, scorer.reader, defaultdict(list), defaultdict(dict)
    for relation, (head, tail) in zip(graph.fact_type.tolist(), graph.table.rows(), strict=True):
        if head != tail:
            steps[int(head)].append((int(tail), 2 * relation + 1))
            steps[int(tail)].append((int(head), 2 * relation))
    walks = [((profile.user,), (), 1.0)]
    for _ in range(scorer.method.max_nodes - 1):
        walks = [
            ((*nodes, target), (*types, kind), chance / len(steps[nodes[-1]]))
            for nodes, types, chance in walks
            for target, kind in steps[nodes[-1]]
            if target not in nodes
        ]
        for nodes, types, chance in walks:
            ids = torch.tensor(nodes)
            parts = [
                reader.entity(ids + 1),
                reader.entity_type((ids >= graph.num_items).long() + (ids >= graph.first_user)),
                reader.relation(torch.tensor([*types, reader.end])),
            ]
            score = float(reader.readout(reader.lstm(torch.cat(parts, 1))[0][-1]))
            weight = chance * graph.num_items * np.exp(score / scorer.method.temperature)
            terms[nodes[-1]][nodes[1:], tuple(role ^ 1 for role in types[1:])] = weight
    return terms


@torch.no_grad()
def test_kprn_pools_every_path_and_shows_the_heaviest():
    method = rk.models.KPRN(max_nodes=5, temperature=0.5, steps=10)
    scorer = rk.Recommender(method).fit(*random_shop(1)).scorer
    scorer.method = rk.models.KPRN(max_nodes=5, temperature=0.5, paths=3000)
    for profile, items in list(cases(scorer))[:3]:
        terms = enumerated_terms(scorer, profile)
        expected = [np.log(sum(terms[i].values()) + float(scorer.pathless.exp())) for i in items]
        assert scorer.scores(profile, items).tolist() == pytest.approx(expected, abs=0.02)
        for item, path in zip(items, scorer.paths(profile, items), strict=True):
            shown = terms[item][tuple(path.nodes), tuple(path.steps)] if path else 0
            assert shown >= 0.98 * max(terms[item].values(), default=0)


def test_kprn_never_trains_on_a_path_that_takes_the_interaction_itself():
    scorer = rk.Recommender(rk.models.KPRN(steps=1)).fit(*random_shop(2)).scorer
    examples = scorer._examples(np.random.default_rng(0))
    for user, paths, is_owned in (next(examples) for _ in range(100)):
        ends = paths.nodes[np.arange(len(paths.length)), paths.length]
        is_positive = np.array(is_owned)[paths.owner]
        assert (np.isin(ends, scorer.profile(user).owned) == is_positive).all()
        assert not np.isin(paths.nodes[:, 0], ends[is_positive]).any()
        assert all(user not in row[:n] for row, n in zip(paths.nodes, paths.length, strict=True))


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_walks_weigh_the_same_when_their_last_step_is_taken_backwards(depth):
    scorer = rk.Recommender(rk.models.Affinity(depth=depth)).fit(*random_shop(1)).scorer
    items = np.arange(scorer.graph.num_items)
    for walks in scorer._walks:
        for end in items:
            forwards = walks.from_items(np.array([end]))[:, items]
            assert walks.between(items, end)[0] == pytest.approx(forwards, abs=1e-6)


def test_kprn_refuses_a_large_shop_unless_its_training_is_bounded(monkeypatch):
    monkeypatch.setattr("refactor_kg.models.recommending.kprn.MOST_FACTS_UNBOUNDED", 10)
    with pytest.raises(rk.RefactorKGError, match="max_minutes or steps"):
        rk.Recommender("kprn").fit(*random_shop(0))
    assert rk.Recommender("kprn").fit(*random_shop(0), max_minutes=1e-4).history
    assert rk.Recommender(rk.models.KPRN(steps=1)).fit(*random_shop(0)).history
