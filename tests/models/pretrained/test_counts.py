"""Statistics against brute force, and scores that depend on the graph's structure alone."""

import math
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.sampling import even_share
from refactor_kg.rules.table import CHAIN_1, CHAIN_2, CHAIN_3

ENTITIES, TRIPLES, MIXED = 7, [2, 2, 2], [2, 3, 1, 2, 4]


def facts_with(arity, most=30):
    entity = st.integers(0, ENTITIES - 1)
    kinds = [st.tuples(st.just(r), st.tuples(*[entity] * n)) for r, n in enumerate(arity)]
    return st.lists(st.one_of(kinds), min_size=1, max_size=most, unique=True)


@given(facts_with(MIXED))
def test_overlaps_count_the_entities_that_fill_both_roles(index_of, facts):
    roles = [(r, i) for r, n in enumerate(MIXED) for i in range(n)]
    holders = [{row[i] for kind, row in facts if kind == r} for r, i in roles]
    both = np.array([[len(first & second) for second in holders] for first in holders])
    counts = Counts.of(index_of(facts, ENTITIES, MIXED), CountingConfig())
    overlaps = counts.roles.overlaps(np.arange(len(roles)))
    assert (overlaps.of_answers.toarray() == both).all()
    for asked, role in enumerate(roles):
        given = [s for s, other in enumerate(roles) if other[0] == role[0] and other != role]
        expected = both[given].sum(0) / max(1, len(given))
        assert overlaps.of_given.toarray()[asked] == pytest.approx(expected)


def chain_record(facts, head, body):
    """Hits and misses, by walking. A step is 2 × its relation, plus 1 from tail to head."""

    def links(step):
        return [
            (fact, *fact[1][:: -1 if step & 1 else 1]) for fact in facts if fact[0] == step // 2
        ]

    hits = misses = 0
    for hidden, source, answer in links(head):
        walks = [[source]]
        for step in body:
            usable = [(x, y) for fact, x, y in links(step) if fact != hidden]
            walks = [[*w, y] for w in walks for x, y in usable if x == w[-1] and y not in w]
        proposed = {walk[-1] for walk in walks}
        hits += answer in proposed
        misses += len(proposed - {y for _, x, y in links(head) if x == source})
    return hits, misses


@settings(max_examples=15)
@given(facts_with(TRIPLES, 14))
def test_chains_have_the_records_that_walking_gives(index_of, facts):
    rules = Counts.of(index_of(facts, ENTITIES, TRIPLES), CountingConfig()).rules
    for row, hits, misses in zip(rules.rows, rules.hits, rules.misses, strict=True):
        if row[0] in (CHAIN_1, CHAIN_2, CHAIN_3):
            head, *body = row[row >= 0][1:]
            assert (hits[0], misses[0]) == chain_record(facts, head, body)
            assert (hits[1], misses[1]) == chain_record(
                facts, head ^ 1, [s ^ 1 for s in body[::-1]]
            )


@settings(max_examples=15)
@given(facts_with(TRIPLES, 14))
def test_a_link_has_the_best_confidence_of_the_chains_through_it(index_of, facts):
    counts = Counts.of(index_of(facts, ENTITIES, TRIPLES), CountingConfig())
    best = np.zeros((6, 6, 2))  # By asked role, link role reached, and place in a chain of two.
    for head, *body in product(range(6), repeat=3):
        hits, misses = chain_record(facts, head, body)
        for place, step in enumerate(body):
            cell = head ^ 1, step ^ 1, place
            best[cell] = max(best[cell], math.sqrt(hits / (hits + misses + 3)))
    found = counts.chains.features(*np.divmod(np.arange(36), 6)).reshape(6, 6, -1, 4)
    assert found[:, :, 1:3, 0] == pytest.approx(best, abs=1e-6)


def renamed(facts, arity, rng):
    """The same graph with other ids and in another order, and where each entity and fact went."""
    entity, relation = (
        rng.permutation(max(max(row) for _, row in facts) + 1),
        rng.permutation(len(arity)),
    )
    order = rng.permutation(len(facts))
    moved = [(relation[facts[i][0]], entity[list(facts[i][1])].tolist()) for i in order]
    return moved, [arity[r] for r in relation.argsort()], entity, order.argsort()


