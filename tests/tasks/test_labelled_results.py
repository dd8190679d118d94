"""Every task takes labels and shows them, and types narrow the candidates."""

import re

import pytest
import torch

import refactor_kg as rk
from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.explain.sentences import counted

KINDS = {"D": ("drug", 12), "G": ("gene", 6), "S": ("side effect", 6)}
TYPES = {f"{key}{i}": kind for key, (kind, size) in KINDS.items() for i in range(size)}
LABELS = {name: f"{kind} no {name[1:]}" for name, kind in TYPES.items()}
RELATIONS = {"P1": "binds", "P2": "drives", "P3": "causes"}
FACTS = [
    *((f"D{i}", "P1", f"G{i % 6}") for i in range(12)),
    *((f"G{i}", "P2", f"S{i}") for i in range(6)),
    *((f"D{i}", "P3", f"S{i % 6}") for i in range(1, 12)),
]
PLAIN = rk.KnowledgeGraph.from_facts(FACTS)
GRAPH = PLAIN.with_labels(LABELS | RELATIONS).with_types(TYPES)
MISSING = rk.Fact("P3", "D0", "S0")
SPOKEN = "causes(drug no 0, side effect no 0)"
AN_ID = re.compile(r"\b[DGSP]\d+\b")


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor().fit(GRAPH, adapt=False)


@pytest.fixture(scope="module")
def plain():
    return rk.LinkPredictor().fit(PLAIN, adapt=False)


def test_predictions_are_the_plain_ones_of_the_right_type(model, plain):
    answers, expected = model.predict("causes(drug no 0, ?)", k=99), plain.predict("P3(D0, ?)", 99)
    assert list(answers) == ["entity", "label", "score", "probability"]
    assert list(expected) == ["entity", "score", "probability"]
    expected = expected[expected["entity"].str.startswith("S")]
    assert answers["probability"].tolist() == pytest.approx(list(expected["probability"]), rel=1e-4)
    # Entities that are alike tie, and rounding decides their order.
    answers, expected = (frame.sort_values("entity") for frame in (answers, expected))
    assert answers["entity"].tolist() == expected["entity"].tolist()
    assert answers["probability"].tolist() == pytest.approx(list(expected["probability"]), rel=1e-4)
    assert answers["label"].tolist() == [LABELS[name] for name in answers["entity"]]
    several = model.predict(["causes(drug no 0, ?)"], candidates=["side effect no 0"])
    assert several.iloc[0].tolist()[:3] == [rk.Fact("P3", "D0", None), "causes(drug no 0, ?)", "S0"]


def test_what_has_no_type_stays_a_candidate():
    def candidates(types):
        graph = GRAPH.with_types(types)
        return set(rk.LinkPredictor().fit(graph, adapt=False).predict("P3(D0, ?)", 99)["entity"])

    assert candidates({"G1": None}) == {"G1", *(f"S{i}" for i in range(6))}
    assert "G2" in candidates({f"S{i}": None for i in range(5)})


def test_completion_keeps_to_the_types(model):
    found = model.complete(500)
    assert found.iloc[0].tolist()[:2] == [MISSING, SPOKEN]
    shapes = {(f.relation, *(name[0] for name in f.entities)) for f in found["fact"]}
    assert shapes <= {("P1", "D", "G"), ("P2", "G", "S"), ("P3", "D", "S")}
    assert MISSING not in set(model.complete(5, "causes", exclude=[SPOKEN])["fact"])


def test_classifying_by_label(model):
    table = model.classify([SPOKEN, MISSING, "binds(D1, gene no 1)"])
    assert table["fact"].tolist() == [MISSING, MISSING, rk.Fact("P1", "D1", "G1")]
    assert table["probability"][0] == table["probability"][1] < table["probability"][2] == 1


def test_evaluation_ranks_within_the_type_and_says_so(model, plain):
    test = rk.Fact("P3", "D1", "S2")
    result = model.evaluate(["causes(drug no 1, side effect no 2)"])
    scores = plain.scores("P3(D1, ?)")[0]
    rivals = scores[PLAIN.entities.ids(["S0", "S3", "S4", "S5"])]
    own = scores[PLAIN.entities.index("S2")]
    assert result.ranks[1] == 1 + (rivals > own).sum() + (rivals == own).sum() / 2
    assert "type that never fills" in result.protocol
    assert "type" not in plain.evaluate([test]).protocol
    assert result.by_relation["relation_label"].tolist() == ["causes"]
    # Behind the 5 side effects that are left, and tied with the 17 others that are left out.
    assert model.evaluate(["P3(D1, G3)"]).ranks[1] == 1 + 5 + 17 / 2


def test_validation_facts_by_label():
    fitted = rk.LinkPredictor().fit(GRAPH, valid=[SPOKEN], adapt=False)
    assert MISSING in fitted.graph.with_table(fitted._fitted.true_facts([])).facts()


def test_queries(model):
    answers = model.query("binds(drug no 0, ?x) & drives(?x, ?y)", k=99)
    assert set(answers["entity"]) <= {f"S{i}" for i in range(6)}
    witness = answers["witness"][0]
    assert (answers["label"][0], witness.bindings["?x"]) == ("side effect no 0", "G0")
    assert witness.steps[0].fact == rk.Fact("P1", "D0", "G0")
    assert str(witness).startswith("proved: binds(drug no 0, gene no 0) [known]")


