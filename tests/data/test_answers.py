import torch
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.data.answers import AnswerIndex, distinct_facts
from refactor_kg.data.fact_table import FactTable, offsets

# Ids this large overflow one integer per fact from arity 3 on.
entity = st.sampled_from([0, 1, 2**30])
facts = st.lists(
    st.lists(entity, min_size=1, max_size=6).flatmap(
        lambda members: st.tuples(st.integers(0, 1), st.just(tuple(members)))
    ),
    max_size=30,
)


def table(rows):
    def ids(values):
        return torch.tensor(list(values), dtype=torch.long)

    arity = ids(len(members) for _, members in rows)
    member = ids(member for _, members in rows for member in members)
    return FactTable(ids(relation for relation, _ in rows), offsets(arity), member)


@given(facts, facts)
def test_membership_and_duplicates_match_python_sets(known, asked):
    found = AnswerIndex(table(known)).contains(table(asked + known))
    assert found.tolist() == [fact in known for fact in asked + known]
    firsts = [index for index, fact in enumerate(known) if fact not in known[:index]]
    assert distinct_facts(table(known)).tolist() == firsts


@given(facts, facts.filter(len))
def test_answers_match_a_scan(known, asked):
    asked = asked + known
    slots = [(fact, i) for fact in asked for i in range(len(fact[1]))]
    expected = {
        (query, other[i])
        for query, ((relation, members), i) in enumerate(slots)
        for other_relation, other in known
        if (other_relation, len(other)) == (relation, len(members))
        and other[:i] + other[i + 1 :] == members[:i] + members[i + 1 :]
    }
    index, queries = AnswerIndex(table(known)), table(asked).queries()
    assert sorted(zip(*(ids.tolist() for ids in index.answers(queries)), strict=True)) == sorted(
        expected
    )
    assert index.count(queries).tolist() == [
        sum(q == i for q, _ in expected) for i in range(len(slots))
    ]
