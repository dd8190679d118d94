import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import offsets
from refactor_kg.ops import Adjacency
from refactor_kg.ops.walks.surroundings import sample_surroundings

ARITY, ENTITIES, CPU = torch.tensor([1, 2, 2, 3]), 9, torch.device("cpu")


def random_facts(count, generator):
    relation = torch.randint(len(ARITY), (count,), generator=generator)
    ptr = offsets(ARITY[relation])
    return FactTable(
        relation, ptr, torch.randint(ENTITIES - 1, (int(ptr[-1]),), generator=generator)
    )


def messages(ptr, member, role, gate, x, weight):
    out = torch.zeros_like(x)
    for fact, (start, stop) in enumerate(zip(ptr[:-1].tolist(), ptr[1:].tolist(), strict=True)):
        for slot in range(start, stop):
            others = [int(member[other]) for other in range(start, stop) if other != slot]
            out[member[slot]] += gate[fact] * weight[role[slot]] * x[others].prod()
    return out


def estimated_and_exact(facts, most, generator, repeats):
    graph = Adjacency.of(facts, ENTITIES, ARITY)
    x, weight = (1 + torch.rand(size, generator=generator) for size in (ENTITIES, graph.num_roles))
    hidden, receivers = torch.tensor([0, 3]), torch.tensor([8, 2, 5, 2])
    estimates = []
    for _ in range(repeats):
        near = sample_surroundings(graph, receivers, most, hidden, generator, CPU)
        assert near.graph.num_facts <= most * len(receivers)
        slots = near.graph.slots.t()
        estimates.append(messages(near.graph.ptr, *slots, near.gate, x[near.entity], weight)[:4])
    gate = torch.ones(len(facts)).index_fill(0, hidden, 0)
    exact = messages(facts.ptr, facts.member, graph.role, gate, x, weight)
    return torch.stack(estimates).mean(0), exact[receivers]


@given(st.integers(0, 10**6), st.integers(4, 30))
def test_with_room_for_every_fact_the_messages_are_exact(seed, count):
    generator = torch.Generator().manual_seed(seed)
    assert_close(*estimated_and_exact(random_facts(count, generator), 100, generator, 1))


def test_a_sample_gives_the_messages_on_average():
    generator = torch.Generator().manual_seed(0)
    facts = random_facts(120, generator)
    assert_close(*estimated_and_exact(facts, 7, generator, 150), rtol=0.03, atol=0)
