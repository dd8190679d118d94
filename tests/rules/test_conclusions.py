"""The work that is done once a set, against the same done once a firing."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.rules.conclusions import Conclusions

ENTITIES, FACTS = 5, [(0, 1), (0, 2), (3, 2)]
TABLE = FactTable.from_rows(torch.zeros(3, dtype=torch.long), torch.tensor(FACTS))
QUERIES = TABLE.queries()
groundings = st.dictionaries(st.integers(0, ENTITIES - 1), st.integers(1, 9))
drawn_sets = st.lists(st.tuples(st.integers(0, len(QUERIES) - 1), groundings), max_size=8)


def conclusions(sets):
    columns = (
        [query for query, _ in sets],
        range(len(sets)),
        [len(counts) for _, counts in sets],
        [entity for _, counts in sets for entity in counts],
        [count for _, counts in sets for count in counts.values()],
    )
    return Conclusions._make(np.array(column, np.int32) for column in columns)


@settings(max_examples=30)
@given(drawn_sets)
def test_a_miss_is_a_proposal_that_is_no_known_answer(sets):
    hits, misses = [], []
    for query, counts in sets:
        fact, slot = FACTS[query // 2], query % 2
        known = {other[slot] for other in FACTS if other[1 - slot] == fact[1 - slot]}
        hits.append(fact[slot] in counts)
        misses.append(len(counts.keys() - known))
    found = conclusions(sets)
    judged = found.judged(QUERIES, AnswerIndex(TABLE), ENTITIES)
    assert [column.tolist() for column in judged] == [hits, misses]
    assert found.has(QUERIES.answer.numpy()).tolist() == hits


@settings(max_examples=30)
@given(drawn_sets, st.sampled_from([(0, 1, 2, 3, 4), (-1, 0, -1, 1, 2)]))
def test_scores_and_gradients_are_those_of_the_formula(sets, column):
    weight = torch.linspace(-1, 2, len(sets)).requires_grad_()
    features = torch.zeros(len(QUERIES), ENTITIES, len(sets))
    for index, (query, counts) in enumerate(sets):
        for entity, count in counts.items():
            if column[entity] >= 0:
                features[query, column[entity], index] = 1 + np.log(count)
    found = conclusions(sets)
    found = found.renumbered(np.array(column)[found.entity])
    both = found.add_to(torch.ones(len(QUERIES), ENTITIES), weight), 1 + features @ weight
    torch.testing.assert_close(*both)
    ours, expected = (torch.autograd.grad(scores.square().sum(), weight)[0] for scores in both)
    assert ours.tolist() == pytest.approx(expected.tolist(), abs=1e-3)
