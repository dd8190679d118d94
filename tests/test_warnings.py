import pytest

import refactor_kg as rk

FACTS = ["knows(ada, bob)", "knows(bob, cy)"]
MLN = "Smokes(person)\nCoughs(person)\n1.5 Smokes(x) => Coughs(x)"
CALLS = {
    "lookalikes": lambda _: rk.KnowledgeGraph.from_facts(["knows(ada, Ada)"]),
    "features": lambda model: model.graph.with_features({"ada": [1.0]}),
    "update": lambda model: model.update(remove=["knows(cy, ada)"]),
    "complete": lambda model: model.complete(1, exclude=["knows(ada, eve)"]),
    "markov logic": lambda _: rk.MarkovLogicNetwork.parse(MLN).infer(
        rk.KnowledgeGraph.from_facts(["Smokes(A)", "Sings(A)"]), ["Coughs"]
    ),
}


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor().fit(FACTS, adapt=False)


@pytest.mark.parametrize("name", CALLS)
def test_a_warning_points_at_the_callers_line(name, model):
    with pytest.warns(UserWarning) as caught:
        CALLS[name](model)
    assert {warning.filename for warning in caught} == {__file__}
