import torch
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.facts.answers import AnswerIndex, distinct_facts
from refactor_kg.facts.fact_table import FactTable, offsets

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


def test_many_look_ups_agree_with_isin():
    rows = torch.randint(300, (2, 70_000, 2), generator=torch.Generator().manual_seed(0))
    known, asked = (FactTable.from_rows(torch.zeros(70_000).long(), pairs) for pairs in rows)
    codes = rows[..., 0] * 300 + rows[..., 1]
    assert torch.equal(AnswerIndex(known).contains(asked), torch.isin(codes[1], codes[0]))


@given(facts, st.data())
def test_selected_facts_match_a_list(known, data):
    mask = [data.draw(st.booleans()) for _ in known]
    chosen = table(known)[torch.tensor(mask, dtype=torch.bool)]
    expected = [fact for fact, is_chosen in zip(known, mask, strict=True) if is_chosen]
    rows = [tuple(id_ for id_ in row if id_ >= 0) for row in chosen.rows().tolist()]
    assert list(zip(chosen.relation.tolist(), rows, strict=True)) == expected
    roles = [10 * relation + i for relation, members in expected for i in range(len(members))]
    assert chosen.slot_roles(torch.tensor([0, 10])).tolist() == roles
