"""Rows to atoms and back, since a model file holds the atoms."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.ops import Adjacency
from refactor_kg.ops.walks.links import MAX_POSITIONS
from refactor_kg.rules import table
from refactor_kg.rules.atoms import ANY, AtomCodec, variable
from refactor_kg.rules.engine import RuleGraph
from refactor_kg.rules.mapping_kernels import FREE

arities = st.lists(st.integers(1, 10), min_size=1, max_size=6)


def random_rows(arity, random):
    """Some of every kind that the arities allow, laid out as `rules/table.py` describes."""
    pairs = sum(n * (n - 1) // 2 for n in np.minimum(arity, MAX_POSITIONS))
    narrow = np.flatnonzero(arity <= MAX_POSITIONS)

    def steps(count):
        return random.integers(2 * pairs, size=count).tolist()

    def atom():
        relation = random.choice(narrow)
        terms = random.integers(FREE + 1, size=arity[relation])
        return relation, sum(term << 4 * position for position, term in enumerate(terms))

    rows = []
    for index in range(3):
        rows += [[table.ROLE, *random.integers(arity.sum(), size=2)], [table.USER, index]]
        if pairs:
            for length, kind in enumerate(range(table.SAME, table.CHAIN_3 + 1)):
                rows.append([kind, 2 * random.integers(pairs), *steps(length)])
            head, body = steps(2)
            rows.append([table.CONSTANT, head, random.integers(3), body, random.integers(10**7)])
        if len(narrow):
            head = random.choice(narrow)
            for kind, body in ((table.MAPPING, [atom()]), (table.JOIN, [atom(), atom()])):
                if all(binds_only_slots(*each, arity, head) for each in body):
                    rows.append([kind, head, *np.ravel(body)])
    return np.array([row + [table.NONE] * (table.ROW_WIDTH - len(row)) for row in rows])


def binds_only_slots(relation, packed, arity, head):
    terms = [packed >> 4 * position & FREE for position in range(arity[relation])]
    return not any(arity[head] <= term < MAX_POSITIONS for term in terms)


def round_trip(rows, arity):
    codec = AtomCodec(torch.as_tensor(arity))
    return codec.from_tensors(codec.to_tensors(torch.from_numpy(rows))).tolist()


@settings(max_examples=150)
@given(arities, st.integers(0, 10**6))
def test_every_kind_of_row_comes_back(arity, seed):
    rows = random_rows(np.array(arity), np.random.default_rng(seed))
    assert round_trip(rows, arity) == rows.tolist()
    assert round_trip(rows[:0], arity) == []


@settings(max_examples=15)
@given(arities, st.integers(0, 10**6))
def test_mined_rows_come_back(arity, seed):
    random = np.random.default_rng(seed)
    graph = rk.KnowledgeGraph.from_facts(
        rk.Fact(f"r{relation}", *map(str, random.integers(9, size=size)))
        for relation, size in enumerate(arity)
        for _ in range(3)
    )
    facts = graph.table
    indexed = RuleGraph(facts, Adjacency.of(facts, graph.num_nodes, graph.arity), graph.arity)
    rows = indexed.mine(facts.queries(), facts.slot_facts()[0], 2, 1000, 1, 100)[0]
    assert round_trip(rows, graph.arity) == rows.tolist()


def test_atoms_name_positions_and_not_steps():
    """`r1(?y, _, ?x) => r0(?x, ?y)`: step 5 leads from r1's third position to its first."""
    rows = table.rule_rows(table.CHAIN_1, np.array([0]), np.array([5]))
    _, relation, terms = AtomCodec(torch.tensor([2, 3])).atoms(rows)
    x, y = variable(np.arange(2))
    assert relation.tolist() == [[0, 1, table.NONE, table.NONE]]
    assert terms.tolist() == [x, y, y, ANY, x]
