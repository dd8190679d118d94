import random

import pytest
import torch

import refactor_kg as rk
from refactor_kg.evaluation.split import Split
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.tasks.audit import suspicion
from refactor_kg.tasks.audit.doubts import doubts
from refactor_kg.tasks.audit.findings import NOTHING_ODD, oddest_reasons
from refactor_kg.tasks.audit.network import Rivalry
from refactor_kg.tasks.audit.words import Words
from refactor_kg.training import Run

ERRORS = {
    "hasParent(c0, c0)": "hasParent never joins an entity to itself elsewhere",
    "hasChild(c1, m1)": "the reverse fact exists, and hasChild is otherwise asymmetric",
    "hasWife(w2, stranger)": "only 1 of 32 subjects of hasWife are also objects of it, as w2 is",
    "hasChild(m4, w4)": (
        "conflicts with hasWife(m4, w4): only 1 of 63 pairs in hasChild are also in hasWife"
    ),
}
RARE = ["hasWife(adam, eve)", "hasParent(orphan, uncle)", "hasChild(uncle, orphan)"]
FAMILIES = [
    f"{relation}({one}{i}, {other}{i})"
    for i in range(30)
    for relation, pairs in {"hasWife": "mw", "hasParent": "cm cw", "hasChild": "mc wc"}.items()
    for one, other in pairs.split()
]
GRAPH = rk.KnowledgeGraph.from_facts([*FAMILIES, *RARE, *ERRORS])


@pytest.fixture(scope="module")
def report():
    return rk.audit(GRAPH)


def by_text(report):
    return report.set_index(report["fact"].map(str))


def test_it_lists_every_fact_worst_first(report):
    assert list(report) == ["fact", "suspicion", "reason"]
    assert sorted(map(str, report["fact"])) == sorted(map(str, GRAPH.facts()))
    assert report["suspicion"].is_monotonic_decreasing and report["suspicion"].between(0, 1).all()


def test_broken_axioms_come_first_with_their_reasons(report):
    assert set(ERRORS) <= set(by_text(report).index[:8])
    assert by_text(report)["reason"][list(ERRORS)].to_dict() == ERRORS


def test_a_rare_entity_is_not_suspicious_for_being_rare(report):
    assert by_text(report)["suspicion"][RARE].max() <= 0.05


def test_true_facts_of_a_rare_relation_stay_far_below_a_real_error():
    true = rk.datasets.generate_world(50).graph.split(0.1, seed=0)[0].facts()
    loop = rk.Fact("parent_of", "Mei Mameton", "Mei Mameton")
    report = rk.audit([*true, loop], seed=1)
    rare = report[report["fact"].map(lambda fact: fact.relation == "city_of")]
    assert len(rare) == 3 and rare["suspicion"].max() < 0.06
    assert report["fact"][0] == loop and report["suspicion"][0] > 0.9


@pytest.mark.parametrize("count", [1, 3])
def test_a_relation_is_not_suspicious_for_being_rare(count):
    rare = [f"admires(c{i}, c{i + 10})" for i in range(count)]
    suspicions = by_text(rk.audit([*FAMILIES, *rare], seed=count))["suspicion"]
    assert suspicions[rare].max() < 0.1


def test_a_broken_axiom_still_counts_in_a_rare_relation():
    rare = [f"admires(c{i}, c{i + 10})" for i in range(4)]
    first = rk.audit([*FAMILIES, *rare, "admires(m0, m0)"]).iloc[0]
    assert str(first["fact"]) == "admires(m0, m0)" and first["suspicion"] > 0.5


@pytest.fixture(scope="module")
def replaced():
    """A world in which three facts end in a wrong entity, and the facts that were lost."""
    facts = rk.datasets.generate_world(80).graph.split(0.1, seed=0)[0].facts()
    last = {fact.relation: fact for fact in facts}
    lost = [last[relation] for relation in ("citizen_of", "married_to", "child_of")]
    wrong = [last[relation].entities[1] for relation in ("works_at", "born_in", "citizen_of")]
    source_of = {
        rk.Fact(fact.relation, fact.entities[0], entity): fact
        for fact, entity in zip(lost, wrong, strict=True)
    }
    return rk.KnowledgeGraph.from_facts(
        [*(f for f in facts if f not in lost), *source_of]
    ), source_of


@pytest.mark.parametrize("method", ["hybrid", "quick"])
def test_suspects_get_reasons_and_corrections(replaced, method):
    graph, source_of = replaced
    report = rk.audit(graph, method, corrections=True)
    assert list(report) == ["fact", "suspicion", "reason", "correction"]
    is_suspect = report["suspicion"] > 0.0501
    assert NOTHING_ODD not in set(report["reason"][is_suspect])
    correction = dict(zip(report["fact"], report["correction"], strict=True))
    assert sum(correction[false] == true for false, true in source_of.items()) >= 2
    assert set(report["correction"][report["suspicion"] < 0.05]) == {None}
    for fact, better in correction.items():
        if better is not None:
            assert better not in graph and better.relation == fact.relation
            assert sum(a != b for a, b in zip(fact.entities, better.entities, strict=True)) == 1


def test_a_swapped_fact_is_turned_round_and_a_second_answer_is_only_suspected():
    facts = [(f"city{n}", "in", f"land{n % 30}") for n in range(90)]
    facts += [(f"city{n}", "capital_of", f"land{n}") for n in range(1, 30)]
    swapped = rk.Fact("capital_of", "land0", "city0")
    second = rk.Fact("capital_of", "city31", "land1")

    report = rk.audit([*facts, swapped, second], corrections=True)
    found = {fact: row for fact, *row in report.itertuples(index=False)}
    assert found[swapped][2] == rk.Fact("capital_of", "city0", "land0")
    rivals = [found[fact] for fact in (second, rk.Fact("capital_of", "city1", "land1"))]
    assert max(row[0] for row in rivals) > 0.05 and {row[2] for row in rivals} == {None}


