import torch
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.query2box.sampling import STRUCTURES, QuerySampler

names = st.sampled_from("abcdefg")
triples = st.lists(st.tuples(names, st.sampled_from("rst"), names), min_size=1, max_size=25)


def sampler_of(graph, **options):
    return QuerySampler(GraphIndex(graph.table, graph.num_nodes, graph.arity).links, **options)


def answers(graph, sample, query):
    facts = list(zip(graph.table.relation.tolist(), graph.table.rows().tolist(), strict=True))
    found = set(range(graph.num_nodes))
    for branch, anchor in enumerate(sample.anchor[:, query].tolist()):
        reached = {anchor}
        for role in sample.role[:, branch, query].tolist():
            relation, end = divmod(role, 2)
            reached = {row[end] for r, row in facts if r == relation and row[1 - end] in reached}
        found &= reached
    return found


@given(triples, st.sampled_from(list(STRUCTURES)), st.sampled_from([2, 2048]))
def test_samples_have_their_answer_and_no_answer_is_a_negative(facts, structure, budget):
    graph = rk.KnowledgeGraph.from_facts(facts, entities=["hermit"])
    sampler, generator = sampler_of(graph, walk_budget=budget), torch.Generator().manual_seed(0)
    sample = sampler.sample(structure, 12, generator)
    candidates = torch.randint(graph.num_nodes, (10,), generator=generator)
    assert sample.role.shape[1::-1] == STRUCTURES[structure]
    for query, marks in enumerate(sampler.non_answers(sample, candidates).tolist()):
        expected = answers(graph, sample, query)
        assert int(sample.answer[query]) in expected
        exact = [candidate not in expected for candidate in candidates.tolist()]
        is_over_budget = budget == 2 and len(sample.role) > 1 and not any(marks)
        assert marks == exact or is_over_budget


def test_every_fact_is_drawn_in_both_directions():
    graph = rk.KnowledgeGraph.from_facts([("hub", "r", f"n{i}") for i in range(5)])
    sample = sampler_of(graph).sample("1p", 400, torch.Generator().manual_seed(0))
    assert len(set(zip(sample.anchor[0].tolist(), sample.answer.tolist(), strict=True))) == 10
