import bz2
import math
import zipfile
from itertools import pairwise

import pytest

import refactor_kg as rk
from refactor_kg.errors import (
    ContradictionError,
    InputError,
    LimitError,
    NotFittedError,
    UnknownNameError,
)

MLN = rk.MarkovLogicNetwork
HEAD = "Next(t, t)\nOn(t)\nLit(t)\n"


def chain(length):
    return [rk.Fact("Next", f"N{a}", f"N{b}") for a, b in pairwise(range(length))]


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def test_smokers(real_data):
    folder = real_data / "mln" / "smokers"
    mln = MLN.read(folder / "smoking.mln").fit(folder / "smoking-train.db", l2=0)
    assert mln.weights == pytest.approx([0.646696, 1.519900], abs=1e-5)
    why = mln.explain("Smokes(Lars)", folder / "smoking-test.db", ["Smokes", "Cancer"])
    assert why.probability == pytest.approx(0.373130, abs=1e-5)


@pytest.mark.parametrize(
    "tie", ["Next(x, y) => (On(x) <=> On(y)).", "15 Next(x, y) => (On(x) <=> On(y))"]
)
def test_atoms_that_can_only_change_together(tie):
    frame = MLN.parse(f"{HEAD}0.03 On(x)\n{tie}").infer(chain(30), "On")
    assert set(frame.method) == {"mcsat"}
    assert frame.converged.all()
    assert frame.probability.tolist() == pytest.approx([sigmoid(0.9)] * 30, abs=0.03)


def test_each_component_gets_its_method():
    mln = MLN.parse(f"{HEAD}0.2 On(x)\n0.3 Next(x, y) ^ On(x) => On(y)")
    evidence = [*chain(40), "Next(A, B)"]
    frame = mln.infer(evidence, "On")
    assert frame.method.value_counts().to_dict() == {"gibbs": 40, "exact": 2}
    assert frame.equals(mln.infer(evidence, "On"))
    rough = mln.infer(evidence, "On", "mean_field")
    assert rough.converged.all()
    assert rough.probability.tolist() == pytest.approx(frame.probability.tolist(), abs=0.02)
    with pytest.raises(LimitError, match=r"2\^40"):
        mln.infer(evidence, "On", "exact")


def test_stuck_chains_are_reported():
    mln = MLN.parse(f"{HEAD}30 Next(x, y) => (On(x) <=> On(y))")
    with pytest.warns(UserWarning, match="didn't converge"):
        assert not mln.infer(chain(2), "On", "gibbs", sweeps=128).converged.any()


def test_most_probable_world_of_a_large_component():
    mln = MLN.parse(f"{HEAD}1 On(x)\n0.5 On(N0)\nNext(x, y) => (On(x) <=> !On(y)).")
    assert mln.most_probable(chain(40), "On").is_true.tolist() == [True, False] * 20


def test_a_conflict_names_only_its_groundings():
    mln = MLN.parse(f"{HEAD}Next(x, y) => (On(x) <=> !On(y)).")
    with pytest.raises(ContradictionError, match=r"Next\(N2, N0\) =>") as caught:
        mln.infer([*chain(50), "Next(N2, N0)"], "On")
    assert len(str(caught.value).splitlines()) == 4


def test_evidence_prunes_and_a_true_product_is_refused():
    evidence = chain(20_000)
    data = MLN.parse(f"{HEAD}1 On(x) ^ On(y) ^ Next(x, y)").ground(evidence, "On")
    assert len(data.hyperedge_type) == 2 * len(evidence)
    with pytest.raises(LimitError, match=r"On\(x\) => Lit\(y\).*400,000,000"):
        MLN.parse(f"{HEAD}1 On(x) => Lit(y)").ground(evidence, ["On", "Lit"])


def test_a_weight_per_constant_from_separate_worlds():
    mln = MLN.parse("Has(item, colour!)\nHas(x, +c)")
    with pytest.raises(NotFittedError):
        mln.infer(["Has(A, Red)"], "Has")
    worlds = [
        ["Has(A, Red)", "Has(B, Red)", "Has(C, Blue)"],
        ["Has(A, Blue)", "Has(B, Red)"],
        ["Has(A, Green)"],
    ]
    red, blue, green = mln.fit(worlds, l2=0).weights
    assert (red - blue, red - green) == pytest.approx((math.log(3 / 2), math.log(3)), abs=1e-5)
    assert str(mln.formulas[0]) == "Has(?x, Red)"


