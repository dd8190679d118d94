"""Mappings and joins, against groundings enumerated from each rule's formula."""

from collections import Counter
from itertools import product
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.ops import Adjacency
from refactor_kg.rules.engine import Engine, RuleGraph
from refactor_kg.rules.formulas import RuleWriter, as_rule, canonical
from refactor_kg.rules.table import CHAIN_1, JOIN, MAPPING

ARITY = {"pair": 2, "trio": 3, "quad": 4}
NAMES = "abcde"


def random_graph(seed):
    random = Random(seed)
    relations = random.choices(list(ARITY), k=14)
    facts = [rk.Fact(name, *random.choices(NAMES, k=ARITY[name])) for name in relations]
    return rk.KnowledgeGraph.from_facts(facts)


def mined(graph, kinds):
    table = graph.table
    indexed = RuleGraph(table, Adjacency.of(table, graph.num_nodes, graph.arity), graph.arity)
    rules = indexed.mine(table.queries(), table.slot_facts()[0], 1, 10**6, 1, 10**6)[0]
    rules = np.unique(rules[np.isin(rules[:, 0], kinds)], axis=0)
    return rules, Engine(rules, indexed, 10**6, []), RuleWriter(graph)


def proposals(rule, facts, target, position):
    """For each entity, the tuples of facts that make the body true with it in the open slot."""
    *body, head = rule.atoms
    found = Counter()
    for chosen in product(*([f for f in facts if f.relation == a.relation] for a in body)):
        values = {
            t: e
            for i, (t, e) in enumerate(zip(head.terms, target.entities, strict=True))
            if i != position
        }
        pairs = [
            pair
            for a, f in zip(body, chosen, strict=True)
            for pair in zip(a.terms, f.entities, strict=True)
        ]
        if all(values.setdefault(term, entity) == entity for term, entity in pairs):
            found[values.get(head.terms[position])] += 1
    return {entity: count for entity, count in found.items() if entity is not None}


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(0, 27))
def test_they_count_what_their_formulas_say(seed, slot):
    graph = random_graph(seed)
    rules, engine, writer = mined(graph, [MAPPING, JOIN, CHAIN_1])
    slots = torch.tensor([slot % len(graph.table.member)])
    query, hidden = graph.table.queries(slots), graph.table.slot_facts()[0][slots]
    target, position = graph.facts()[hidden], int(query.position)
    others, expected = [fact for fact in graph.facts() if fact != target], {}
    for index, (row, rule) in enumerate(zip(rules, writer.formulas(rules), strict=True)):
        if rule.head.relation != target.relation:
            continue
        for entity, count in proposals(rule, others, target, position).items():
            if row[0] != CHAIN_1:
                expected[index, entity] = count
                continue
            # A chain has two ends that differ, and counts once however many facts link them.
            ends = [i for i, t in enumerate(rule.head.terms) if t in rule.body.variables]
            if entity != target.entities[sum(ends) - position]:
                expected[index, entity] = 1
    fired = zip(*engine.fire(query, hidden), strict=True)
    assert {(use // 2, graph.entities[entity]): n for _, entity, use, n in fired} == expected


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_no_rule_is_mined_twice(seed):
    rules, _, writer = mined(random_graph(seed), [MAPPING, JOIN])
    assert len(set(map(canonical, writer.formulas(rules)))) == len(rules)


@pytest.mark.parametrize(
    "text",
    [
        "source(?c, ?a, ?d, ?b) => target(?a, ?b, ?c, ?d)",
        "source(?c, ?p, ?a, ?b) => target(?a, ?b, ?c, ?q)",
        "source(?a, ?b, ?c) & other(?d, ?c) => target(?a, ?b, ?c, ?d)",
        "source(?a, ?m, ?b) & other(?d, ?c, ?m) => target(?a, ?b, ?c, ?d)",
        "source(?a, ?m, ?n) & other(?n, ?m, ?b) => target(?a, ?b)",
    ],
)
def test_a_planted_rule_is_mined_and_predicts(text):
    rule, random, facts, heads = as_rule(text), Random(0), [], []
    for _ in range(80):
        values = {v: f"{v.name}{random.randrange(40)}" for v in rule.variables}
        *body, head = (rk.Fact(a.relation, *a.terms) for a in rule.substitute(values).atoms)
        facts, heads = [*facts, *body], [*heads, head]
    model = rk.LinkPredictor(rk.models.Rules(epochs=1)).fit(
        rk.KnowledgeGraph.from_facts(facts + heads[10:], heads[0].entities)
    )
    table = model.top_rules(relation="target")
    (row,) = table[[canonical(as_rule(r)) == canonical(rule) for r in table["rule"]]].itertuples()
    assert row.support >= 60
    assert row.weight > 0
    why = model.explain(heads[0], position=0)
    (own,) = [r for r in why.rules if canonical(r.rule) == canonical(rule)]
    assert set(own.groundings[0].facts) == set(facts[: len(rule.atoms) - 1])
    assert (
        model.predict(rk.Fact("target", None, *heads[0].entities[1:]))["entity"][0]
        == heads[0].entities[0]
    )
