"""Every reason is read back from its text, and counted again by brute force."""

import random
import re
from collections import Counter
from itertools import combinations
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.tasks.audit.checks import run_checks
from refactor_kg.tasks.audit.findings import NOTHING_ODD, oddest_reasons
from refactor_kg.tasks.audit.words import Words

N, NAME, FACT = r"(\d+)", r"(\w+)", r"(\w+\([^)]*\))"
FILLERS = r"(subjects|objects|entities at position \d)"
ARITY = {"p": 2, "q": 2, "r": 2, "wide": 3, "tag": 1}


def checks_of(graph):
    return run_checks(graph, GraphIndex(graph.table, graph.num_nodes, graph.arity), Words(graph))


def rows(facts, relation):
    return [fact.entities for fact in facts if fact.relation == relation]


def pairs(facts, relation, backwards=False):
    return {(b, a) if backwards else (a, b) for a, b in rows(facts, relation) if a != b}


def slot(fillers):
    return int(fillers[-1]) if "position" in fillers else int(fillers == "objects")


def is_minority(alike, total):
    return 20 * sum(comb(total, heads) for heads in range(alike + 1)) < 2**total


def loop(facts, fact, alike, total, relation):
    loops = [row for row in rows(facts, relation) if len(set(row)) < len(row)]
    assert relation == fact.relation and fact.entities in loops
    assert (len(loops), len(rows(facts, relation))) == (alike, total)


def only_loop(facts, fact, relation):
    loop(facts, fact, 1, len(rows(facts, relation)), relation)


def shared_pairs(facts, fact, alike, total, relation, other, backwards):
    """Returns whether the fact's pair is one of them."""
    both = pairs(facts, relation) & pairs(facts, other, bool(backwards))
    assert (relation, len(both), len(pairs(facts, relation))) == (fact.relation, alike, total)
    assert is_minority(alike if fact.entities in both else total - alike, total)
    return fact.entities in both


def reverse(facts, fact, alike, total, relation):
    assert shared_pairs(facts, fact, alike, total, relation, relation, True)


def only_reverse(facts, fact, relation):
    reverse(facts, fact, 2, len(pairs(facts, relation)), relation)


def disjoint(facts, fact, conflicting, *counts):
    assert conflicting == str(rk.Fact(counts[-2], *fact.entities[:: -1 if counts[-1] else 1]))
    assert shared_pairs(facts, fact, *counts)


def missing(facts, fact, partner, *counts):
    assert partner == str(rk.Fact(counts[-2], *fact.entities[:: -1 if counts[-1] else 1]))
    assert not shared_pairs(facts, fact, *counts)


def second_answer(facts, fact, conflicting, alike, total, owners, relation, fillers):
    def rest(row):
        if "position" in owners:
            return row[slot(owners)]
        return row[: slot(fillers)] + row[slot(fillers) + 1 :]

    answered = {(rest(row), row[slot(fillers)]) for row in rows(facts, relation)}
    conflicting, answers = rk.Fact.parse(conflicting), Counter(query for query, _ in answered)
    assert conflicting in facts and conflicting.relation == fact.relation == relation
    assert conflicting.entities[slot(fillers)] != fact.entities[slot(fillers)]
    assert rest(conflicting.entities) == rest(fact.entities) and owners != fillers
    assert (sum(count > 1 for count in answers.values()), len(answers)) == (alike, total)
    assert is_minority(alike, total)


def roles(facts, fact, alike, total, fillers, relation, others, other, entity):
    own = {row[slot(fillers)] for row in rows(facts, relation)}
    both = own & {row[slot(others)] for row in rows(facts, relation if other == "it" else other)}
    assert (relation, entity) == (fact.relation, fact.entities[slot(fillers)]) and entity in both
    assert (len(both), len(own)) == (alike, total) and is_minority(alike, total)


def strangers(facts, fact, one, other, or_neighbour, near, total, relation):
    def are_near(a, b, without):
        rest = [f.entities for f in facts if f != without]
        around = [{name for row in rest if end in row for name in row} for end in (a, b)]
        return a == b or bool(around[0] & (around[1] if or_neighbour else {b}))

    own = [f for f in facts if f.relation == relation]
    assert relation == fact.relation and total == len(own) and not are_near(one, other, fact)
    assert is_minority(total - near, total)
    assert near in {
        sum(are_near(f.entities[i], f.entities[j], f) for f in own)
        for i, j in combinations(range(len(fact.entities)), 2)
        if (fact.entities[i], fact.entities[j]) == (one, other)
    }


ALSO = rf"{N} of {N} pairs in {NAME} are also in {NAME}( reversed|)"
SUCH_PAIRS = rf"{N} of {N} such pairs in {NAME} do"
ORACLES = {
    rf"{NAME} never joins an entity to itself elsewhere": only_loop,
    rf"only {N} of {N} facts of {NAME} join an entity to itself": loop,
    rf"the reverse fact exists, and {NAME} is otherwise asymmetric": only_reverse,
    rf"the reverse fact exists, as for only {N} of {N} pairs in {NAME}": reverse,
    rf"conflicts with {FACT}: only {ALSO}": disjoint,
    rf"{FACT} is missing, though {ALSO}": missing,
    rf"conflicts with {FACT}: only {N} of {N} (.+) of {NAME} have several {FILLERS}": second_answer,
    rf"only {N} of {N} {FILLERS} of {NAME} are also {FILLERS} of {NAME}, as {NAME} is": roles,
    rf"{NAME} and {NAME} share no other fact( and no neighbour|); {SUCH_PAIRS}": strangers,
}


