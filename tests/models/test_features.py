import pytest
import torch

import refactor_kg as rk
from refactor_kg.models import Conditional, ReFactor

GRAPH, HIDDEN = rk.datasets.generate_world(60).graph.split(0.1, seed=0)

pytestmark = pytest.mark.parametrize(
    "method",
    [ReFactor(depth=1, channels=32, steps=60), Conditional(depth=1, steps=150)],
    ids=lambda method: method.name,
)


def clubs(prefix):
    """Members know others of their club, which their features alone give away."""
    torch.manual_seed(len(prefix))
    names = [f"{prefix}{i}" for i in range(240)]
    facts = [(names[i], "knows", names[i + 120]) for i in range(120)]
    features = {name: torch.eye(12)[i % 12] + 0.1 * torch.randn(12) for i, name in enumerate(names)}
    return rk.KnowledgeGraph.from_facts(facts).with_features(features).split(0.3, seed=0)


def test_given_features_carry_over_to_new_entities(method):
    model = rk.LinkPredictor(method).fit(clubs("a")[0])
    graph, hidden = clubs("bb")
    assert model.transfer(graph, adapt=False).evaluate(hidden).hits_at(20) > 0.8
    with pytest.raises(rk.RefactorKGError, match="12 features"):
        model.transfer(graph.facts(), adapt=False)


def test_features_that_training_never_had_change_no_frozen_score(method):
    model = rk.LinkPredictor(method).fit(GRAPH)
    featured = GRAPH.with_features({name: torch.randn(3) for name in GRAPH.entities})
    assert model.transfer(featured, adapt=False).evaluate(HIDDEN).mrr == model.evaluate(HIDDEN).mrr