def test_labels_of_the_training_data_remain_possible():
    mln = MLN.parse("Has(item, colour!)\nOld(item)\nHas(x, Red)")
    mln.fit([["Has(A, Red)"], ["Has(B, Blue)"], ["Has(C, Blue)"], ["Has(D, Blue)"]], "Has", l2=0)
    for network in (mln, MLN.parse(str(mln))):
        frame = network.infer(["Old(Z)"], "Has")
        found = dict(zip(map(str, frame.fact), frame.probability, strict=True))
        assert found == pytest.approx({"Has(Z, Red)": 1 / 4, "Has(Z, Blue)": 3 / 4}, abs=1e-5)


@pytest.mark.parametrize(
    "text", ["Boss(t, t!)\nOn(t)\nBoss(x, +y)", "Boss(t, u!)\nOn(t)\nBoss(x, y) => On(x)"]
)
def test_other_constants_stay_in_their_database(text):
    mln = MLN.parse(text).fit(["Boss(A, B)", "Boss(B, A)", "On(A)"], l2=1)
    assert "{" not in str(mln)


def test_printing_rounds_weights_and_a_file_keeps_them(tmp_path):
    weights = [math.pi, -1e-9 / 3, 1.5]
    mln = MLN.parse(HEAD + "".join(f"{w!r} On(x)\n" for w in weights) + "Lit(x).\nLit(A)")
    printed = ["3.14159 On(x)", "-3.33333e-10 On(x)", "1.5 On(x)", "Lit(x).", "Lit(A)"]
    assert str(mln).splitlines()[-5:] == printed
    mln.write(tmp_path / "saved.mln")
    assert MLN.read(tmp_path / "saved.mln").weights[:3] == mln.weights[:3] == weights


def test_a_prior_keeps_an_unbroken_rule_finite():
    mln, world = MLN.parse(f"{HEAD}On(x)"), ["On(A)", "On(B)"]
    with pytest.warns(UserWarning, match="l2=1"):
        mln.fit(world, l2=0)
    (weight,) = mln.fit(world, l2=0.5).weights
    assert 2 * sigmoid(-weight) == pytest.approx(0.5 * weight, abs=1e-5)


def test_the_default_prior_draws_a_plus_formula_s_weights_together():
    mln = MLN.parse("tag = {Rare}\nHas(t, tag)\nOn(t)\n9 Has(x, +c) => On(x)\nOn(x)")
    world = ["Has(A, Red)", "Has(B, Red)", "Has(C, Blue)", "On(A)", "On(B)", "On(C)"]
    rare, red, blue, bias = mln.fit(world, "On").weights
    # At the optimum, each parameter equals the likelihood's slope. Rare has only the shared one.
    slopes = 2 * sigmoid(-red - bias), sigmoid(-blue - bias)
    assert (red - rare, blue - rare) == pytest.approx(slopes, abs=1e-5)
    assert (rare, bias) == pytest.approx([sum(slopes)] * 2, abs=1e-5)
    rare, red, _, bias = mln.fit(world, "On", l2=1).weights
    assert (rare, red) == pytest.approx((9, 2 * sigmoid(-red - bias)), abs=1e-5)


def test_explaining_evidence_sets_it_aside():
    mln = MLN.parse(f"{HEAD}2 On(x) => Lit(x)")
    why = mln.explain("Lit(A)", ["On(A)", "Lit(A)"])
    assert (why.probability, why.facts) == (pytest.approx(sigmoid(2)), [rk.Fact("On", "A")])
    assert "set aside" in str(why)
    with pytest.raises(UnknownNameError, match="Anna"):
        mln.explain("Lit(Ana)", ["On(Anna)"])


