import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.probability.thresholds import Thresholds

WORLD = rk.datasets.generate_world(120, nary=True).graph
GRAPH, HIDDEN = WORLD.split(0.15, seed=0)
KNOWN, TRUE = GRAPH.facts(), HIDDEN.facts()
EVERY_TRUE = {*KNOWN, *TRUE}


def falsified(fact, draw):
    others = [f.entities[-1] for f in KNOWN if f.relation == fact.relation]
    candidates = (rk.Fact(fact.relation, *fact.entities[:-1], name) for name in others)
    return draw.choice([fact for fact in dict.fromkeys(candidates) if fact not in EVERY_TRUE])


@pytest.fixture(scope="module")
def false():
    draw = random.Random(0)
    return [falsified(fact, draw) for fact in TRUE]


@pytest.fixture(scope="module")
def trained():
    return rk.LinkPredictor("rules").fit(GRAPH)


@pytest.fixture
def model(trained):
    return trained.transfer(GRAPH, adapt=False)


def test_at_first_it_gives_predicts_probability(model):
    facts = [TRUE[1], GRAPH.facts()[0], TRUE[0], TRUE[1]]
    verdicts = model.classify(facts)
    assert list(verdicts) == ["fact", "probability", "is_true"]
    assert list(verdicts["fact"]) == facts
    for fact, probability, is_true in verdicts.itertuples(index=False):
        names, chances = fact.entities, []
        for slot, name in enumerate(names):
            query = rk.Fact(fact.relation, *names[:slot], None, *names[slot + 1 :])
            chances += [*model.predict(query, 1, True, [name])["probability"]]
        assert chances == pytest.approx([probability] * len(names), rel=1e-4)
        assert is_true or probability < 0.5


def test_without_labels_it_tells_hidden_facts_from_plausible_false_ones(trained, false):
    for model in (trained, rk.LinkPredictor().fit(GRAPH, adapt=False)):
        accepted = [model.classify(facts)["is_true"].mean() for facts in (TRUE, false)]
        assert accepted[0] > 0.7 > 0.4 > accepted[1]


def test_facts_come_in_any_form(model, tmp_path):
    triple = next(fact for fact in TRUE if len(fact.entities) == 2)
    graph = rk.KnowledgeGraph.from_facts([triple])
    graph.to_pandas().to_csv(path := tmp_path / "facts.csv", index=False)
    as_tuple = triple.entities[0], triple.relation, triple.entities[1]
    for form in (str(triple), as_tuple, iter([triple]), graph, graph.to_pandas(), path, str(path)):
        assert model.classify(form).equals(model.classify(triple))
    assert model.classify([]).shape == (0, 3)


@pytest.mark.usefixtures("few_rule_steps")
def test_calibration_classifies_other_facts_and_lasts(model, false, tmp_path):
    assert model.calibrate(TRUE[::2], false[::2]) is model
    verdicts = model.classify(TRUE[1::2] + false[1::2])
    assert (verdicts["is_true"] == (verdicts.index < len(TRUE[1::2]))).mean() > 0.8
    model.save(tmp_path / "model.rkg")
    for same in (rk.load(tmp_path / "model.rkg"), model.transfer(GRAPH, adapt=False)):
        assert same.classify(verdicts["fact"]).equals(verdicts)
    model.with_rules().save(tmp_path / "edited.rkg")
    before, after = (load_file(tmp_path / name) for name in ("model.rkg", "edited.rkg"))
    thresholds = [name for name in before if name.startswith("thresholds/")]
    assert thresholds and all(after[name].equal(before[name]) for name in thresholds)


def test_a_file_without_calibration_loads(model, tmp_path):
    model.save(tmp_path / "model.rkg")
    assert b"thresholds" not in (tmp_path / "model.rkg").read_bytes()
    assert rk.load(tmp_path / "model.rkg").classify(TRUE).equals(model.classify(TRUE))


@settings(max_examples=8)
@given(st.floats(1, 2), st.integers(0, 99))
def test_a_relation_has_its_own_threshold_or_else_the_global_one(shift, seed):
    clues = 3 * torch.randn(600, 1, generator=torch.Generator().manual_seed(seed))
    relation = torch.arange(600) % 2
    label = clues[:, 0] > shift * (2 * relation - 1)
    fitted = Thresholds.fit(clues, relation, label, num_relations=4)
    boundary = (fitted.threshold / fitted.weight[:, 0]).float()
    assert_close(boundary[:3], torch.tensor([-shift, shift, 0]), atol=0.4, rtol=0)
    assert boundary[2] == boundary[3]


def test_bad_labels_are_refused_and_change_nothing(model, false):
    before, known = model.classify(TRUE), GRAPH.facts()[:3]
    for true, wrong, message in [
        (TRUE, [], "a true and a false"),
        (known, false, "graph's own facts"),
        (TRUE, TRUE[:1], "both true and false"),
        (TRUE, ["lives_in(nobody, nowhere)"], "Unknown entity 'nobody'"),
        (TRUE, ["lives_in(nobody, ?)"], "open slot"),
    ]:
        with pytest.raises(rk.RefactorKGError, match=message):
            model.calibrate(true, wrong)
    assert model.classify(TRUE).equals(before)
    with pytest.warns(UserWarning, match="has 3 of the labelled"):
        model.calibrate(TRUE + known, false)
    with pytest.raises(rk.RefactorKGError, match="neuran"):
        model.energies(TRUE)
