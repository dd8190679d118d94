from itertools import permutations

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import offsets
from refactor_kg.graph.graph_index import GraphIndex

ENTITIES = 5


@st.composite
def graphs(draw):
    arity = torch.tensor(draw(st.sampled_from([[2, 2], [2, 1, 2], [3, 2], [1, 3]])))
    relation = torch.tensor(draw(st.lists(st.integers(0, len(arity) - 1), max_size=8))).long()
    ptr = offsets(arity[relation])
    member = [draw(st.integers(0, ENTITIES - 1)) for _ in range(ptr[-1])]
    return GraphIndex(FactTable(relation, ptr, torch.tensor(member).long()), ENTITIES, arity)


@given(graphs())
def test_a_link_joins_each_two_slots_of_a_fact(graph):
    facts, links, expected = graph.facts, graph.links, []
    for fact, relation in enumerate(facts.relation.tolist()):
        members = facts.member[facts.ptr[fact] : facts.ptr[fact + 1]].tolist()
        for (left, source), (entered, other) in permutations(enumerate(members), 2):
            expected.append((source, (relation, left, entered), other, fact))
    steps = zip(*graph.steps.ends(links.step), strict=True)
    found = zip(links.source, steps, links.other, links.fact, strict=True)
    assert sorted(found) == sorted(expected)
    counts = np.zeros((ENTITIES, ENTITIES))
    for source, _, other, _ in expected:
        counts[source, other] += 1
    assert (links.matrix(np.ones(len(expected))).toarray() == counts).all()


def test_a_triple_s_step_is_the_role_that_it_leaves():
    facts = FactTable.from_rows(torch.tensor([1]), torch.tensor([[0, 1]]))
    graph = GraphIndex(facts, 2, torch.tensor([2, 2]))
    assert graph.links.step.tolist() == graph.adjacency.role.tolist() == [2, 3]
