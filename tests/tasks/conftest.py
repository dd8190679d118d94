import pytest

import refactor_kg as rk


@pytest.fixture(scope="package")
def world():
    return rk.datasets.generate_world(200)


@pytest.fixture(scope="package")
def hidden(world):
    return world.graph.split(0.1, seed=0)[1]


@pytest.fixture(scope="package")
def hybrid(world):
    method = rk.models.Hybrid(
        rk.models.Conditional(steps=150), embeddings=rk.models.ComplEx(32, epochs=6)
    )
    return rk.LinkPredictor(method).fit(world.graph.split(0.1, seed=0)[0])
