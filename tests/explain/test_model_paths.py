"""Paths from fitted models: their shares, records and `via`, and the order of the rules."""

import json
import warnings
from collections import Counter
from itertools import pairwise, permutations
from math import prod

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import refactor_kg as rk
from refactor_kg.cli import main
from refactor_kg.explain.via import Via
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.base.attribution import as_paths
from refactor_kg.rules.formulas import as_rule
from refactor_kg.tasks.path_records import PathRecords

CHAIN = as_rule("binds(?x, ?a) & causes(?a, ?y) => treats(?x, ?y)")
ASKED = "treats(drug, ill)"


def drug_facts():
    """`drug` reaches `ill` by 30 genes, of which those with lower numbers bind more drugs."""
    for gene in range(30):
        yield from [("drug", "binds", f"gene{gene}"), (f"gene{gene}", "causes", "ill")]
        yield from ((f"inert{n}", "binds", f"gene{gene}") for n in range(29 - gene) if gene < 3)
    for n in range(40):
        yield from [(f"d{n}", "binds", f"g{n}"), (f"g{n}", "causes", f"i{n}")]
        yield f"d{n}", "treats", f"i{n}"


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor("rules").fit(list(drug_facts()))


def test_a_rule_s_credit_goes_by_degree_weight(model):
    facts = model.graph.facts()
    degree = Counter((f.relation, *slot) for f in facts for slot in enumerate(f.entities))

    def weight(gene):
        path = rk.Fact("binds", "drug", gene), rk.Fact("causes", gene, "ill")
        return prod(
            degree[f.relation, *slot] ** -0.4 for f in path for slot in enumerate(f.entities)
        )

    why, total = model.explain(ASKED), sum(weight(f"gene{n}") for n in range(30))
    (term,) = [term for term in why.rules if term.rule == CHAIN]
    assert not {"gene0", "gene1", "gene2"} & {path.stops[1] for path in why.paths}
    for gene in ("gene0", "gene2", "gene29"):  # Too weak to be listed without `via`.
        (path,) = model.explain(ASKED, via=gene).paths
        assert path.text == f"drug -binds-> {gene} -causes-> ill"
        assert path.contribution == pytest.approx(term.contribution * weight(gene) / total)


def test_a_path_has_its_rule_and_its_record(model):
    path = model.explain(ASKED).paths[0]
    row = model.rules.set_index("rule").loc[str(CHAIN)]
    assert (path.rule, path.hits, path.cases) == (CHAIN, row["support"], 40 + 1 + 29)
    assert model.explain(ASKED, position=0).paths[0].cases == path.cases


def test_via_changes_no_score_and_names_its_mistakes(model):
    why, narrowed = model.explain(ASKED), model.explain(ASKED, via="causes")
    assert (narrowed.paths, narrowed.score) == (why.paths, why.score)
    assert "no paths through g1" in str(model.explain(ASKED, via="g1"))
    with pytest.raises(rk.RefactorKGError, match="via takes an entity or a relation"):
        model.explain(ASKED, via="nowhere")


def test_the_command_narrows_and_details(model, tmp_path, capsys):
    def run(*options):
        with pytest.raises(SystemExit, match="0"):
            main(["explain", str(tmp_path / "m.rkg"), ASKED, *options])
        return capsys.readouterr().out

    model.save(tmp_path / "m.rkg")
    assert run("--details").strip() == model.explain(ASKED).details()
    (path,) = json.loads(run("--via", "gene0", "--json"))["paths"]
    assert path["facts"] == ["binds(drug, gene0)", "causes(gene0, ill)"]


PAIRS = st.sets(st.sampled_from(list(permutations("abcde", 2))), min_size=1, max_size=12)


@given(PAIRS, PAIRS)
def test_a_counted_record_is_that_of_enumeration(steps, known):
    graph = rk.KnowledgeGraph.from_facts(
        [(a, "r", b) for a, b in sorted(steps)] + [(a, "t", b) for a, b in sorted(known)]
    )
    joined = {(x, y) for x, a in steps for b, y in known if a == b and x != y}
    index = GraphIndex(graph.table, graph.num_nodes, graph.arity)
    shape = as_rule("r(?x, ?a) & t(?a, ?y) => t(?x, ?y)")
    assert PathRecords(graph, index).count(shape) == (len(joined & known), len(joined))


def test_a_record_counts_the_entities_that_have_no_answer():
    facts = [(f"city{n}", "in", f"land{n % 10}") for n in range(40)]
    facts += [(f"city{n}", "capital_of", f"land{n}") for n in range(10)]
    path = rk.LinkPredictor().fit(facts, adapt=False).explain("capital_of(city39, land9)").paths[0]
    assert (path.text, path.hits, path.cases) == ("city39 -in-> land9", 10, 40)


