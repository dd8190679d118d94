"""Every method on a GPU, and its files on either device."""

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from tests.models.test_contract import GRAPH, HIDDEN, NEW_GRAPH, NEW_HIDDEN, QUICK, chance, queries
from tests.tasks.recommend import test_recommender as shops

GPU = "cuda"
CLOSE = {"atol": 1e-3, "rtol": 1e-3, "check_device": False}
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
both_ways = pytest.mark.parametrize(("first", "second"), [(GPU, "cpu"), ("cpu", GPU)])


@both_ways
@pytest.mark.parametrize("name", QUICK)
def test_a_predictor_trains_on_one_device_and_loads_on_the_other(name, first, second, tmp_path):
    model = rk.LinkPredictor(QUICK[name], device=first).fit(GRAPH)
    model.save(tmp_path / "model.rkg")
    loaded, asked = rk.load(tmp_path / "model.rkg", device=second), queries(HIDDEN)
    assert (model.device.type, loaded.device.type) == (first, second)
    assert_close(loaded.scores(asked), model.scores(asked), **CLOSE)
    for predictor in (model, loaded):
        assert predictor.evaluate(HIDDEN).mrr > 2 * chance(GRAPH)
        assert predictor.predict(asked[0], k=3)["probability"].between(0, 1).sum() == 3
        assert len(predictor.complete(k=5)) == 5
    if model.method.transfers:
        assert loaded.transfer(NEW_GRAPH).evaluate(NEW_HIDDEN).mrr > 2 * chance(NEW_GRAPH)


@both_ways
@pytest.mark.parametrize("method", shops.METHODS, ids=shops.NAMES)
def test_a_recommender_trains_on_one_device_and_loads_on_the_other(method, first, second, tmp_path):
    shop = rk.Recommender(method, device=first).fit(shops.PAIRS, shops.FACTS)
    shop.save(tmp_path / "shop.rkg")
    loaded = rk.load(tmp_path / "shop.rkg", device=second)
    assert_close(loaded.scores(shops.PAIRS), shop.scores(shops.PAIRS), **CLOSE)
    for recommender in (shop, loaded):
        assert set(recommender.recommend("fan0", k=3)["item"]) <= shops.FIRST_DIRECTORS