@pytest.mark.parametrize(
    ("ahead", "reason"),
    [
        (0, "b is unusual among the objects of p, judging by its other facts and its paths to a"),
        (1, "judging by the other facts, c would fit better in place of b"),
        (3, "judging by the other facts, c and 2 others would fit better in place of b"),
    ],
)
def test_a_suspect_that_fails_no_check_is_told_which_entity_is_blamed(ahead, reason):
    graph = rk.KnowledgeGraph.from_facts(["p(a, b)", "p(c, d)"])
    rivalry, blame = Rivalry.unasked(4), torch.tensor([0.0, 2, 0, 0])
    rivalry.ahead[:2], rivalry.rival[:2] = ahead, graph.entities.index("c")
    found = doubts(graph, blame, rivalry, torch.tensor([True, False]), Words(graph))
    assert oddest_reasons([found], 2) == [reason, NOTHING_ODD]


def test_the_network_lifts_no_fact_of_a_rare_relation():
    facts = [(a, "knows", b) for a in range(24) for b in range(a) if (a + b) % 3]
    report = by_text(rk.audit([*facts, (0, "admires", 1), (2, "admires", 3)]))
    assert report["suspicion"][["admires(0, 1)", "admires(2, 3)"]].max() < 0.06


def test_no_suspicion_is_certain(report):
    assert 0.9 < report["suspicion"].max() < 0.97


def test_trusted_facts_leave_the_list_and_change_nothing_else(report):
    with pytest.warns(UserWarning, match=r"lacks 1 of the trusted facts, such as .*nobody"):
        shorter = rk.audit(GRAPH, trusted=[*ERRORS, "hasWife(m0, nobody)"])
    others = report[~report["fact"].map(str).isin(ERRORS)]
    assert len(others) == len(report) - 4 and shorter.equals(others.reset_index(drop=True))


def test_with_every_fact_trusted_the_report_is_empty():
    graph = rk.KnowledgeGraph.from_facts(["p(a, a)"]).with_labels({"a": "Ada"})
    report = rk.audit(graph, corrections=True, trusted=["p(Ada, Ada)"])
    assert report.empty and "correction_label" in report


def test_the_seed_decides_the_result(report):
    state = torch.get_rng_state()
    assert rk.audit(GRAPH).equals(report) and not rk.audit(GRAPH, seed=1).equals(report)
    assert torch.equal(torch.get_rng_state(), state)


def test_all_clues_together_find_type_correct_errors_among_wide_facts():
    clean, draw = rk.datasets.generate_world(60, nary=True).graph, random.Random(0)
    jobs = [fact.entities for fact in clean.facts() if fact.relation == "job"]
    false = {rk.Fact("job", draw.choice(jobs)[0], *draw.choice(jobs)[1:]) for _ in range(6)}
    false -= set(clean.facts())
    report = rk.audit(clean + [*sorted(false, key=str), rk.Fact("famous", jobs[0][0])])  # noqa: RUF005
    assert false <= set(report["fact"][: len(report) // 10])


def test_a_wide_fact_that_repeats_an_entity_comes_first():
    draw, people = random.Random(0), [f"p{i}" for i in range(40)]
    facts = [rk.Fact("met", *draw.sample(people, 3)) for _ in range(150)]
    loop = rk.Fact("met", *facts[0].entities[:2], facts[0].entities[0])
    first = rk.audit([*facts, loop], "quick").iloc[0]
    assert first["fact"] == loop and first["suspicion"] > 0.9


def test_neuran_gives_its_energy():
    method = rk.models.NeuRAN(channels=16, epochs=5)
    report = rk.audit(GRAPH, method)
    scorer = Recipe.resolve(method, GRAPH, 0).build(GRAPH)
    scorer.fit(Split.of_all(GRAPH.table), Run())
    energies = scorer.energies(GRAPH.table)["energy"]
    energy = dict(zip(GRAPH.facts(), energies.tolist(), strict=True))
    assert dict(zip(report["fact"], report["suspicion"], strict=True)) == energy
    assert NOTHING_ODD not in set(report["reason"][: len(report) // 20])


@pytest.mark.parametrize(
    "facts",
    [
        ["p(a, a)"],
        [f"p({a}, {b})" for a in "abcd" for b in "abcd"],
        [f"{'pq'[i % 2]}(e{i})" for i in range(40)],
        [rk.Fact("p", *(f"e{i * j % 23}" for j in range(10))) for i in range(20)],
    ],
)
@pytest.mark.usefixtures("few_audit_steps")
def test_odd_graphs_get_a_report(facts, monkeypatch):
    monkeypatch.setattr(suspicion, "CORRUPTIONS", (100, 100))
    graph = rk.KnowledgeGraph.from_facts(facts, entities=["hermit"])
    for max_minutes in (None, 1e-4):
        report = rk.audit(graph, max_minutes=max_minutes, corrections=True)
        assert len(report) == len(facts) and report["suspicion"].between(0, 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": []}, "no facts"),
        ({"method": "rules"}, "quick, transe"),
        ({"seed": -1}, "seed"),
        ({"max_minutes": 0}, "max_minutes"),
        ({"graph": ["p(a, b, c)"], "method": "neuran"}, "only triples"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        rk.audit(**{"graph": GRAPH, **options})
