import pytest
import torch

import refactor_kg as rk
from refactor_kg.rules.formulas import as_rule, canonical

SYMMETRY = "married_to(?b, ?a) => married_to(?a, ?b)"
# Not a chain, so never mined.
OWN = (
    "parent_of(?p, ?c) & parent_of(?q, ?c) & lives_in(?p, ?t) & lives_in(?q, ?t) "
    "=> married_to(?p, ?q)"
)


def row_of(model, rule):
    table = model.top_rules(relation=as_rule(rule).head.relation)
    return table[[canonical(as_rule(text)) == canonical(as_rule(rule)) for text in table["rule"]]]


def test_the_table_has_each_rule_s_record_and_the_weight_that_counts(hybrid):
    assert list(hybrid.rules) == ["rule", "weight", "support", "confidence"]
    assert hybrid.top_rules(10)["support"].min() > 30
    couples = {fact.entities for fact in hybrid.graph.facts() if fact.relation == "married_to"}
    row = row_of(hybrid, SYMMETRY).iloc[0]
    assert row["support"] == sum(pair[::-1] in couples for pair in couples)
    assert row["confidence"] > 0.9
    one, other = min(couples)[0], max(couples)[0]
    wed = hybrid.transfer([*hybrid.graph.facts(), (one, "married_to", other)], adapt=False)
    term = next(
        term for term in wed.explain((other, "married_to", one)).rules if term.name == row["rule"]
    )
    assert term.contribution == pytest.approx(row["weight"])


@pytest.fixture(scope="module")
def small(short_rule_training):
    """A model and the facts that it lacks. An edit repeats its training, so that is brief."""
    graph, hidden = rk.datasets.generate_world(80).graph.split(0.1, seed=0)
    method = rk.models.Hybrid(
        rk.models.Conditional(steps=10), embeddings=rk.models.ComplEx(32, epochs=3)
    )
    with short_rule_training():
        return rk.LinkPredictor(method).fit(graph), hidden


def test_edits_change_a_copy_and_outlast_saving_and_transfer(small, few_rule_steps, tmp_path):
    hybrid, hidden = small
    asked = [
        rk.Fact("married_to", f.entities[0], None)
        for f in hidden.facts()
        if f.relation == "married_to"
    ]
    before = hybrid.scores(asked)
    hybrid.with_rules(add=OWN, remove=[SYMMETRY]).save(tmp_path / "edited.rkg")
    edited = rk.load(tmp_path / "edited.rkg")
    assert torch.equal(hybrid.scores(asked), before)
    assert not torch.equal(edited.scores(asked), before)
    other = rk.datasets.generate_world(40, population=1).graph
    for model in (edited, edited.transfer(other)):
        assert row_of(model, SYMMETRY).empty
        assert row_of(model, OWN).iloc[0]["support"] > 5
    restored = edited.with_rules(add=SYMMETRY, remove=OWN)
    assert (len(row_of(restored, SYMMETRY)), len(row_of(restored, OWN))) == (1, 0)


def test_an_empty_edit_changes_no_weight(small, few_rule_steps):
    hybrid = small[0]
    assert list(hybrid.with_rules().with_rules().rules["weight"]) == pytest.approx(
        list(hybrid.rules["weight"]), abs=1e-4
    )


@pytest.mark.usefixtures("few_rule_steps")
def test_a_domain_rule_s_confidence_is_a_share_of_entities():
    facts = [rk.Fact(name, i) for name, n in {"smokes": 15, "cancer": 13}.items() for i in range(n)]
    model = rk.LinkPredictor("rules").fit(facts + [rk.Fact("runs", i) for i in range(15, 30)])
    assert row_of(model, "smokes(?x) => cancer(?x)").iloc[0]["confidence"] == pytest.approx(13 / 15)


def test_an_added_rule_predicts_what_mining_can_t():
    def chain(i):
        return [(f"{i}.{hop}", f"r{hop}", f"{i}.{hop + 1}") for hop in range(4)]

    facts = [fact for i in range(30) for fact in chain(i)] + [
        (f"{i}.0", "far", f"{i}.4") for i in range(20)
    ]
    rule = "r0(?a, ?b) & r1(?b, ?c) & r2(?c, ?d) & r3(?d, ?e) => far(?a, ?e)"
    model, test = (
        rk.LinkPredictor("rules").fit(facts),
        [(f"{i}.0", "far", f"{i}.4") for i in range(20, 30)],
    )
    assert model.evaluate(test).mrr < 0.5
    assert model.with_rules(add=[rule]).evaluate(test).mrr == 1


@pytest.mark.usefixtures("few_rule_steps")
def test_a_rule_with_constants_is_mined_and_follows_its_names():
    towns = {"Lyon": "French", "Köln": "German", "Graz": "German"}
    people = [(f"p{i}", town) for i, town in enumerate(list(towns) * 10)]
    facts = [(p, "born_in", town) for p, town in people] + [
        (p, "speaks", towns[t]) for p, t in people
    ]
    model = rk.LinkPredictor("rules").fit(facts)
    moved = model.transfer([("z", "born_in", "Lyon"), *reversed(facts)], adapt=False)
    assert "born_in(?x, Lyon) => speaks(?x, French)" in [
        r.name for r in moved.explain("speaks(z, French)").rules
    ]
    assert not model.transfer(facts[1:], adapt=False).rules["rule"].str.contains("Lyon").any()


def test_exported_rules_read_back(hybrid, tmp_path):
    hybrid.to_mln().write(tmp_path / "rules.mln")
    network = rk.MarkovLogicNetwork.read(tmp_path / "rules.mln")
    assert list(map(str, network.formulas)) == list(hybrid.rules["rule"])
    assert network.weights == pytest.approx(list(hybrid.rules["weight"]), abs=1e-5)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"remove": "city_of(?x, ?y) => married_to(?x, ?y)"}, "has no rule"),
        ({"add": "wed(?x, ?y) => married_to(?x, ?y)"}, "Unknown relation"),
        ({"add": "born_in(?x, Atlantis) => lives_in(?x, Atlantis)"}, "Unknown entity"),
        ({"add": "born_in(?x) => lives_in(?x, ?y)"}, "2 entities"),
        ({"add": "born_in(?x, ?y) | city_of(?x, ?y) => lives_in(?x, ?y)"}, "isn't a rule"),
        ({"add": "born_in(?a, ?b) => lives_in(?x, ?y)"}, "shares no variable"),
        ({"add": 7}, "Expected a rule"),
    ],
)
def test_a_bad_edit_is_explained(hybrid, edit, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        hybrid.with_rules(**edit)


def test_a_wide_rule_s_confidence_counts_its_misses():
    facts = [rk.Fact("applied", f"p{i}", f"firm{i}", f"year{i}") for i in range(20)]
    facts += [rk.Fact("hired", f"p{i}", f"firm{i}", f"year{i}") for i in range(8)]
    facts += [rk.Fact("hired", f"p{i}", f"firm{i}", "later") for i in range(8, 20)]
    model = rk.LinkPredictor().fit(facts, adapt=False)
    assert 0.3 < row_of(model, "applied(?x, ?y, ?z) => hired(?x, ?y, ?z)").iloc[0]["confidence"] < 1
