"""The torch paths, run on the CPU, against the Numba kernels."""

import gc
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import refactor_kg as rk
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.ops import expand_frontier
from refactor_kg.ops.frontier import any_device, cpu_kernels, expansion
from refactor_kg.ops.frontier.pruning import BUCKETS
from refactor_kg.ops.messages import hypergraph
from tests.ops.frontier.test_frontier import ARITY, adjacency, batches, graphs
from tests.ops.messages.test_messages import fact_lists, prepare

budgets = st.none() | st.integers(1, 30)


@contextmanager
def in_torch(groups_at_once=any_device.GROUPS_AT_ONCE):
    with (
        patch.object(expansion, "BY_KERNELS", ()),
        patch.object(any_device, "GROUPS_AT_ONCE", groups_at_once),
        patch.object(hypergraph, "_sort_on_cpu", hypergraph._sort_on_device),
    ):
        yield


def contents(found):
    """All of a frontier, whatever its order within a hop."""
    pair = list(zip(found.query.tolist(), found.entity.tolist(), strict=True))
    weight = list(zip(found.weight_condition.tolist(), found.weight_role.tolist(), strict=True))
    slots = [(pair[member], weight[number]) for member, number in found.graph.slots.tolist()]
    ptr = found.graph.ptr.tolist()
    facts = [(fact, slots[ptr[i] : ptr[i + 1]]) for i, fact in enumerate(found.fact.tolist())]
    return {
        "pairs": [sorted(pair[:count]) for count in found.num_pairs],
        "facts": [sorted(facts[:count]) for count in found.num_facts],
        "seeds": [[seed >= 0 and pair[seed] for seed in row] for row in found.seeds.tolist()],
        "weights": weight,
        "dtypes": [tensor.dtype for tensor in (*found.graph[:5], *found[1:7])],
    }


def assert_same(*arguments, groups_at_once=2**20):
    expected = contents(expand_frontier(*arguments))
    with in_torch(groups_at_once):
        assert contents(expand_frontier(*arguments)) == expected


def skewed_graph(entities, count, seed):
    """Facts of every arity, in which the first entities are hubs."""
    generator = torch.Generator().manual_seed(seed)
    rows = (entities * torch.rand(count, max(ARITY), generator=generator) ** 4).long().tolist()
    relations = torch.randint(len(ARITY), (count,), generator=generator).tolist()
    facts = [(r, row[: ARITY[r]]) for r, row in zip(relations, rows, strict=True)]
    return adjacency(facts, entities)


@settings(max_examples=100)
@given(
    graphs, batches, st.integers(0, 4), budgets, budgets, st.sampled_from([5, 999]), st.randoms()
)
def test_small_graphs_give_the_same_frontier(facts, starts, hops, pairs, looked_at, block, chance):
    visible = torch.tensor([chance.random() < 0.8 for _ in facts])
    condition = torch.tensor([chance.choice([0, 3, 10**9]) for _ in starts])
    options = hops, pairs, looked_at, chance.choice([None, visible])
    assert_same(adjacency(facts), torch.tensor(starts), condition, *options, groups_at_once=block)


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(10, 150), st.integers(10, 600))
def test_graphs_with_hubs_give_the_same_frontier(seed, hops, pairs, looked_at):
    generator = torch.Generator().manual_seed(seed)
    starts = (300 * torch.rand(6, 3, generator=generator) ** 3).long() - 1
    visible = torch.rand(1500, generator=generator) < 0.9
    graph = skewed_graph(300, 1500, seed)
    assert_same(graph, starts, torch.arange(6) % 4, hops, pairs, looked_at, visible)


@pytest.mark.parametrize("starts", [torch.zeros(0, 2), torch.zeros(2, 0), torch.full((2, 2), -1)])
def test_a_batch_may_have_nothing_to_start_from(starts):
    assert_same(adjacency([(0, (0, 1))]), starts.long(), torch.arange(len(starts)), 2, 5, 5)


def test_a_budget_takes_each_bucket_that_still_fits():
    cost = torch.zeros(BUCKETS, dtype=torch.long)
    cost[:60:2], cost[1:60:2] = 1, torch.arange(40, 10, -1)  # Each large one just fails to fit.
    kept = any_device._admitted(cost, torch.tensor([40])).nonzero()[:, 0].tolist()
    bucket = torch.arange(BUCKETS).flip(0).numpy().astype("uint16")
    assert kept == cpu_kernels._fitting(bucket, cost.int().numpy(), 40).tolist()
    assert kept == [*range(0, 60, 2)]


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not operator.is_view:
            self.size = max(self.size, result.numel())
        return result


def test_a_hub_costs_no_memory_and_the_graph_is_copied_once():
    citizens = [(0, (person, 0)) for person in range(2, 20_000)]
    graph = adjacency([*citizens, (1, (0, 1))], 20_000)
    arguments = torch.tensor([[2], [0]]), torch.arange(2), 3, 50, 50
    with in_torch():
        expand_frontier(graph, *arguments)
        with LargestTensor() as largest:
            assert expand_frontier(graph, *arguments).num_pairs[-1] == 5
    assert 0 < largest.size <= 2 * BUCKETS
    key = id(graph.entry_fact), torch.device("cpu")
    assert key in any_device._copies
    del graph
    gc.collect()
    assert key not in any_device._copies


@given(fact_lists)
def test_a_hypergraph_is_prepared_the_same(facts):
    expected = prepare(facts)
    with in_torch():
        assert_close(prepare(facts), expected)


@pytest.mark.parametrize("wide", [[], [("studied", "a", "b", "c"), ("studied", "c", "c", "a")]])
def test_the_network_has_the_same_scores_and_gradients(wide):
    graph = rk.datasets.generate_world(40).graph
    first = dict(zip("abc", graph.entities, strict=False))
    facts = [rk.Fact(relation, *map(first.get, members)) for relation, *members in wide]
    graph = rk.KnowledgeGraph.from_facts([*facts, *graph.facts()])
    method = rk.models.Conditional(depth=3, max_pairs=30, max_facts=80)
    network = Recipe.resolve(method, graph, 0).build(graph)
    queries = graph.table.queries(torch.arange(20))

    def results():
        scores = network(queries)
        weights = [*network.layers.parameters(), network.query, network.position]
        return scores, torch.autograd.grad(scores.sin().mean(), weights)

    expected = results()
    with in_torch():
        assert_close(results(), expected)