def verify(facts):
    """Each check's reasons, even those that another would outweigh. Returns the oracles used."""
    graph, used = rk.KnowledgeGraph.from_facts(facts), set()
    facts = graph.facts()
    for found in checks_of(graph):
        for fact, reason in zip(facts, oddest_reasons([found], len(facts)), strict=True):
            if reason != NOTHING_ODD:
                (match,) = filter(None, (re.fullmatch(form, reason) for form in ORACLES))
                values = [int(text) if text.isdigit() else text for text in match.groups()]
                ORACLES[match.re.pattern](facts, fact, *values)
                used.add(match.re.pattern)
    return used


@st.composite
def graphs(draw):
    dice, size = draw(st.randoms(use_true_random=True)), draw(st.integers(2, 60))
    relations = dice.choices(
        draw(st.sampled_from(["p", "pqr", [*ARITY]])), k=draw(st.integers(1, 90))
    )
    return [rk.Fact(r, *(f"e{dice.randrange(size)}" for _ in range(ARITY[r]))) for r in relations]


@settings(max_examples=100)
@given(graphs())
def test_reasons_are_true_of_any_graph(facts):
    verify(facts)


@pytest.mark.parametrize("relations", [["tag"], ["wide"], ["p"]])
def test_one_fact_has_no_reason(relations):
    assert not verify([rk.Fact(r, *"a" * ARITY[r]) for r in relations])


def test_every_kind_of_reason_is_given_and_true():
    facts = [rk.Fact(r, f"a{i}", f"b{i}") for i in range(40) for r in "pq"]
    facts += [rk.Fact("r", f"c{i}", f"c{i + 1}") for i in range(40)]
    odd = "p a0 a0, r c0 c0, r c1 c1, p b1 a1, r c3 c2, r c5 c4, r a2 b2, p a3 b4"
    assert verify(facts + [rk.Fact(*text.split()) for text in odd.split(",")]) == set(ORACLES)


def test_a_wide_fact_is_checked_two_positions_at_a_time():
    facts = [rk.Fact("wide", f"a{i}", f"b{i}", f"c{j}") for i in range(9) for j in range(9)]
    odd = [rk.Fact("wide", "a0", "b1", "new"), rk.Fact("wide", "a2", "b2", "new")]
    graph = rk.KnowledgeGraph.from_facts(facts + odd)
    checks = checks_of(graph)
    reasons = [oddest_reasons([found], graph.num_facts)[len(facts)] for found in checks]
    assert "a0 and b1 share no other fact; 82 of 83 such pairs in wide do" in reasons
    assert (
        "conflicts with wide(a0, b0, c0): only 1 of 9 entities at position 0 of wide have several "
        "entities at position 1"
    ) in reasons


def reasons_of(facts):
    """Every check's reasons, even those that another would outweigh."""
    graph = rk.KnowledgeGraph.from_facts(facts)
    checks = checks_of(graph)
    return {r for found in checks for r in oddest_reasons([found], graph.num_facts)} - {NOTHING_ODD}


def conflicts_of(facts):
    return {r for r in reasons_of(facts) if re.fullmatch(rf"conflicts with .*: only {ALSO}", r)}


@pytest.mark.parametrize(("people", "cities"), [(12, 4), (45, 3), (60, 60), (300, 10)])
def test_relations_drawn_independently_seldom_conflict(people, cities):
    def drawn(dice):
        return [
            rk.Fact(relation, f"p{i}", f"c{dice.randrange(cities)}")
            for i in range(people)
            for relation in ("born_in", "lives_in")
        ]

    assert sum(bool(conflicts_of(drawn(random.Random(seed)))) for seed in range(40)) <= 1


def test_birthplace_and_home_do_not_conflict_in_a_small_world():
    assert not conflicts_of(rk.datasets.generate_world(50).graph.split(0.1, seed=0)[0].facts())


@pytest.mark.parametrize(("people", "is_enough"), [(9, False), (45, True)])
def test_relations_that_avoid_each_other_conflict_given_enough_facts(people, is_enough):
    facts = [rk.Fact("likes", f"p{i}", f"c{i % 3}") for i in range(people)]
    facts += [rk.Fact("hates", f"p{i}", f"c{(i + 1) % 3}") for i in range(1, people)]
    found = conflicts_of([*facts, rk.Fact("hates", "p0", "c0")])
    reason = f"conflicts with likes(p0, c0): only 1 of {people} pairs in hates are also in likes"
    assert reason in found if is_enough else not found


def test_roles_that_overlap_by_chance_are_no_reason():
    facts = [rk.Fact("tall", f"p{i}") for i in range(0, 120, 3)]
    facts += [rk.Fact("rich", f"p{i}") for i in range(0, 120, 4)]
    assert not reasons_of(facts + [rk.Fact("person", f"p{i}") for i in range(120)])


def test_a_second_answer_is_no_conflict_where_most_facts_have_one():
    facts = [rk.Fact("speaks", f"p{i}", "english" if i > 20 else f"l{i}") for i in range(100)]
    assert not reasons_of(facts)
