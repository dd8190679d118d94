import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import refactor_kg as rk
from refactor_kg.evaluation.split import Split
from refactor_kg.models import ComplEx, Conditional, Hybrid
from refactor_kg.models.ensemble.mixing import fit_mix

GRAPH, HIDDEN = rk.datasets.generate_world(100).graph.split(0.15, seed=0)
QUICK = Hybrid(Conditional(steps=40), embeddings=ComplEx(channels=32, epochs=5))


class Noisy:
    """Knows each answer, through noise of a given size."""

    device, queries_at_once, num_entities = torch.device("cpu"), 10**6, 300

    def __init__(self, signal, noise):
        self.signal, self.noise = signal, noise

    def __call__(self, queries):
        answer = torch.nn.functional.one_hot(queries.rows.amax(1) ^ 1, self.num_entities)
        return self.signal * answer + self.noise * torch.randn(answer.shape)


def mix_of(*parts):
    torch.manual_seed(0)
    pairs = rk.KnowledgeGraph.from_facts(
        [(2 * i, r, 2 * i + 1) for i in range(150) for r in "rstu"]
    ).table
    split = Split(pairs[torch.arange(0)], pairs, pairs)
    ((weights, mrr, _),) = fit_mix(list(parts), split, torch.ones(len(parts)), 0, [len(parts)])
    return weights, mrr


def test_the_mix_weighs_each_part_by_its_signal_over_its_variance():
    weights, mrr = mix_of(Noisy(2, 1), Noisy(3, 2))
    assert weights.tolist() == pytest.approx([2 / 1**2, 3 / 2**2], rel=0.15)
    assert mrr > max(mix_of(Noisy(2, 1))[1], mix_of(Noisy(3, 2))[1]) + 0.05


def test_a_useless_part_does_no_harm():
    assert mix_of(Noisy(3, 1), Noisy(-1, 30))[1] > mix_of(Noisy(3, 1))[1] - 0.03


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor(QUICK).fit(GRAPH)


@pytest.mark.usefixtures("uncorrected")
def test_it_is_no_worse_than_its_parts(model):
    parts = [rk.LinkPredictor(method).fit(GRAPH) for method in (QUICK.network, QUICK.rules)]
    assert model.evaluate(HIDDEN).mrr > max(part.evaluate(HIDDEN).mrr for part in parts) - 0.01


def test_frozen_scores_follow_names_and_ignore_them_on_new_entities(model):
    asked = [rk.Fact(fact.relation, fact.entities[0], None) for fact in HIDDEN.facts()]

    def scores(suffix, order):
        def renamed(fact):
            return rk.Fact(fact.relation, *(name and name + suffix for name in fact.entities))

        moved = model.transfer(list(map(renamed, GRAPH.facts()[::order])), adapt=False)
        columns = moved.graph.entities.ids([name + suffix for name in GRAPH.entities])
        return moved.scores(map(renamed, asked))[:, columns]

    torch.testing.assert_close(scores("", -1), model.scores(asked), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(scores(" I", -1), scores(" II", 1), atol=1e-3, rtol=1e-3)


def test_embeddings_survive_added_facts_but_not_deleted_ones_or_an_unrelated_graph(few_rule_steps):
    def numbered(population):
        graph = rk.datasets.generate_world(40, population=population).graph
        return [
            (graph.entities.index(h), r, graph.entities.index(t))
            for h, r, t in graph.to_pandas().values
        ]

    def parts(graph):
        explanation = model.transfer(graph, adapt=False).explain("married_to(0, 1)")
        return [part.name for part in explanation.parts]

    model = rk.LinkPredictor(QUICK).fit(numbered(0))
    assert "embeddings" in parts([*numbered(0), ("new", "lives_in", 0)])
    assert "embeddings" not in parts([fact for fact in numbered(0) if fact[0] != 0])
    assert "embeddings" not in parts([(h, r, 45 - t) for h, r, t in numbered(1)])


def test_ctrl_c_in_the_first_part_still_gives_a_model(ctrl_c):
    calls = []

    def interrupt_once(*_):
        calls.append(None)
        if len(calls) == 30:
            ctrl_c()

    with register_optimizer_step_pre_hook(interrupt_once):
        model = rk.LinkPredictor().fit(GRAPH)
    assert (model.history.stopped_by, len(calls) < 50) == ("interrupt", True)
    assert model.evaluate(HIDDEN).mrr > 0.4


def test_a_time_limit_that_has_passed_still_gives_a_model():
    model = rk.LinkPredictor().fit(GRAPH, max_minutes=1e-9)
    assert model.history.stopped_by == "max_minutes"
    assert (
        model.predict("married_to(?, " + GRAPH.entities[-1] + ")")["probability"]
        .between(0, 1)
        .all()
    )


def test_embeddings_neither_help_nor_harm_a_candidate_that_has_none(few_rule_steps):
    graph = rk.datasets.generate_world(40).graph
    method = rk.models.Hybrid(rk.models.Conditional(steps=10), embeddings=rk.models.ComplEx(16))
    person = next(fact.entities[0] for fact in graph.facts() if fact.relation == "lives_in")
    model = rk.LinkPredictor(method).fit(graph)
    model = model.transfer(graph + [("newcomer", "married_to", person)], adapt=False)  # noqa: RUF005
    shares = []
    for weight in (0.0, 0.8):
        model.scorer.mix[1, 2] = weight
        query = rk.Fact("married_to", person, None)
        missing = [*model.predict(query, k=1000)["entity"], person]  # With the loop.
        scores = model.scores(query)[0, model.graph.entities.ids(missing)]
        shares.append(float(scores.softmax(0)[missing.index("newcomer")]))
    assert shares[1] == pytest.approx(shares[0], rel=1e-3)


@pytest.mark.usefixtures("uncorrected")
def test_it_is_accurate_on_real_entities_that_it_never_saw(real_data):
    data = rk.datasets.GraIL(real_data / "grail", "fb237_v1")
    method = Hybrid(Conditional(steps=150), embeddings=ComplEx(64, None, epochs=5))
    model = rk.LinkPredictor(method).fit(data.train, data.valid)
    seen = model.evaluate(data.test)
    unseen = model.transfer(data.new_graph, adapt=False).evaluate(data.new_valid + data.new_test)
    assert seen.mrr > 0.5
    assert unseen.mrr > 0.47