def assert_ids_do_not_matter(network, index_of, facts, arity, config, seed):
    moved, moved_arity, entity, place = renamed(facts, arity, np.random.default_rng(seed))
    first, second = (
        index_of(facts, len(entity), arity),
        index_of(moved, len(entity), moved_arity),
    )
    expected = network(Counts.of(first, config), first.facts.queries())
    found = network(Counts.of(second, config), second.facts[torch.from_numpy(place)].queries())
    assert_close(found[:, entity], expected, atol=2e-3, rtol=1e-4)


@settings(max_examples=20)
@given(facts_with(MIXED), st.integers(0, 99))
def test_scores_depend_on_neither_ids_nor_row_order(network, index_of, facts, seed):
    assert_ids_do_not_matter(network, index_of, facts, MIXED, CountingConfig(), seed)


@pytest.mark.parametrize("seed", range(3))
def test_nor_do_they_when_everything_is_sampled_and_pruned(network, index_of, seed):
    rng, arity = np.random.default_rng(seed), [2, 2, 3, 2]
    drawn = [
        (r, tuple(rng.integers(40, size=arity[r]).tolist())) for r in rng.integers(4, size=300)
    ]
    tight = CountingConfig(60, 20, 5, max_rules=10, walk_budget=200, max_pairs=16, max_links=40)
    assert_ids_do_not_matter(network, index_of, list(set(drawn)), arity, tight, seed)


@settings(max_examples=10)
@given(facts_with(MIXED, 12))
def test_a_query_scores_the_same_in_any_batch(network, index_of, facts):
    counts = Counts.of(index_of(facts, ENTITIES, MIXED), CountingConfig())
    queries = counts.graph_index.facts.queries()
    alone = [network(counts, queries[i : i + 1]) for i in range(min(len(queries), 6))]
    assert_close(torch.cat(alone), network(counts, queries)[:6], atol=2e-3, rtol=1e-4)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=6), st.integers(30, 200))
def test_relations_share_the_examples_evenly(sizes, total):
    most = even_share(np.array(sizes), total)
    assert np.minimum(sizes, most).sum() <= total
    assert most >= max(sizes) or np.minimum(sizes, most + 1).sum() > total


@pytest.mark.parametrize("arity", [[2], [1], [10, 2]], ids=["triples", "unary", "very_wide"])
@pytest.mark.parametrize("known", [0, 1])
def test_a_graph_with_next_to_no_facts_is_scored(network, index_of, arity, known):
    facts = [(0, range(arity[0]))]
    counts = Counts.of(index_of(facts[:known], 12, arity), CountingConfig())
    queries = index_of(facts, 12, arity).facts.queries()
    assert network(counts, queries).isfinite().all()
    assert network(counts, queries[:0]).shape == (0, 12)


def test_validation_facts_reveal_that_joined_entities_gain_no_facts(network, index_of):
    rng = np.random.default_rng(0)
    pairs = rng.permutation([p for p in permutations(range(50), 2) if p[0] < p[1]]).tolist()
    facts = [(r, pair) for pair in pairs[:300] for r in (0, 1)] + [(1, p) for p in pairs[300:400]]
    counts = Counts.of(index_of(facts, 50, [2, 2]), CountingConfig())
    usual = index_of([(0, pair) for pair in pairs[300:400]], 50, [2, 2]).facts
    assert counts.expecting(usual).joined == counts.expecting(usual[:0]).joined == 0
    apart = counts.expecting(index_of([(0, p) for p in pairs[400:500]], 50, [2, 2]).facts)
    assert apart.joined < -5

    query = usual.queries()[1:2]
    given = int(query.given.max())
    neighbours = {e for _, pair in facts if given in pair for e in pair} - {given}
    change = network(apart, query) - network(counts, query)
    expected = torch.tensor([[apart.joined * (e in neighbours) for e in range(50)]])
    assert_close(change, expected, atol=1e-4, rtol=0)
    assert not len(Inputs.of(replace(apart, joined=0.0), query).joined.query)
