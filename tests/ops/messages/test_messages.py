import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.ops.messages import hypergraph

NODES, WEIGHTS = 6, 4
slot = st.tuples(st.integers(0, NODES - 1), st.integers(0, WEIGHTS - 1))
fact_lists = st.lists(st.lists(slot, min_size=1, max_size=5), max_size=12)
MIXED = [[(0, 1)], [(0, 0), (1, 2)], [(2, 3), (2, 1), (3, 0)], [(4, 1), (4, 2)]]


def prepare(facts):
    slots = torch.tensor([slot for fact in facts for slot in fact], dtype=torch.long).view(-1, 2)
    ptr = torch.tensor([0, *map(len, facts)]).cumsum(0)
    return Hypergraph.from_slots(slots[:, 0], ptr, slots[:, 1], NODES, WEIGHTS)


def inputs(facts, channels, dtype=torch.float64):
    generator = torch.Generator().manual_seed(len(facts))
    shapes = (NODES, channels), (WEIGHTS, channels), (len(facts),), (5, channels)
    tensors = [torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes]
    tensors[0][0] = 0  # Leaving a factor out by division would give NaN here.
    return [tensor.requires_grad_() for tensor in tensors]


def by_definition(facts, x, weight, gate, offset):
    rows = [x.new_zeros(x.size(1)) for _ in x]
    for f, fact in enumerate(facts):
        for i, (node, weight_id) in enumerate(fact):
            message = weight[weight_id] * (1 if gate is None else gate[f])
            for j, (other, _) in enumerate(fact):
                if j != i:
                    message = message * (x[other] + (0 if offset is None else offset[j]))
            rows[node] = rows[node] + message
    return torch.stack(rows)


def gradients(out, tensors):
    given = [tensor for tensor in tensors if tensor is not None]
    loss = out.sin().sum() + sum(0 * tensor.sum() for tensor in given)
    return torch.autograd.grad(loss, given)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@given(fact_lists, st.sampled_from([1, 3, 32, 64, 70]), st.booleans(), st.booleans())
def test_values_and_gradients_follow_the_definition(backend, facts, channels, gated, shifted):
    x, weight, gate, offset = inputs(facts, channels)
    tensors = x, weight, gate if gated else None, offset if shifted else None
    out = pass_messages(prepare(facts), *tensors, backend=backend)
    expected = by_definition(facts, *tensors)
    assert_close(out, expected)
    assert_close(gradients(out, tensors), gradients(expected, tensors))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@given(fact_lists, st.integers(0, 12))
def test_a_prefix_equals_a_graph_of_the_first_facts(backend, facts, count):
    first = facts[:count]
    nodes = 1 + max((node for fact in first for node, _ in fact), default=0)
    x, *others = inputs(first, 3)
    tensors = x[:nodes], *others
    out = pass_messages(prepare(facts).prefix(nodes, len(first)), *tensors, backend=backend)
    expected = by_definition(first, *tensors)
    assert_close(out, expected)
    assert_close(gradients(out, tensors), gradients(expected, tensors))
    if first:
        with pytest.raises(IndexError):
            prepare(facts).prefix(nodes - 1, len(first))


@given(fact_lists.filter(len))
def test_shared_weights_give_the_gradient_of_the_multilinear_score(facts):
    facts = [[(node, fact[0][1]) for node, _ in fact] for fact in facts]
    x, weight, _, _ = inputs(facts, 4)
    score = sum((weight[f[0][1]] * x[[node for node, _ in f]].prod(0)).sum() for f in facts)
    assert_close(pass_messages(prepare(facts), x, weight), torch.autograd.grad(score, x)[0])


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_first_and_second_derivatives_match_finite_differences(backend):
    def run(*tensors):
        return pass_messages(prepare(MIXED), *tensors, backend=backend)

    assert torch.autograd.gradcheck(run, inputs(MIXED, 2))
    assert torch.autograd.gradgradcheck(run, inputs(MIXED, 2))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64])
def test_other_dtypes_take_the_reference(dtype):
    tensors = inputs(MIXED, 3, dtype)
    out = pass_messages(prepare(MIXED), *tensors)
    assert_close(out, by_definition(MIXED, *tensors), atol=0.1, rtol=0.05)


def test_inputs_need_not_be_contiguous():
    x, weight, _, _ = inputs(MIXED, 64, torch.float32)
    x, weight = x[:, ::2], weight[:, ::2]
    out = pass_messages(prepare(MIXED), x, weight)
    assert_close(out, by_definition(MIXED, x, weight, None, None))


@pytest.mark.parametrize(
    ("member", "ptr", "weight_id"),
    [
        ([0, NODES], [0, 2], [0, 0]),
        ([0, -1], [0, 2], [0, 0]),
        ([0, 2**32], [0, 2], [0, 0]),
        ([0, 1], [0, 2], [0, WEIGHTS]),
        ([0, 1], [0, 3], [0, 0]),
        ([0, 1], [0, 2, 1, 2], [0, 0]),
        ([0, 1], [1, 2], [0, 0]),
        ([0, 1], [0, 2], [0]),
        ([0.0, 1.0], [0, 2], [0, 0]),
    ],
)
def test_bad_indices_raise(member, ptr, weight_id):
    with pytest.raises((IndexError, ValueError, TypeError)):
        Hypergraph.from_slots(*map(torch.tensor, (member, ptr, weight_id)), NODES, WEIGHTS)


@pytest.mark.parametrize("short", range(4))
def test_tensors_too_short_for_the_graph_raise(short):
    tensors = inputs(MIXED, 3)
    tensors[short] = tensors[short][:2]
    with pytest.raises(ValueError, match="must be"):
        pass_messages(prepare(MIXED), *tensors)


def test_a_prepared_graph_ignores_later_changes_to_its_inputs():
    member = torch.tensor([[0, 1]], dtype=torch.int32)
    graph = Hypergraph.from_rows(member, torch.tensor([0]), 2, 1)
    member.fill_(10**9)
    out = pass_messages(graph, torch.tensor([[2.0], [3.0]]), torch.ones(1, 1))
    assert out.tolist() == [[3.0], [2.0]]


def test_it_compiles_as_one_graph():
    member, weight_id = torch.tensor([[0, 1, 2], [3, 3, 5]]), torch.tensor([1, 2])

    def run(*tensors):
        return pass_messages(Hypergraph.from_rows(member, weight_id, NODES, WEIGHTS), *tensors)

    tensors = inputs(member, 3)
    out = torch.compile(run, fullgraph=True, backend="aot_eager")(*tensors)
    assert_close(out, run(*tensors))
    assert_close(gradients(out, tensors), gradients(run(*tensors), tensors))


def agrees_with_the_definition(_=None):
    tensors = inputs(MIXED, 3)
    return torch.allclose(pass_messages(prepare(MIXED), *tensors), by_definition(MIXED, *tensors))


def test_it_runs_from_several_python_threads():
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(agrees_with_the_definition, range(40)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_it_runs_in_a_forked_data_loader_worker():
    assert agrees_with_the_definition()
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=agrees_with_the_definition, multiprocessing_context="fork"
    )
    assert list(loader) == [True]


@given(fact_lists)
def test_torch_sorts_a_hypergraph_as_the_kernel_does(facts):
    graph = prepare(facts)
    found = hypergraph._sort_on_device(graph.ptr, graph.slots, graph.num_nodes, len(graph.further))
    assert_close(found, (graph.node_ptr, graph.incidence, graph.further))
