"""A graph that changes: added, removed and rejected facts."""

from functools import cache
from random import Random

import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.errors import InputError
from refactor_kg.facts import FactTable
from refactor_kg.probability.verdicts import Verdicts

pytestmark = pytest.mark.usefixtures("few_rule_steps")

GRAPH, HIDDEN = rk.datasets.generate_world(60).graph.split(0.1)
TRIPLES = [fact for fact in GRAPH.facts() if len(fact.entities) == 2]
RANDOM = Random(0)
# Nothing predicts these, so only memory can give them back.
NOISE = [rk.Fact("likes", f"p{i}", f"thing{RANDOM.randrange(20)}") for i in range(80)]
GROUPS = [rk.Fact(r, f"p{i}", f"{r}{i % n}") for i in range(80) for r, n in (("a", 7), ("b", 9))]


@cache
def at_once():
    return rk.LinkPredictor().fit(GRAPH, adapt=False)


@cache
def with_embeddings():
    method = models.Hybrid(
        models.Conditional(depth=2, steps=2), embeddings=models.ComplEx(32, epochs=10)
    )
    return rk.LinkPredictor(method).fit(TRIPLES)


def groups_in(model, path):
    model.save(path)
    return {name.split("/")[0] for name in load_file(path)}


def last_open(fact):
    return rk.Fact(fact.relation, *fact.entities[:-1], None)


@settings(max_examples=5)
@given(st.randoms(use_true_random=False))
def test_the_graph_follows_set_arithmetic_and_the_rules_are_those_of_a_new_count(random):
    more, gone = random.sample(HIDDEN.facts(), 3), random.sample(GRAPH.facts(), 4)
    model = at_once().update(more, gone[:2], gone[2:])
    assert set(model.graph.facts()) == {*GRAPH.facts(), *more} - {*gone}
    assert at_once().graph.num_facts == GRAPH.num_facts
    fresh, queries = at_once().transfer(model.graph, adapt=False), list(map(last_open, gone))
    torch.testing.assert_close(model.scores(queries), fresh.scores(queries))


def test_corrected_records_are_near_a_new_count(monkeypatch):
    monkeypatch.setattr("refactor_kg.models.pretrained.recounting._FRESH_FACTS", 0)
    model = at_once().update(HIDDEN.facts()[:5], GRAPH.facts()[::60])
    fresh = at_once().transfer(model.graph, adapt=False)
    own, true, old = (m.rules.set_index("rule")["support"] for m in (model, fresh, at_once()))
    shared = own.index.intersection(true.index)
    assert (own - true)[shared].abs().sum() < (old - true)[shared].abs().sum()
    assert model.evaluate(HIDDEN.facts()[5:]).mrr > fresh.evaluate(HIDDEN.facts()[5:]).mrr - 0.03


@pytest.mark.parametrize("fit", [at_once, with_embeddings])
def test_new_entities_are_usable_with_their_labels(fit, tmp_path):
    fact = TRIPLES[0]
    more = rk.KnowledgeGraph.from_facts([rk.Fact(fact.relation, "Q1", fact.entities[1])])
    fit().update(more.with_labels({"Q1": "Ada"}).with_types({"Q1": "person"})).save(tmp_path / "m")
    model = rk.load(tmp_path / "m")
    assert model.graph.types == {"Q1": "person"}
    best = model.predict(("Ada", fact.relation, None), 1, include_known=True)
    assert best["entity"][0] == fact.entities[1]
    assert "Q1" not in set(model.similar("Ada")["entity"])


def test_a_new_relation_of_any_arity_is_learned_from_its_facts():
    method = models.Hybrid(models.Pretrained(steps=0), embeddings=models.ComplEx(32, epochs=10))
    model = rk.LinkPredictor(method).fit(TRIPLES)
    copies = [rk.Fact("copy", *f.entities) for f in TRIPLES if f.relation == TRIPLES[0].relation]
    model = model.update([*copies[1:], rk.Fact("trio", "x", "y", "z")])
    assert model.predict(last_open(copies[0]))["entity"][0] == copies[0].entities[1]


@pytest.mark.parametrize(
    "method", [models.ComplEx(32, epochs=60), models.RAM(channels=32, batch_size=64, epochs=60)]
)
def test_embeddings_forget_removed_facts_and_keep_the_others(method):
    old = rk.LinkPredictor(method).fit(NOISE + GROUPS)
    gone, kept = NOISE[:10], NOISE[10:]

    def first(model, facts):
        best = model.scores(list(map(last_open, facts))).argmax(1)
        return sum(
            model.graph.entities[int(e)] == f.entities[1] for e, f in zip(best, facts, strict=True)
        )

    new = old.update(remove=gone)
    assert first(new, gone) <= 2 < first(old, gone)
    assert first(new, kept) >= 0.8 * first(old, kept)