def test_explaining_repeats_no_warning_about_names():
    with pytest.warns(UserWarning, match="differ only"):
        graph = rk.KnowledgeGraph.from_facts([*drug_facts(), rk.Fact("binds", "D0", "g0")])
    model = rk.LinkPredictor().fit(graph, adapt=False)
    with warnings.catch_warnings(action="error"):
        assert "D0" in set(model.complete(200, details=True)["head"])


def test_the_network_s_paths_get_a_record():
    graph = rk.KnowledgeGraph.from_facts(drug_facts())
    why = rk.LinkPredictor(rk.models.Conditional(steps=20)).fit(graph).explain("treats(d0, i0)")
    (path,) = why.paths
    assert (path.stops, path.rule, path.hits, path.cases) == (("d0", "g0", "i0"), None, 40, 70)


def test_via_finds_a_network_path_among_the_weakest_facts():
    routes = [("a", f"m{n}", "z") for n in range(30)]
    graph = rk.KnowledgeGraph.from_facts(
        [*((x, "r", y) for route in routes for x, y in pairwise(route)), ("a", "t", "z")]
    )
    query, facts = graph.table[60:].queries()[1:], torch.arange(60)
    credit = (30.0 - facts // 2).square()
    usual = as_paths(graph, query, facts, credit)
    assert [g.contribution for g in usual] == (2 * credit[:54:2]).tolist()  # Above 1% of the best
    *same, weakest = as_paths(graph, query, facts, credit, Via.of(graph, "m29"))
    assert (same, weakest.facts, weakest.contribution) == (usual, tuple(graph.facts()[58:60]), 2)


def test_general_rules_come_before_coincidences():
    facts = [(f"a{n}", "born_in", f"b{n}") for n in range(100)]
    facts += [(f"a{n}", "lives_in", f"b{n if n < 60 else (n + 7) % 100}") for n in range(100)]
    facts += [(f"c{n}", name, f"d{n}") for n in range(5) for name in ("rare", "rarer")]
    rules = rk.LinkPredictor("rules").fit(facts).rules
    assert rules["support"][0] == 60
    rules = rules[~rules["rule"].str.contains("?_", regex=False) & (rules["support"] > 0)]
    merits = [
        binomtest(hits, round(hits / share), alternative="greater").proportion_ci(0.999).low
        * hits**0.5
        for hits, share in zip(rules["support"], rules["confidence"], strict=True)
    ]
    assert len(merits) > 3
    assert all(a > b - 1e-6 for a, b in pairwise(merits))


def test_a_wide_rule_s_record_counts_its_misses():
    facts = [rk.Fact("sold", f"a{n}", f"i{n}", f"b{n}") for n in range(40)]
    facts += [rk.Fact("bought", f"b{n}", f"a{n}", f"i{n}") for n in range(20)]
    facts += [rk.Fact("bought", f"b{n}", f"a{n}", f"j{n}") for n in range(20, 40)]
    why = rk.LinkPredictor("rules").fit(facts).explain("bought(b39, a39, i39)")
    rule = as_rule("sold(?y, ?z, ?x) => bought(?x, ?y, ?z)")
    (term,) = [term for term in why.rules if term.rule == rule]
    assert 0.4 < term.hits / term.cases < 0.8


def test_via_searches_all_ground_rules(monkeypatch):
    method = rk.models.HyperMLN(rk.models.DistMult(8, epochs=1), rounds=1, learn_weights=False)
    model = rk.LinkPredictor(method).fit(list(drug_facts()))

    def cited(via):
        return sum(len(term.groundings) for term in model.explain(ASKED, via=via).rules)

    monkeypatch.setattr("refactor_kg.models.hypermln.ground_rules._MOST_GROUNDINGS_SHOWN", 1)
    (path,) = model.explain(ASKED, via="gene29").paths
    assert path.stops == ("drug", "gene29", "ill")
    assert cited("gene29") > cited(None)


def test_a_record_is_not_flattered_by_a_direction_that_hubs_cut_short():
    graph = rk.datasets.generate_world().graph
    homes, citizens = (
        {fact.entities for fact in graph.facts() if fact.relation == relation}
        for relation in ("lives_in", "citizen_of")
    )
    neighbours = {(a, b) for a, home in homes for b, other in homes if home == other and a != b}
    proposed = {(a, land) for a, b in neighbours for c, land in citizens if b == c}
    right = len(proposed & citizens) / len(proposed)
    rule = "lives_in(?x, ?a) & lives_in(?b, ?a) & citizen_of(?b, ?y) => citizen_of(?x, ?y)"

    model = rk.LinkPredictor().fit(graph, adapt=False)
    assert model.rules.set_index("rule").loc[rule, "confidence"] == pytest.approx(right, abs=0.1)
    why = model.explain(rk.Fact("citizen_of", *min(proposed & citizens)))
    (term,) = (term for term in why.rules if term.name == rule)
    assert term.hits / term.cases == pytest.approx(right, abs=0.1)