def test_explanations_show_only_labels(model, tmp_path):
    why = model.explain(SPOKEN)
    assert why.fact == MISSING
    assert "rank 1 of 6 side effects" in str(why)
    assert why.paths[0].text == "drug no 0 -binds-> gene no 0 -drives-> side effect no 0"
    assert why.paths[0].facts[0] == rk.Fact("P1", "D0", "G0")
    why.to_html(tmp_path / "why.html", labels={"G0": "<b>"})
    page = (tmp_path / "why.html").read_text("utf-8")
    assert ("&lt;b&gt;" in page, "gene no 0" in page) == (True, False)
    assert not AN_ID.search(str(why) + why.details() + re.sub("<[^>]*>", " ", page))
    assert why.to_networkx().nodes["G0"]["label"] == "gene no 0"
    assert "nothing of the type gene fills the slot of gene no 1" in str(
        model.explain("P3(D0, G1)")
    )


def test_swapped_entities_are_pointed_out(model, caplog):
    model.predict(["P3(D0, ?)", "P3(?, S0)"])
    assert "slot" not in caplog.text
    model.predict(["P3(D0, ?)", "P3(S0, ?)"])
    assert "Did you mean causes(?, side effect no 0)?" in caplog.text
    assert f"Did you mean {SPOKEN}?" in str(model.explain("P3(S0, D0)"))
    why = model.explain("P3(G0, S0)")  # Its answer has the right type, but no swap would help.
    assert why.rank is None
    assert "never suggested: nothing of the type gene fills the slot of gene no 0." in str(why)
    assert "Did you mean" not in str(why)


def test_via_a_type_or_a_label(model):
    def inner(via):
        return [set(path.stops[1:-1]) for path in model.explain(MISSING, via=via).paths]

    assert {"G0"} in inner("gene")
    assert {"G0"} in inner("gene no 0")
    assert {"G0"} in inner("drives")
    assert all(any(TYPES[stop] == "drug" for stop in stops) for stops in inner("drug"))
    with pytest.raises(UnknownNameError, match="a type: 'drug', 'gene'"):
        inner("protein")
    for typed, meant in [("Gene", "gene"), ("drive", "drives"), ("gene no 00", "gene no 0")]:
        with pytest.raises(UnknownNameError, match=f"Did you mean '{meant}'"):
            inner(typed)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("Compound", "3 compounds"),
        ("BiologicalProcess", "3 biological processes"),
        ("city", "3 cities"),
        ("species", "3 of type species"),
        ("Q5", "3 of type Q5"),
        ("RNA", "3 of type RNA"),
    ],
)
def test_a_count_of_a_type(kind, text):
    assert counted(3, kind) == text


def test_rules_are_shown_and_written_with_labels(model):
    rules = model.top_rules(relation="causes")
    assert not any(AN_ID.search(text) for text in rules["rule_label"])
    own = "binds(?x, gene no 0) => causes(?x, side effect no 3)"
    changed = model.with_rules(add=own, remove=rules["rule_label"][0]).rules
    assert "P1(?x, G0) => P3(?x, S3)" in set(changed["rule"])
    assert rules["rule"][0] not in set(changed["rule"])
    given = rk.LinkPredictor(rk.models.Rules(added=[own])).fit(GRAPH).rules
    assert given[given["rule_label"] == own]["rule"].tolist() == ["P1(?x, G0) => P3(?x, S3)"]


def test_saving_and_transfer(model, tmp_path):
    model.save(tmp_path / "model.rkg")
    loaded = rk.load(tmp_path / "model.rkg")
    assert loaded.predict("causes(drug no 0, ?)").equals(model.predict("P3(D0, ?)"))
    other = rk.KnowledgeGraph.from_facts(FACTS[:3]).with_labels({"D0": "new", "P1": "docks"})
    moved = loaded.transfer(other, adapt=False).graph
    assert moved.labels == {name: LABELS[name] for name in other.entities} | {"D0": "new"}
    assert moved.types == {name: TYPES[name] for name in other.entities}
    assert moved.relation_labels == RELATIONS | {"P1": "docks"}


def test_a_shared_label_is_never_guessed():
    fitted = rk.LinkPredictor().fit(GRAPH.with_labels({"D0": "twin", "D1": "twin"}), adapt=False)
    for call in (fitted.explain, fitted.classify, lambda fact: fitted.evaluate([fact])):
        with pytest.raises(InputError, match="shared by 'D0', 'D1'"):
            call("P3(twin, S0)")


def test_audit_reasons():
    report = rk.audit(GRAPH + ["P1(D1, G2)", "P3(D2, G3)"], "quick")  # noqa: RUF005
    assert list(report) == ["fact", "fact_label", "suspicion", "reason"]
    assert any("binds(drug no 1, gene no 1)" in reason for reason in report["reason"])
    assert not AN_ID.search(" ".join([*report["reason"], *report["fact_label"]]))


def test_recommendations(tmp_path):
    graph = GRAPH - [fact for fact in FACTS if fact[1] != "P1"]
    pairs = [(f"u{i}", f"D{(i + step) % 12}") for i in range(11) for step in (0, 6, 1)]
    spoken = [(user, LABELS[item] if i % 2 else item) for i, (user, item) in enumerate(pairs)]
    model = rk.Recommender().fit(spoken, graph)
    assert torch.equal(model.scores(spoken), rk.Recommender().fit(pairs, graph).scores(pairs))
    model.save(tmp_path / "shop.rkg")
    picks = rk.load(tmp_path / "shop.rkg").recommend(history=["drug no 0"], k=3)
    assert list(picks) == ["item", "label", "score", "path"]
    assert picks["label"].tolist() == [LABELS[item] for item in picks["item"]]
    assert not AN_ID.search(" ".join(picks["path"]))
