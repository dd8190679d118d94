import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.nn import (
    ReFactorConv,
    ReFactorHypergraphConv,
    RelationalHypergraphConv,
    StateCache,
)

NODES, CHANNELS, RELATIONS, WIDEST = 6, 8, 3, 4
FACTS = [(0, [0, 1, 2]), (1, [3]), (2, [2, 2, 4, 0]), (0, [4, 1]), (1, [1, 3, 0])]
fact_lists = st.lists(
    st.tuples(
        st.integers(0, RELATIONS - 1),
        st.lists(st.integers(0, NODES - 1), min_size=1, max_size=WIDEST),
    ),
    max_size=8,
)
LAYERS = {
    "sum": lambda: RelationalHypergraphConv(CHANNELS, 5, RELATIONS, WIDEST, "sum"),
    "mean": lambda: RelationalHypergraphConv(CHANNELS, 5, RELATIONS, WIDEST),
    "refactor": lambda: ReFactorHypergraphConv(CHANNELS, RELATIONS, n3=0.1),
}


def tensors(facts, nodes=NODES, seed=0):
    torch.manual_seed(seed)
    columns = [(node, edge) for edge, (_, members) in enumerate(facts) for node in members]
    index = torch.tensor(columns, dtype=torch.long).view(-1, 2).t()
    return (
        torch.randn(nodes, CHANNELS),
        index,
        torch.tensor([r for r, _ in facts], dtype=torch.long),
    )


def others_product(rows, position):
    return rows[torch.arange(len(rows)) != position].prod(0)


@pytest.fixture(params=LAYERS)
def conv(request):
    torch.manual_seed(0)
    return LAYERS[request.param]()


@given(fact_lists, st.sampled_from(["sum", "mean"]))
def test_the_convolution_follows_its_formula(facts, aggr):
    x, index, kind = tensors(facts)
    conv, weight = LAYERS[aggr](), torch.rand(len(facts)) + 0.1
    conv.plain_edges = False  # The facts may all be unary.
    h, messages, total = conv.lin(x).tanh(), torch.zeros(NODES, 5), torch.zeros(NODES, 1)
    for (relation, members), gate in zip(facts, weight, strict=True):
        factors = h[members] + conv.offset[: len(members)]
        for position, node in enumerate(members):
            messages[node] += (
                gate * conv.weight[relation, position] * others_product(factors, position)
            )
            total[node] += gate
    if aggr == "mean":
        messages = messages / total.clamp(min=1e-9)
    assert_close(conv(x, index, kind, weight), conv.lin_root(x) + messages, atol=1e-4, rtol=1e-4)


def m_distmult_loss(conv, x, facts, weight, sample=None):
    loss = 0 * x.sum()
    for (relation, members), gate in zip(facts, weight, strict=True):
        for position, node in enumerate(members):
            scores = x @ (conv.relation.weight[relation] * others_product(x[members], position))
            total = scores.exp().sum()
            if sample is not None:
                total = scores[node].exp() + len(x) / len(sample) * scores[sample].exp().sum()
            loss = loss + gate * (total.log() - scores[node] + conv.n3 * x[node].abs().pow(3).sum())
    return loss


@given(fact_lists, st.sampled_from([None, 3]))
def test_refactor_is_a_gradient_step_of_m_distmult(facts, samples):
    x, index, kind = tensors(facts)
    conv = ReFactorHypergraphConv(CHANNELS, RELATIONS, 0.3, 0.05, num_samples=samples).double()
    conv.plain_edges = False
    x, weight, priority = (
        x.double().requires_grad_(),
        torch.rand(len(facts)).double(),
        torch.rand(NODES),
    )
    loss = m_distmult_loss(conv, x, facts, weight, samples and priority.topk(samples).indices)
    expected = x - 0.3 * torch.autograd.grad(loss, x, create_graph=True)[0]
    out = conv(x, index, kind, hyperedge_weight=weight, priority=priority)
    assert_close(out, expected)
    if facts:
        ours, theirs = (
            torch.autograd.grad(y.square().sum(), [x, conv.relation.weight])
            for y in (out, expected)
        )
        assert_close(ours, theirs)


def test_positions_are_the_order_of_the_columns_whatever_lies_between(conv):
    x, index, kind = tensors(FACTS)
    position = torch.tensor([i for _, members in FACTS for i in range(len(members))])
    assert_close(conv(x, index[:, position.argsort(stable=True)], kind), conv(x, index, kind))
    if isinstance(conv, RelationalHypergraphConv):
        assert not torch.allclose(conv(x, index.flip(1), kind), conv(x, index, kind))


def test_a_hyperedge_wider_than_the_layer_is_refused():
    with pytest.raises(ValueError, match="5 members, but max_arity is 4"):
        LAYERS["sum"]()(*tensors([(0, [0, 1, 2, 3, 4])]))


@pytest.mark.parametrize(
    "rows", [[[0, 1], [1, 2], [2, 0]], [[5, 4], [3, 3], [5, 4]], [[0, 1, 2], [4, 1, 0], [3, 5, 3]]]
)
def test_a_plain_edge_index_has_a_hyperedge_in_each_column(conv, rows):
    x, index, kind = tensors(list(enumerate(rows)))
    weight = {"hyperedge_weight": torch.rand(3)}
    assert_close(conv(x, torch.tensor(rows).t(), kind, **weight), conv(x, index, kind, **weight))


def test_with_a_vector_per_role_triples_are_edges_both_ways():
    x, index, kind = tensors([(0, [0, 1]), (2, [1, 1]), (0, [0, 4]), (1, [3, 0])])
    conv = ReFactorHypergraphConv(CHANNELS, RELATIONS, arity=2)
    directed = ReFactorConv(CHANNELS, 2 * RELATIONS)
    directed.load_state_dict(conv.state_dict())
    edges = index[0].view(-1, 2).t()
    both_ways = torch.cat([edges, edges.flip(0)], 1), torch.cat([2 * kind + 1, 2 * kind])
    assert_close(conv(x, index, kind), directed(x, *both_ways))
    with pytest.raises(ValueError, match="hyperedge 0 has 3 members, but its type's arity is 2"):
        conv(*tensors(FACTS))


@pytest.mark.parametrize("kind_of_layer", [ReFactorHypergraphConv, RelationalHypergraphConv])
def test_an_index_that_could_be_either_form_needs_saying_which(kind_of_layer):
    sizes = (
        (CHANNELS, RELATIONS)
        if kind_of_layer is ReFactorHypergraphConv
        else (CHANNELS, 4, RELATIONS, 2)
    )
    conv, plain = kind_of_layer(*sizes), kind_of_layer(*sizes, plain_edges=True)
    plain.load_state_dict(conv.state_dict())
    x, index, kind = tensors([(0, [3, 0]), (1, [4, 1])])
    either = torch.tensor([[3, 4], [0, 1]])
    with pytest.raises(ValueError, match="plain_edges"):
        conv(x, either, kind)
    assert_close(plain(x, either, kind), conv(x, index, kind))


def test_a_cache_updates_the_rows_of_a_plain_edge_index():
    x, index, kind = tensors([(0, [5, 3])])  # Renumbered, it would look like a unary hyperedge.
    conv, sample = ReFactorHypergraphConv(CHANNELS, RELATIONS, num_samples=1), torch.tensor([4])
    expected = conv(x, index, kind, priority=torch.arange(NODES).eq(4).float())
    cache = StateCache(x, depth=None)
    cache.update_rows(conv, torch.tensor([[5], [3]]), kind, sample, sample)
    assert_close(cache.x, expected)
