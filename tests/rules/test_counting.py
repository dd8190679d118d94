"""The compiled counts, against groundings enumerated from each rule's formula."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.logic import Equals, Variable
from refactor_kg.ops import Adjacency
from refactor_kg.rules.engine import Engine, RuleGraph, stratified_sample
from refactor_kg.rules.formulas import RuleWriter, as_rule, canonical, patterns
from refactor_kg.rules.table import CHAIN_1, CHAIN_3, ROLE, USER, frequent, rule_rows

NAMES = "abcde"
triples = st.lists(
    st.tuples(st.sampled_from(NAMES), st.sampled_from("rs"), st.sampled_from(NAMES)),
    min_size=4,
    max_size=12,
    unique=True,
)


def rule_graph(graph):
    return RuleGraph(
        graph.table, Adjacency.of(graph.table, graph.num_nodes, graph.arity), graph.arity
    )


def mined(graph, budget=10**6, least=1):
    indexed = rule_graph(graph)
    rules = indexed.mine(
        graph.table.queries(), graph.table.slot_facts()[0], 3, budget, least, 10**6
    )[0]
    return np.unique(rules, axis=0), indexed


def enumerate_groundings(rule, facts, names, distinct):
    """For each fact that the rule concludes, in how many ways."""
    variables, conclusions = rule.variables, Counter()
    for values in product(names, repeat=len(variables)):
        if distinct and len(set(values)) < len(values):
            continue
        ground = rule.substitute(dict(zip(variables, values, strict=True)))
        *body, head = (rk.Fact(atom.relation, *atom.terms) for atom in ground.atoms)
        if isinstance(ground.body, Equals) and len(set(ground.body.terms)) > 1:
            continue
        conclusions[head] += all(fact in facts for fact in body)
    return +conclusions


def counts_for(engine, graph, slot):
    """(rule, candidate) → groundings, for the query of this slot with its own fact hidden."""
    query, hidden = graph.table.queries(torch.tensor([slot])), graph.table.slot_facts()[0][[slot]]
    firings = np.hstack([engine.fire(query, hidden), engine.fire_roles(query, hidden)])
    counts = Counter()
    for _, entity, use, count in firings.T:
        counts[int(use) // 2, graph.entities[entity]] += int(count)
    return counts


@settings(max_examples=15)
@given(triples, st.integers(0, 7))
def test_every_kind_of_rule_counts_what_its_formula_says(facts, slot):
    graph = rk.KnowledgeGraph.from_facts(facts)
    first = facts[0][1]
    added = [as_rule(f"{first}(?x, ?z) & {first}(?z, ?z) & {first}(?y, ?w) => {first}(?x, ?y)")]
    rules, indexed = mined(graph)
    rules = np.concatenate([rules, rule_rows(USER, np.arange(1))])
    engine = Engine(rules, indexed, 10**6, [patterns(added[0], graph)])
    writer, fact, expected = RuleWriter(graph, added), graph.facts()[slot // 2], {}
    others, asked = set(graph.facts()) - {fact}, slot % 2
    for index, (row, rule) in enumerate(zip(rules, writer.formulas(rules), strict=True)):
        is_chain = CHAIN_1 <= row[0] <= CHAIN_3
        if rule.head.relation != fact.relation or (
            row[0] == ROLE and rule.head.terms[asked] != Variable("x")
        ):
            continue
        for head, count in enumerate_groundings(rule, others, graph.entities, is_chain).items():
            if head.entities[1 - asked] == fact.entities[1 - asked] and (
                row[0] != ROLE or head == fact
            ):
                expected[index, head.entities[asked]] = count
    assert counts_for(engine, graph, slot) == expected


@settings(max_examples=15)
@given(triples, st.integers(1, 2))
def test_mining_finds_exactly_the_chains_with_enough_support(facts, least):
    graph = rk.KnowledgeGraph.from_facts(facts)
    links = [(h, f"{r}({{0}}, {{1}})", t, (h, r, t)) for h, r, t in facts]
    links += [(t, f"{r}({{1}}, {{0}})", h, (h, r, t)) for h, r, t in facts]
    support = Counter()
    for fact in facts:
        found, walks = set(), [([fact[0]], [])]
        for _ in range(3):
            walks = [
                ([*nodes, end], [*atoms, atom])
                for nodes, atoms in walks
                for start, atom, end, origin in links
                if start == nodes[-1] and end not in nodes and origin != fact
            ]
            for atoms in (atoms for nodes, atoms in walks if nodes[-1] == fact[2]):
                names = ["?x", *["?m", "?n"][: len(atoms) - 1], "?y"]
                body = " & ".join(atom.format(*names[i : i + 2]) for i, atom in enumerate(atoms))
                found.add(canonical(as_rule(f"{body} => {fact[1]}(?x, ?y)")))
        support.update(found)
    rules, _ = mined(graph, least=least)
    is_chain = (rules[:, 0] >= CHAIN_1) & (rules[:, 0] <= CHAIN_3)
    chains = map(canonical, RuleWriter(graph).formulas(rules[is_chain]))
    assert sorted(chains) == sorted(rule for rule, count in support.items() if count >= least)


def test_role_scores_are_the_sum_of_each_candidate_s_firings():
    graph = rk.datasets.generate_world(30, nary=True).graph
    rules, indexed = mined(graph)
    roles, weight = Engine(rules, indexed, 100, []).roles, torch.randn(len(rules))
    for role in (0, 5, 11):
        everyone = np.arange(graph.num_nodes)
        fired = roles.fire(np.full_like(everyone, role), everyone, np.full_like(everyone, -1))
        terms = weight.numpy()[fired.use // 2] * (1 + np.log(fired.groundings))
        expected = np.bincount(fired.entity, terms, graph.num_nodes)
        asked, some = np.array([role, 3, role]), torch.tensor([2, 7, 8])
        found = roles.scores(asked, weight[roles.rule]).numpy()
        assert found[::2] == pytest.approx(np.stack([expected] * 2), abs=1e-4)
        assert roles.scores(asked, weight[roles.rule], some).numpy() == pytest.approx(
            found[:, some]
        )


def test_too_little_room_changes_no_count(monkeypatch):
    graph = rk.datasets.generate_world(12).graph
    rules, indexed = mined(graph)
    posed = graph.table.queries(), graph.table.slot_facts()[0]
    expected = Engine(rules, indexed, 10**6, []).fire(*posed)
    monkeypatch.setattr("refactor_kg.rules.chains._FIRST_ROOM", 1)
    assert all(map(np.array_equal, Engine(rules, indexed, 10**6, []).fire(*posed), expected))


def test_a_link_becomes_a_warning_if_validation_facts_never_have_one():
    pairs = [(f"p{i}", f"c{(i + step) % 40}") for i in range(200) for step in (0, 1)]
    facts = [(p, "visited", c) for p, c in pairs] + [(p, "likes", c) for p, c in pairs[::3]]
    facts += [(f"p{i}", "likes", f"c{(i + 5) % 40}") for i in range(100)]
    valid = [(f"p{i}", "likes", f"c{(i + 5) % 40}") for i in range(100, 200)]
    predictor = rk.LinkPredictor(rk.models.Rules(max_length=1))
    predictor.fit(*map(rk.KnowledgeGraph.from_facts, (facts, valid)))
    weights, rule = predictor.scorer.weights, as_rule("visited(?x, ?y) => likes(?x, ?y)")
    (weight,) = weights.weight[predictor.scorer.writer.matches(weights.rows, rule)]
    assert weight < -2


def test_the_budget_leaves_out_a_hub_s_crowd_but_not_its_rare_links():
    crowd = [(f"p{i}", "born_in", "rome") for i in range(300)]
    facts = [*crowd, ("rome", "in", "italy"), ("p0", "from", "italy"), ("p0", "knows", "p1")]
    graph = rk.KnowledgeGraph.from_facts(facts)
    rules, indexed = mined(graph)
    queries = graph.table.queries(torch.tensor([603, 605]))  # from(p0, ?), knows(p0, ?)
    for budget, reached in ((10**6, [2, 598]), (100, [2])):
        fired = Engine(rules, indexed, budget, []).fire(queries, torch.tensor([301, 302]))
        by_chains = np.isin(rules[fired.use // 2, 0], range(CHAIN_1, CHAIN_3 + 1))
        assert np.bincount(fired.query[by_chains]).tolist() == reached


def test_a_head_with_too_many_rules_asks_for_more_support():
    rows = rule_rows(CHAIN_1, np.array([0, 0, 0, 0, 2]), np.arange(5))
    kept, needed = frequent(rows, np.array([9, 3, 3, 1, 2]), least=2, most_per_head=2)
    assert (kept[:, 2].tolist(), needed.tolist()) == ([0, 4], [4, 2])


def test_sampling_favours_rare_relations_and_leaves_none_out():
    sizes = {"common": 1600, "rare": 100, "single": 1}
    facts = [(i, name, i + 1) for name, size in sizes.items() for i in range(size)]
    table = rk.KnowledgeGraph.from_facts(facts).table
    sample = stratified_sample(table, 91, torch.Generator().manual_seed(0))
    assert table.relation[sample.unique()].bincount().tolist() == [80, 10, 1]
