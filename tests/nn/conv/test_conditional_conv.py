import pytest
import torch
from torch.testing import assert_close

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


@pytest.mark.parametrize("graph", [-1, 2])
def test_a_graph_without_a_query_is_refused(graph):
    *tensors, query = random_graph()
    with pytest.raises(IndexError, match=f"query {graph} is out of range"):
        ConditionalConv(CHANNELS, RELATIONS)(*tensors, query.repeat(2, 1), torch.full((7,), graph))


def test_a_wide_query_is_not_cut_into_several():
    *tensors, query = random_graph()
    with pytest.raises(ValueError, match=r"query must be \[graphs, 32\], got \[1, 64\]"):
        ConditionalConv(CHANNELS, RELATIONS)(*tensors, query.repeat(1, 2), torch.zeros(7).long())