@pytest.mark.parametrize("method", [models.ComplEx(8, epochs=1), models.RAM(channels=8, epochs=1)])
def test_all_vectors_may_change_at_once(method):
    facts = ["r(a, b)", "r(b, c)", "r(c, a)"]
    model = rk.LinkPredictor(method).fit(facts).update(["r(b, a)", "r(c, b)", "r(a, c)"])
    assert model.embeddings().notna().all(axis=None)


@pytest.mark.parametrize("adapt", [False, True])
def test_a_transfer_drops_embeddings_that_saw_a_removed_fact(adapt, tmp_path):
    with_embeddings().update(remove=TRIPLES[:3]).save(tmp_path / "m")
    model = rk.load(tmp_path / "m")
    assert "embeddings" in model.with_rules().recipe.parts
    moved = model.transfer(model.graph + [("x", TRIPLES[0].relation, "y")], adapt)  # noqa: RUF005
    assert not moved.scorer.keeps_memory
    assert ("embeddings" in moved.recipe.parts) == adapt


def test_adapting_to_a_few_more_facts_keeps_the_embeddings():
    old = with_embeddings()
    new = old.transfer(old.graph + [f for f in HIDDEN.facts() if len(f.entities) == 2][:3])
    assert (new.embeddings().loc[old.embeddings().index] == old.embeddings()).all(
        axis=1
    ).mean() > 0.9
    assert new.scorer.weights == old.scorer.weights


def test_a_rejected_fact_is_gone_from_every_call(tmp_path):
    false = list(at_once().complete(20)["fact"])
    at_once().update(reject=false).update(remove=GRAPH.facts()[:1]).save(tmp_path / "m")
    model = rk.load(tmp_path / "m")
    assert not {*false} & {*model.complete(100)["fact"]}
    assert not model.classify(false)[["probability", "is_true"]].any(axis=None)
    for fact in false[:6]:
        assert fact.entities[-1] not in set(model.predict(last_open(fact), 999)["entity"])
        text = str(last_open(fact)).replace("?", "?y")
        assert fact.entities[-1] not in set(model.query(text, k=999)["entity"])
        assert model.explain(fact).probability == 0
        relations = model.predict("?" + str(fact).removeprefix(fact.relation), 99)["relation"]
        assert fact.relation not in set(relations)
    true = [fact for fact in HIDDEN.facts() if fact not in false]
    assert not model.calibrate(true, false).classify(false)["probability"].any()
    with pytest.warns(UserWarning, match="rejected before"):
        assert model.update(false[0]).classify(false[0])["probability"][0] == 1


def test_a_symmetric_fact_is_rejected_both_ways():
    pairs = [(f"p{i}", f"p{(i + n) % 12}") for i in range(12) for n in (1, 2)]
    facts = [rk.Fact("knows", *ends) for pair in pairs for ends in (pair, pair[::-1])]
    model = rk.LinkPredictor().fit(facts, adapt=False).update(reject="knows(p3, p0)")
    assert not model.classify(["knows(p0, p3)", "knows(p3, p0)"])["probability"].any()


def test_only_a_graph_with_all_the_old_facts_inherits_what_verdicts_taught(tmp_path):
    false = at_once().complete(1)["fact"][0]
    model = at_once().update(reject=false)
    shuffled = [("x", "r", "y"), *GRAPH.facts()[::-1]]
    assert model.transfer(shuffled, adapt=False).classify(false)["probability"][0] == 0
    verdicts = model.transfer(shuffled[:-1], adapt=False)._fitted.verdicts
    assert not (verdicts.is_true.any() or verdicts.surprise.any())
    assert "verdicts" not in groups_in(model.transfer(shuffled[:1], adapt=False), tmp_path / "m")


def test_verdicts_move_similar_facts_and_additions_alone_move_none():
    def facts(relation, heads):
        heads = torch.tensor(heads)
        return FactTable.from_rows(
            torch.full_like(heads, relation), torch.stack([heads, heads + 1], 1)
        )

    judged = FactTable.cat([facts(0, range(20)), facts(1, range(20))])
    odds, others = torch.zeros(40).double(), FactTable.cat([facts(r, [50]) for r in range(3)])
    shift = Verdicts.learned(judged, judged.relation == 0, odds).shift(others)
    assert shift[1] < -0.5 and shift[0] > shift[2] == 0
    assert not len(Verdicts.learned(judged, judged.relation >= 0, odds))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"add": TRIPLES[0], "reject": TRIPLES[0]}, "both added and rejected"),
        ({"add": TRIPLES[0], "remove": TRIPLES[0]}, "both added and removed"),
        ({"reject": ("nobody", TRIPLES[0].relation, "nowhere")}, "nobody"),
        ({"remove": GRAPH}, "No fact would be left"),
    ],
)
def test_contradictions_are_refused(change, message):
    with pytest.raises(rk.errors.RefactorKGError, match=message):
        at_once().update(**change)