@pytest.mark.parametrize("query", ["Has", "Old"])
@pytest.mark.parametrize("stated", ["Red", "Blue"])
def test_explaining_a_value_sets_its_whole_argument_aside(query, stated):
    mln = MLN.parse("c = {Red, Blue, Green}\nHas(t, c!)\nOld(t)\n1 Old(x) => Has(x, Red)")
    why = mln.explain("Has(A, Red)", ["Old(A)", f"Has(A, {stated})"], query)
    assert why.probability == pytest.approx(math.e / (math.e + 2))
    assert f"makes it {str(stated == 'Red').lower()}; that is set aside" in str(why)


def test_nothing_unknown_gives_an_empty_table():
    mln = MLN.parse(f"{HEAD}2 On(x) => Lit(x)")
    assert mln.infer([], "On").empty
    assert mln.most_probable(["On(A)"], "On").empty


@pytest.mark.parametrize(
    "evidence", [{"On(A)": False}, ["!On(A)"], ["?On(A)"], ["On(B)", "0.8 On(A)"]], ids=str
)
def test_facts_that_are_not_true_need_a_file(evidence):
    mln = MLN.parse(f"{HEAD}2 On(x) => Lit(x)")
    for use in (mln.infer, mln.fit):
        with pytest.raises(InputError, match=r"goes in a \.db file"):
            use(evidence, "Lit")


def test_inference_takes_one_database():
    with pytest.raises(InputError, match="Only fit takes several"):
        MLN.parse(HEAD).infer(["a.db", "b.db"], "Lit")


@pytest.mark.parametrize("form", ["to_pyg", "to_hetero"])
def test_a_plain_pyg_graph_is_refused_with_the_way_to_convert_it(form):
    mln, graph = MLN.parse(f"{HEAD}1 On(x)"), rk.KnowledgeGraph.from_facts(chain(3))
    data = getattr(graph, form)()
    for use, given in ((mln.infer, data), (mln.fit, data), (mln.fit, [data, data])):
        with pytest.raises(InputError, match=r"KnowledgeGraph\.from_pyg"):
            use(given, "On")
    assert len(mln.infer(rk.KnowledgeGraph.from_pyg(data), "On")) == 3


def test_evidence_is_read_from_any_table_in_the_network_s_encoding(tmp_path):
    (tmp_path / "rules.mln").write_text(f"{HEAD}2 Next(x, y) => On(y)")
    mln = MLN.read(tmp_path / "rules.mln", encoding="cp1252")
    table = "head,relation,tail\nAda,Next,Zoé\n".encode("cp1252")
    (tmp_path / "facts.csv").write_bytes(table)
    (tmp_path / "facts.csv.bz2").write_bytes(bz2.compress(table))
    (tmp_path / "facts.json").write_text(
        '[{"head": "Ada", "relation": "Next", "tail": "Zo\\u00e9"}]'
    )
    with zipfile.ZipFile(tmp_path / "facts.zip", "w") as archive:
        archive.writestr("facts.csv", table)
    (tmp_path / "facts.db.bz2").write_bytes(bz2.compress('Next(Ada, "Zoé")'.encode("cp1252")))
    expected = mln.infer(["Next(Ada, Zoé)"], "On")
    for path in tmp_path.glob("facts.*"):
        assert mln.infer(path, "On").equals(expected)


def test_a_formula_may_call_a_constant_by_its_label():
    graph = rk.KnowledgeGraph.from_facts(chain(3)).with_labels({"N1": "Lamp"})
    text = HEAD + "2 Next(x, {0}) => On(x)\n1 On({0})\n0.5 x = {0} => On(x)"
    by_label, by_name = MLN.parse(text.format("Lamp")), MLN.parse(text.format("N1"))
    expected = [sigmoid(1.5), sigmoid(2), 0.5]
    for evidence in (graph, by_label.ground(graph, "On")):
        assert by_label.infer(evidence, "On").probability.tolist() == pytest.approx(expected)
        assert by_label.explain("On(Lamp)", evidence).score == pytest.approx(1.5)
    world = graph + rk.KnowledgeGraph.from_facts(["On(N0)", "On(N1)"])
    assert by_label.fit(world, "On").weights == pytest.approx(by_name.fit(world, "On").weights)
    assert str(by_label.formulas[1]) == "On(Lamp)"
