import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.ops import Adjacency, expand_frontier
from refactor_kg.ops.frontier import cpu_kernels
from refactor_kg.ops.frontier.pruning import BUCKETS

ENTITIES, ARITY = 14, [2, 2, 3, 1, 4]
entity = st.integers(0, ENTITIES - 1)
fact = st.integers(0, len(ARITY) - 1).flatmap(
    lambda relation: st.tuples(st.just(relation), st.tuples(*[entity] * ARITY[relation]))
)
graphs = st.lists(fact, min_size=1, max_size=30, unique=True)
batches = st.lists(st.tuples(entity, st.integers(-1, ENTITIES - 1)), min_size=1, max_size=5)


def adjacency(facts, entities=ENTITIES):
    relation, arity = torch.tensor([relation for relation, _ in facts]), torch.tensor(ARITY)
    member = torch.tensor([member for _, members in facts for member in members])
    return Adjacency.of(FactTable(relation, offsets(arity[relation]), member), entities, arity)


def expand(facts, starts, hops, entities=ENTITIES, **options):
    condition = torch.arange(len(starts)) % 2
    return expand_frontier(
        adjacency(facts, entities), torch.tensor(starts), condition, hops, **options
    )


def reached(frontier, query):
    """For each hop: the query's entities and facts."""
    fact_query = frontier.query[frontier.graph.slots[frontier.graph.ptr[:-1], 0]]
    return [
        (
            sorted(frontier.entity[:pairs][frontier.query[:pairs] == query].tolist()),
            sorted(frontier.fact[:facts][fact_query[:facts] == query].tolist()),
        )
        for pairs, facts in zip(frontier.num_pairs, frontier.num_facts, strict=True)
    ]


@given(graphs, batches, st.integers(0, 4), st.randoms())
def test_without_a_budget_it_is_breadth_first_search(facts, starts, hops, chance):
    visible = [chance.random() < 0.8 for _ in facts]
    frontier = expand(facts, starts, hops, visible=torch.tensor(visible))
    for query, start in enumerate(starts):
        expected = [(sorted(set(start) - {-1}), [])]
        for _ in range(hops):
            nodes = set(expected[-1][0])
            active = [i for i, (_, ends) in enumerate(facts) if visible[i] and nodes & set(ends)]
            expected.append((sorted(nodes.union(*(facts[i][1] for i in active))), active))
        assert reached(frontier, query) == expected


@given(graphs, batches, st.integers(1, 12), st.integers(1, 20))
def test_within_a_budget_it_is_a_true_copy_of_part_of_the_graph(facts, starts, pairs, looked_at):
    frontier = expand(facts, starts, 3, max_pairs=pairs, max_facts=looked_at)
    for query, start in enumerate(starts):
        entities, copied = reached(frontier, query)[-1]
        assert (
            len(set(entities)) == len(entities) <= pairs + 1
        )  # Two given entities may outnumber half of it.
        assert len(set(copied)) == len(copied) <= looked_at
        seeds = frontier.seeds[query].tolist()
        assert [-1 if s < 0 else (frontier.query[s], frontier.entity[s]) for s in seeds] == [
            -1 if node < 0 else (query, node) for node in start
        ]
    graph = frontier.graph
    for copy, original in enumerate(frontier.fact.tolist()):
        pair, weight = graph.slots[graph.ptr[copy] : graph.ptr[copy + 1]].long().unbind(1)
        relation, members = facts[original]
        assert tuple(frontier.entity[pair].tolist()) == members
        assert len(frontier.query[pair].unique()) == 1
        assert (frontier.weight_role[weight] - sum(ARITY[:relation])).tolist() == [
            *range(len(pair))
        ]
        assert torch.equal(frontier.weight_condition[weight], frontier.query[pair] % 2)
    assert len(graph.slots[:, 1].unique()) == graph.num_weights
    for hop, sizes in enumerate(zip(frontier.num_pairs, frontier.num_facts, strict=True)):
        assert_close(frontier.within(hop), frontier.graph.prefix(*sizes))


@given(graphs, batches, st.integers(1, 12), st.integers(1, 20), st.integers(0, 99))
def test_pruning_ignores_ids_and_the_rest_of_the_batch(facts, starts, pairs, looked_at, seed):
    chance, budget = random.Random(seed), {"max_pairs": pairs, "max_facts": looked_at}
    name, order = (
        [*chance.sample(range(ENTITIES), ENTITIES), -1],
        chance.sample(range(len(facts)), len(facts)),
    )
    renamed = [(facts[i][0], tuple(name[member] for member in facts[i][1])) for i in order]
    together = expand(facts, starts, 3, **budget)
    for query, start in enumerate(starts):
        alone = reached(expand(renamed, [[name[node] for node in start]], 3, **budget), 0)
        assert reached(together, query) == [
            (sorted(map(name.index, entities)), sorted(order[i] for i in copied))
            for entities, copied in alone
        ]


def test_a_hub_is_crossed_by_its_rare_roles_only():
    citizens = [(0, (person, 0)) for person in range(2, 5000)]
    frontier = expand([*citizens, (1, (0, 1))], [[2]], 2, 5000, max_pairs=50, max_facts=50)
    assert frontier.entity.tolist() == [2, 0, 1]


def test_the_likelier_entity_is_kept():
    facts = [(0, (0, 1)), (1, (0, 2)), (1, (0, 3)), (1, (0, 4))]
    assert expand(facts, [[0]], 1, max_pairs=2).entity.tolist() == [0, 1]


@pytest.mark.parametrize("starts", [torch.zeros(0, 2), torch.zeros(2, 0), torch.full((2, 2), -1)])
def test_a_batch_may_have_nothing_to_start_from(starts):
    found = expand_frontier(adjacency([(0, (0, 1))]), starts.long(), torch.arange(len(starts)), 2)
    assert found.num_pairs == found.num_facts == [0, 0, 0]


def test_a_budget_takes_each_bucket_that_still_fits():
    cost = torch.zeros(BUCKETS, dtype=torch.int)
    cost[:60:2], cost[1:60:2] = 1, torch.arange(40, 10, -1)  # Each large one just fails to fit.
    bucket = torch.arange(BUCKETS).flip(0).numpy().astype("uint16")
    assert cpu_kernels._fitting(bucket, cost.numpy(), 40).tolist() == [*range(0, 60, 2)]


def test_bad_input_raises():
    with pytest.raises(IndexError):
        expand([(0, (0, 1))], [[ENTITIES]], 1)
    with pytest.raises(ValueError, match="visible"):
        expand([(0, (0, 1))], [[0]], 1, visible=torch.ones(3, dtype=torch.bool))


@pytest.mark.parametrize("entity", [-3, ENTITIES])
def test_the_facts_of_an_entity_out_of_range_are_refused(entity):
    with pytest.raises(IndexError, match=f"entity {entity} is out of range"):
        adjacency([(0, (11, 12))]).facts_of(entity)