@pytest.mark.parametrize(
    ("method", "refused", "has_vectors"),
    [
        (models.Pretrained(steps=1), "", True),
        (models.Rules(), "relation", False),
        (models.Conditional(steps=2), "relation", False),
        (models.ReFactor(2, channels=8, steps=2), "relation", True),
        (models.ReFactor(None, channels=8, steps=2), "relation", True),
        (models.DistMult(8, epochs=1), "relation", True),
        (models.HypE(channels=8, epochs=1), "relation", True),
        (models.TransE(channels=8, epochs=1), "relation entity remove", True),
        (models.NeuRAN(channels=8, epochs=1), "relation entity remove", True),
        (models.PyG("ComplEx", channels=8, epochs=1), "relation entity remove", True),
        (models.Query2Box(8, 8, steps=2), "relation entity remove", True),
        (
            models.HyperMLN(models.ComplEx(8, epochs=1), rounds=1),
            "relation entity remove add",
            True,
        ),
    ],
)
def test_every_method_updates_or_says_why_not(method, refused, has_vectors):
    model = rk.LinkPredictor(method).fit(GROUPS)
    assert model.update(reject="a(p0, a1)").classify("a(p0, a1)")["probability"][0] == 0
    for kind, change, size in [
        ("add", {"add": "a(p0, a1)"}, 1),
        ("entity", {"add": "a(new, a1)"}, 1),
        ("relation", {"add": "c(p0, a1)"}, 1),
        ("remove", {"remove": GROUPS[0]}, -1),
    ]:
        if kind in refused:
            with pytest.raises(InputError, match="Fit it to the changed graph"):
                model.update(**change)
        else:
            new = model.update(**change)
            assert new.graph.num_facts == len(GROUPS) + size
            assert new.scores("b(p0, ?)").isfinite().all()
    if not has_vectors:
        with pytest.raises(InputError, match="no vector"):
            model.embeddings()
        return
    vectors = model.embeddings()
    unit = vectors.div((vectors**2).sum(axis=1) ** 0.5, axis=0)
    cosines = (unit @ unit.loc["p3"]).drop("p3").nlargest(3)
    assert list(model.similar("p3", 3)["similarity"]) == pytest.approx(list(cosines), abs=1e-4)


def test_without_embeddings_similar_entities_share_their_facts():
    model = rk.LinkPredictor().fit(GROUPS, adapt=False)
    assert model.similar("p3", 1)["entity"][0] == "p66"


def test_relation_queries_agree_with_classify():
    model, fact = at_once(), next(f for f in HIDDEN.facts() if len(f.entities) == 2)
    found = model.predict((fact.entities[0], None, fact.entities[1]), 3)
    assert list(found) == ["relation", "score", "probability"]
    facts = [rk.Fact(r, *fact.entities) for r in dict.fromkeys(f.relation for f in TRIPLES)]
    chances = model.classify([other for other in facts if other not in GRAPH])["probability"]
    assert list(found["probability"]) == pytest.approx(list(chances.nlargest(3)), rel=1e-4)
    assert model.predict("?({}, {})".format(*fact.entities), candidates=[]).empty
    with pytest.raises(InputError, match="not both"):
        model.predict("?(a, ?)")


def test_rows_marked_false_count_where_false_facts_are_wanted():
    false = [f for f in at_once().complete(30)["fact"] if f not in HIDDEN][:2]
    table = pd.DataFrame({"fact": map(str, [*false, TRIPLES[0]]), "label": [0, 0, 1]})
    assert len(at_once().classify(table)) == 3
    with pytest.warns(UserWarning, match="1 row not marked as false"):
        model = at_once().update(reject=table)
    assert list(model.classify(table)["probability"]) == [0, 0, 1]
    assert model.calibrate(HIDDEN, table[:2]) is model


def test_rejections_outlast_a_transfer_as_far_as_their_entities_have_facts():
    facts = ["knows(ada, bob)", "knows(bob, cy)", "knows(cy, dee)", "knows(dee, Secret)"]
    false = [rk.Fact("knows", "ada", "cy"), rk.Fact("knows", "ada", "Secret")]
    model = rk.LinkPredictor().fit(facts, adapt=False).update(reject=false)
    moved = model.transfer(model.graph - facts[-1:], adapt=False)
    assert (model.rejected.facts(), moved.rejected.facts()) == (false, false[:1])
    assert list(moved.classify(false[:1])["probability"]) == [0]


def test_a_new_name_that_looks_like_an_old_one_gets_a_warning():
    model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
    with pytest.warns(UserWarning, match="relation names differ only.*'knows', 'Knows'"):
        model.update(add="Knows(ada, cy)")


def test_a_transfer_says_when_its_graph_has_a_rejected_fact():
    facts = ["knows(ada, bob)", "knows(bob, cy)", "knows(cy, ada)"]
    model = rk.LinkPredictor().fit(facts, adapt=False).update(reject=facts[0])
    with pytest.warns(UserWarning, match=r"rejected before.*knows\(ada, bob\)"):
        model.transfer(facts, adapt=False)
