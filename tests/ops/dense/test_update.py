import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.nn.conv.node_update import NodeUpdate


def by_modules(update, x, messages, padding):
    out = x + update.norm(update.lin(x + messages)).relu()
    return torch.cat([out, out.new_zeros(padding, x.size(1))])


@pytest.mark.parametrize("channels", [5, 32, 64])  # The last two have kernels.
@given(
    st.sampled_from([0, 1, 2, 63, 131, 300]),
    st.integers(0, 3),
    st.booleans(),
)
def test_values_and_derivatives_match_torch_modules(channels, rows, padding, second_order):
    torch.manual_seed(rows)
    update = NodeUpdate(channels)
    for parameter in update.norm.parameters():
        parameter.data.normal_()
    x, messages = (torch.randn(channels, rows).t().requires_grad_() for _ in range(2))
    inputs = [x, messages, *update.parameters()]

    def results(out):
        grads = torch.autograd.grad(out.sin().sum(), inputs, create_graph=second_order)
        return out, torch.autograd.grad(grads[0].sum(), inputs) if second_order else grads

    expected = results(by_modules(update, x, messages, padding))
    assert_close(results(update(x, messages, padding)), expected, atol=1e-3, rtol=1e-3)


def test_nan_comes_through():
    messages = torch.zeros(2, 32)
    messages[0, 0] = torch.nan
    assert NodeUpdate(32)(torch.ones(2, 32), messages).isnan().all(1).tolist() == [True, False]
