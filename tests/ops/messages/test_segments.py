"""Without torch-scatter, these run on `segment`'s fallback."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.ops.messages import reference
from refactor_kg.ops.messages.segments import sum_segments


@given(st.lists(st.integers(0, 5)), st.integers(0, 3))
def test_it_sums_by_node(nodes, channels):
    node = torch.tensor(sorted(nodes), dtype=torch.long)
    messages = torch.randn(len(node), channels, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(6, channels).index_add(0, node, messages)
    assert_close(sum_segments(messages, node, 6), expected)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_the_reference_is_the_same_on_segments_up_to_its_second_derivatives(monkeypatch):
    torch.manual_seed(0)
    member, ptr = torch.tensor([3, 0, 1, 3, 3, 0]), torch.tensor([0, 2, 5, 6])
    graph = Hypergraph.from_slots(member, ptr, torch.tensor([0, 1, 1, 0, 1, 0]), 5, 2)
    inputs = tuple(torch.randn(shape).double() for shape in [(5, 2), (2, 2), (3,), (3, 2)])

    def loss(*inputs):
        return pass_messages(graph, *inputs, backend="reference").sin().sum()

    results = []
    for by_node in (False, True):
        monkeypatch.setattr(reference, "suits_segments", lambda _, answer=by_node: answer)
        backward_twice = torch.autograd.functional.hessian(loss, inputs)
        results.append((loss(*inputs), backward_twice, torch.func.hessian(loss)(*inputs)))
    assert_close(*results)
