"""The learned weights against ridge regressions solved one by one, and their place in the mix."""

import numpy as np
import pytest
import torch
from scipy import sparse

import refactor_kg as rk
from refactor_kg.models.recommending import affinity_mix
from refactor_kg.models.recommending.affinity_mix import PRIOR, REGRESSION, WithheldItems
from refactor_kg.models.recommending.item_regression import (
    NO_WEIGHTS,
    ItemRegression,
    Penalty,
    best_penalty,
)


def random_matrix(seed):
    random = np.random.default_rng(seed)
    return (random.random((30, 12)) < random.random(12) * 0.6).astype("f4")


def ridge_weights(dense, core, penalty):
    """`[items, items]`, from an item to an item."""
    length = dense.sum(1).clip(min=1)
    weight = length**-penalty.balance
    weight *= length.sum() / (weight @ length)
    users = weight @ dense[:, core]
    shares = np.zeros(dense.shape[1])
    shares[core] = (1 + users) ** penalty.balance
    shares *= penalty.strength * users.sum() / (shares[core] @ users)
    weights = np.zeros((dense.shape[1],) * 2)
    for item in range(dense.shape[1]):
        inputs = core[core != item]
        weighted = dense[:, inputs].T * weight
        gram = weighted @ dense[:, inputs] + np.diag(shares[inputs])
        weights[inputs, item] = np.linalg.solve(gram, weighted @ dense[:, item])
    return weights


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("max_items", [1, 5, 100])
@pytest.mark.parametrize("penalty", [Penalty(3, 0), Penalty(2, 0.5)])
def test_each_items_weights_are_its_ridge_regression_on_the_core(seed, max_items, penalty):
    dense = random_matrix(seed)
    model = ItemRegression(sparse.csr_array(dense), max_items, penalty)
    users = dense.sum(0)
    assert sorted(users[model.core]) == sorted(users[users > 1])[-max_items:]
    expected, owned = ridge_weights(dense, model.core, penalty), np.array([0, 3, 4, 9])
    histories = [owned, owned[:0], owned[1:2]]
    sums = np.stack([expected[items].sum(0) for items in histories])
    assert model.from_items(histories) == pytest.approx(sums, abs=1e-5)
    for item in np.setdiff1d(np.arange(12), owned):
        assert model.between(owned, item) == pytest.approx(expected[owned, item], abs=1e-5)


def test_gains_are_those_of_the_filtered_ranks():
    dense, penalty = random_matrix(0), Penalty(3, 0)
    wanted = random_matrix(1) * (1 - dense)
    model = ItemRegression(sparse.csr_array(dense), 8, penalty)
    scores = dense @ ridge_weights(dense, model.core, penalty)
    expected = []
    for user, item in zip(*wanted.nonzero(), strict=True):
        others = model.core[(dense + wanted)[user, model.core] == 0]
        if item in model.core:
            expected.append(1 / np.log2(2 + (scores[user, others] >= scores[user, item]).sum()))
    gains = model.gains(sparse.csr_array(dense), sparse.csr_array(wanted))
    assert sorted(gains.tolist()) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("best", [Penalty(0.3, 0.5), Penalty(900, 0.5), Penalty(70, 0)])
def test_the_search_finds_the_best_penalty_even_if_it_is_plain_eases(best):
    def quality(penalty):
        return -abs(np.log(penalty.strength / best.strength)) - (penalty.balance != best.balance)

    owned = sparse.csr_array(random_matrix(0))
    strength, balance = best_penalty(owned, quality, lambda: False)
    assert balance == best.balance
    assert 2**-0.5 <= strength / best.strength <= 2**0.5
    assert best_penalty(owned, quality, lambda: True) == NO_WEIGHTS


def test_a_substitute_counts_against_an_item_that_the_same_users_would_want():
    random, pairs = np.random.default_rng(0), []
    for user in range(300):
        aisles = 6 * (user % 2) + random.choice(6, 5, replace=False)
        pairs += [(f"u{user}", f"aisle{a} brand{random.integers(2)}") for a in aisles]
    history = [f"aisle{aisle} brand0" for aisle in range(4)]
    shop = rk.Recommender().fit(pairs)
    best = shop.recommend(history=history, k=8)
    assert {item[:6] for item in best["item"][:4]} == {"aisle4", "aisle5"}
    one, other = (shop.items.index(f"aisle0 brand{brand}") for brand in range(2))
    assert shop.scorer._terms([np.array([one])], 24)[0, other, REGRESSION] < 0


def test_a_weight_is_the_reason_where_no_walk_joins_the_items():
    """Both are substitutes of y, so each speaks for the other among the users of z."""
    baskets = [("x", "z"), ("y", "z"), ("w", "y")] * 5
    shop = rk.Recommender().fit([(f"u{u}", i) for u, items in enumerate(baskets) for i in items])
    shop.scorer.mix[4:6] = -20  # No resemblance.
    path = shop.recommend(history=["x"], k=3).set_index("item")["path"]["w"]
    assert path == "The user has x, and x has a learned weight in favour of w."


def test_a_block_of_users_gives_what_each_gives_alone():
    pairs = [(f"u{user}", f"i{item}") for user, item in np.argwhere(random_matrix(0))]
    scorer = rk.Recommender().fit(pairs).scorer
    size = scorer.graph.num_items
    owned, wanted = [np.array([0, 3]), np.array([], int), np.array([1])], [[1, 2], [4], [0, 3, 5]]

    def withheld(users):
        terms = scorer._terms(owned[users], size)
        return WithheldItems.of(terms, owned[users], wanted[users], torch.Generator())

    together, alone = (
        withheld(slice(3)),
        WithheldItems.cat([withheld(slice(u, u + 1)) for u in range(3)]),
    )
    torch.testing.assert_close(together.wanted, alone.wanted)
    torch.testing.assert_close(together.rank_alone, alone.rank_alone)
    torch.testing.assert_close(together.log_chances(scorer.mix), alone.log_chances(scorer.mix))


def test_a_mix_that_ranks_worse_than_one_term_gives_way_to_it():
    generator, examples = torch.Generator().manual_seed(0), []
    for _ in range(40):
        terms = torch.rand(50, 7, generator=generator)
        terms[:, REGRESSION] /= 10
        wanted = int(terms[1:, REGRESSION].argmax()) + 1
        examples.append(WithheldItems.of(terms[None], [np.array([0])], [[wanted]], generator))
    examples, poor = WithheldItems.cat(examples), torch.tensor(PRIOR)
    assert (examples.rank_alone[:, REGRESSION] == 1).all()
    assert examples.ranks(poor).mean() > 5
    assert examples.ranks(affinity_mix._no_worse_than_a_term(poor, examples)).mean() < 1.5
