"""The statistics of roles, against counting with sets."""

from collections import Counter, defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from refactor_kg.facts import FactTable
from refactor_kg.facts.queries import triple_queries
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.probability import role_statistics
from refactor_kg.probability.gaps import Gaps

ENTITIES, RELATIONS = 7, 4
entities = st.integers(0, ENTITIES - 1)
graphs = st.sets(st.tuples(st.integers(0, RELATIONS - 1), entities, entities), min_size=1)
EVERY = torch.cartesian_prod(torch.arange(ENTITIES), torch.arange(RELATIONS), torch.arange(2))


def gaps_of(facts, num_entities=ENTITIES, num_relations=RELATIONS):
    rows = torch.tensor(sorted(facts))
    table = FactTable.from_rows(rows[:, 0], rows[:, 1:])
    return Gaps(GraphIndex(table, num_entities, torch.full((num_relations,), 2)))


@given(graphs)
def test_gaps_and_surest_slots_follow_the_numbers_of_answers(facts):
    answers = Counter((pair[1 - slot], r, slot) for r, *pair in facts for slot in (0, 1))
    known, expected = [answers[*query] for query in EVERY.tolist()], []

    def having(role, least, most):
        return sum(least <= n <= most for (_, *own), n in answers.items() if own == role)

    for (_, *role), k in zip(EVERY.tolist(), known, strict=True):
        as_many, one_more = having(role, k, k + k // 2), having(role, k + 1, k + 1 + k // 2)
        expected.append((k + 1) * (one_more + 0.25) / (as_many + 1))
    gaps = gaps_of(facts)
    found = gaps.expected_gaps(triple_queries(*EVERY.unbind(1)), torch.tensor(known))
    assert found.tolist() == pytest.approx(expected)
    surest = [having([r, 1], 1, ENTITIES) >= having([r, 0], 1, ENTITIES) for r in range(RELATIONS)]
    assert gaps.surest_slots.tolist() == surest


@pytest.mark.parametrize("at_once", [3, 1000])
@given(graphs, st.sets(entities), st.none() | st.integers(0, RELATIONS - 1))
def test_expectations_follow_an_entitys_peers(monkeypatch, at_once, facts, about, relation):
    monkeypatch.setattr(role_statistics, "SHARES_AT_ONCE", at_once)
    holders, bounds, lacking = defaultdict(set), [], []
    for r, *pair in facts:
        for slot, entity in enumerate(pair):
            holders[r, slot].add(entity)
    for entity, r, slot in EVERY.tolist():
        filling = holders.get((r, 1 - slot), set())
        shares = [
            len(peers & filling) / len(peers) for peers in holders.values() if entity in peers
        ]
        bounds.append([min(shares, default=0.5), max(shares, default=0.5)])
        if entity in about - filling and relation in (None, r) and max(shares, default=0) >= 0.25:
            lacking.append((r, slot, entity))
    gaps = gaps_of(facts)
    found = gaps.expectation(triple_queries(*EVERY.unbind(1)))
    torch.testing.assert_close(found, torch.tensor(bounds))
    queries = gaps.expected(torch.tensor(sorted(about), dtype=torch.long), relation)
    columns = queries.relation, queries.position, queries.given.amax(1)
    assert list(zip(*(column.tolist() for column in columns), strict=True)) == sorted(lacking)


def test_a_sample_stands_for_a_large_role():
    gaps = gaps_of([(0, n, n // 3) for n in range(9000)], 9000, 1)
    counts = role_statistics.AnswerCounts(gaps.graph_index)
    assert counts.at_least(torch.tensor([0, 0, 1]), torch.tensor([3, 4, 1])).tolist() == [
        3000,
        0,
        9000,
    ]
    assert gaps.fill_share(1).tolist() == pytest.approx([1 / 3, 1])


def test_the_number_of_operations_does_not_grow_with_the_relations():
    class Counting(TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **(kwargs or {}))

    calls = []
    for count in (5, 500):
        gaps = gaps_of([(r, r, r + 1) for r in range(count)], count + 1, count)
        with Counting() as counting:
            queries = gaps.expected(torch.arange(count))
            gaps.expectation(queries)
            gaps.expected_gaps(queries, gaps.surest_slots[queries.relation])
        calls.append(counting.calls)
    assert calls[1] < 2 * calls[0]
