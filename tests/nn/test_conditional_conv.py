import copy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from refactor_kg.nn import ConditionalConv

CHANNELS, RELATIONS = 32, 3


def random_graph(seed=0, nodes=7, edges=20, arity=2):
    torch.manual_seed(seed)
    structure = torch.randint(max(1, nodes), (arity, edges)), torch.randint(RELATIONS, (edges,))
    return torch.randn(nodes, CHANNELS), *structure, torch.randn(1, CHANNELS)


@pytest.mark.parametrize("arity", [1, 2, 3])
def test_it_follows_its_formula(arity):
    x, edge_index, edge_type, query = random_graph(arity=arity)
    conv, messages = ConditionalConv(CHANNELS, RELATIONS, arity), torch.zeros_like(x)
    weight = (conv.weight + conv.gain * conv.lin_query(query)).view(RELATIONS, arity, -1)
    for ends, relation in zip(edge_index.t(), edge_type, strict=True):
        factors = (x[ends].tanh() if arity > 2 else x[ends]) + conv.offset
        for i, node in enumerate(ends):
            messages[node] += weight[relation, i] * factors[torch.arange(arity) != i].prod(0)
    expected = x + conv.node_update.norm(conv.node_update.lin(x + messages)).relu()
    assert_close(conv(x, edge_index, edge_type, query), expected, atol=1e-4, rtol=1e-4)


def test_a_batch_equals_its_graphs_one_by_one():
    graphs = [random_graph(seed, *size) for seed, size in enumerate([(7, 20), (3, 0), (4, 9)])]
    conv = ConditionalConv(CHANNELS, RELATIONS)
    batch = Batch.from_data_list([Data(x, i, edge_type=t, query=q) for x, i, t, q in graphs])
    out = conv(batch.x, batch.edge_index, batch.edge_type, batch.query, batch.batch)
    assert_close(out, torch.cat([conv(*graph) for graph in graphs]))


def test_an_explainer_mask_of_zero_deletes_the_edge():
    x, edge_index, edge_type, query = random_graph()
    conv, kept = ConditionalConv(CHANNELS, RELATIONS), torch.rand(20) < 0.5
    set_masks(conv, kept.float(), edge_index, apply_sigmoid=False)
    masked = conv(x, edge_index, edge_type, query)
    clear_masks(conv)
    assert_close(masked, conv(x, edge_index[:, kept], edge_type[kept], query))


def test_every_input_form_gives_the_same_output():
    x, edge_index, edge_type, query = graph = random_graph()
    conv = ConditionalConv(CHANNELS, RELATIONS)
    expected, close = conv(*graph), {"atol": 1e-4, "rtol": 1e-4, "check_dtype": False}
    assert_close(conv(x, EdgeIndex(edge_index), edge_type, query[0]), expected)
    assert_close(
        torch.compile(conv, fullgraph=True, backend="aot_eager")(*graph), expected, **close
    )
    wide = copy.deepcopy(conv).double()
    assert_close(wide(x.double(), edge_index, edge_type, query.double()), expected, **close)
    assert conv(*random_graph(nodes=0, edges=0)).shape == (0, CHANNELS)


@pytest.mark.parametrize(("tail", "relation"), [(7, 0), (0, RELATIONS), (0, -1)])
def test_an_index_out_of_range_raises(tail, relation):
    x, _, _, query = random_graph()
    edges = torch.tensor([[0], [tail]]), torch.tensor([relation])
    with pytest.raises(IndexError):
        ConditionalConv(CHANNELS, RELATIONS)(x, *edges, query.repeat(2, 1), torch.zeros(7).long())
