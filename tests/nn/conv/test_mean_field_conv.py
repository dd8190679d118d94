import pytest
import torch
from torch_geometric.data import Batch

import refactor_kg as rk
from refactor_kg.nn import MeanFieldConv

MLN = rk.MarkovLogicNetwork.parse(
    "t = {A, B}\nkind = {K, L, M}\nLink(t, t)\nIs(t, kind!)\nOn(t)\n"
    "0.7 Link(x, y) ^ Is(x, k) => Is(y, k)\n-0.4 Is(x, K) ^ On(x) => On(y)"
)


def grounded(*facts):
    return MLN.ground(list(facts), ["Is", "On"])


def structure(data):
    return data.hyperedge_index, data.hyperedge_type, data.hyperedge_weight, data.block_index


def test_gradients_reach_logits_and_weights():
    data = grounded("Link(A, B)")
    conv = MeanFieldConv.from_data(data, iterations=2).double()

    def run(x, weight):
        return torch.func.functional_call(conv, {"weight": weight}, (x, *structure(data)))

    x = torch.linspace(-1, 1, len(data.atoms), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(run, (x, conv.weight))
    blocks = conv.probabilities(run(x, conv.weight), data.block_index)[:6].view(2, 3)
    assert blocks.sum(1).tolist() == pytest.approx([1, 1])


def test_ground_networks_batch_with_their_blocks():
    graphs = [grounded("Link(A, B)"), grounded("Link(B, C)", "On(C)")]
    conv, batch = MeanFieldConv.from_data(graphs[0]), Batch.from_data_list(graphs)
    apart = torch.cat([conv(data.prior, *structure(data)) for data in graphs])
    torch.testing.assert_close(conv(batch.prior, *structure(batch)), apart)


def test_a_batch_has_one_weight_per_formula():
    batch = Batch.from_data_list([grounded("Link(A, B)"), grounded("Link(B, C)")])
    assert MeanFieldConv.from_data(batch).weight.tolist() == pytest.approx([0.7, -0.4])


def test_logits_for_nodes_instead_of_atoms_are_refused():
    data = grounded("Link(A, B)")
    with pytest.raises(ValueError, match=r"expected x \[8\].*got \[16\]"):
        MeanFieldConv.from_data(data)(torch.zeros(data.num_nodes), *structure(data))


def test_atoms_are_picked_like_their_logits():
    atoms, last = grounded("Link(A, B)").atoms, [rk.Fact("On", "A"), rk.Fact("On", "B")]
    for index in (slice(-2, None), [6, -1], torch.tensor([6, 7]), torch.arange(8) > 5):
        assert atoms[index] == last
    assert [atoms[torch.tensor(6)], atoms[-1]] == last


def test_without_hyperedges_the_logits_stay():
    x, none = torch.linspace(-1, 1, 8), torch.zeros(2, 0, dtype=torch.long)
    torch.testing.assert_close(MeanFieldConv.from_data(grounded("Link(A, B)"))(x, none, none[0]), x)


@pytest.mark.parametrize("block", [-1, 16])
def test_a_block_out_of_range_is_refused(block):
    data = grounded("Link(A, B)")
    with pytest.raises(IndexError, match=f"block {block} is out of range"):
        MeanFieldConv.from_data(data)(data.prior, *structure(data)[:3], torch.full((8,), block))
