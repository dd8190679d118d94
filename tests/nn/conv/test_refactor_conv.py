import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, softplus
from torch.testing import assert_close

from refactor_kg import read_facts
from refactor_kg.nn import ReFactorConv, StateCache
from refactor_kg.ops.dense import softmax

CHANNELS, RELATIONS = 6, 3
both_factorizations = pytest.mark.parametrize("factorization", ["distmult", "complex"])


def random_graph(seed=0, nodes=7, edges=25):
    """Small enough to have self-loops, repeated edges and shared (head, relation) pairs."""
    torch.manual_seed(seed)
    x = torch.randn(nodes, CHANNELS, dtype=torch.float64)
    return x, torch.randint(nodes, (2, edges)), torch.randint(RELATIONS, (edges,))


def layer(**options):
    return ReFactorConv(CHANNELS, RELATIONS, **{"n3": 0.02, **options}).double()


def factorization_loss(factorization, x, weight, edge_index, edge_type, n3, sample=None):
    """Written with torch's complex numbers and one softmax per edge."""
    if factorization == "complex":
        x, weight = torch.complex(*x.chunk(2, 1)), torch.complex(*weight.chunk(2, 1))
    head, tail = edge_index
    logits = ((x[head] * weight[edge_type]) @ x.conj().t()).real
    penalty = n3 * x[edge_index].abs().pow(3).sum()
    if sample is None:
        return cross_entropy(logits, tail, reduction="sum") + penalty
    others = (len(x) / len(sample) * logits[:, sample].exp().sum(1)).log()
    return softplus(others - logits[range(len(tail)), tail], threshold=99).sum() + penalty


@both_factorizations
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
@given(seed=st.integers(0, 999), depth=st.integers(1, 4))
def test_layers_equal_optimiser_steps(factorization, optimizer, seed, depth):
    x, *edges = random_graph(seed)
    conv = layer(factorization=factorization, optimizer=optimizer, step_size=0.05)
    embedding, cache = x.clone().requires_grad_(), StateCache(x, depth=None)
    step = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad}[optimizer]([embedding], 0.05)
    for _ in range(depth):
        step.zero_grad()
        factorization_loss(factorization, embedding, conv.relation.weight, *edges, 0.02).backward()
        step.step()
        assert_close(cache(conv, *edges), embedding)


@both_factorizations
def test_the_sampled_layer_is_a_step_on_the_sampled_loss(factorization):
    x, *edges = random_graph()
    conv, priority = layer(factorization=factorization, num_samples=3), torch.rand(len(x))
    weight, sample = conv.relation.weight, priority.topk(3).indices
    loss = factorization_loss(factorization, x.requires_grad_(), weight, *edges, 0.02, sample)
    assert_close(conv(x, *edges, priority=priority), x - 0.1 * torch.autograd.grad(loss, x)[0])


def test_larger_samples_come_nearer_to_the_exact_layer():
    x, *edges = random_graph(nodes=200, edges=400)
    conv, errors = layer(), []
    exact = conv(x, *edges)
    for size in (10, 50, 190, 200):
        conv.num_samples = size
        mean = torch.stack([conv(x, *edges) for _ in range(40)]).mean(0)
        errors.append((mean - exact).norm() / (exact - x).norm())
    assert errors[0] > errors[1] > errors[2] > errors[3]
    assert errors[2] < 0.05
    assert errors[3] < 1e-12


@both_factorizations
@pytest.mark.parametrize("options", [{}, {"optimizer": "adagrad"}, {"num_samples": 3}])
def test_gradients_match_finite_differences_across_blocks(factorization, options, monkeypatch):
    monkeypatch.setattr(softmax, "MIN_BLOCK_ROWS", 4)
    monkeypatch.setitem(softmax.BLOCK_ELEMENTS, "cpu", 1)
    x, *edges = random_graph()
    conv, priority = layer(factorization=factorization, **options), torch.rand(len(x))

    def run(x, weight, edge_weight):
        extras = {"edge_weight": edge_weight, "squares": torch.ones_like(x), "priority": priority}
        return torch.func.functional_call(conv, {"relation.weight": weight}, (x, *edges), extras)

    tensors = x, conv.relation.weight.detach(), torch.rand(25, dtype=torch.float64)
    assert torch.autograd.gradcheck(run, [t.requires_grad_() for t in tensors], fast_mode=True)


def test_no_tensor_grows_with_edges_times_nodes():
    nodes, edges = 4000, 4000
    x, *graph = random_graph(nodes=nodes, edges=edges)
    with torch.profiler.profile(profile_memory=True) as profile:
        layer()(x.requires_grad_(), *graph).sum().backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest < nodes * edges * x.element_size() / 8


@both_factorizations
@pytest.mark.parametrize("nodes", [0, 3])
def test_a_graph_without_edges_is_unchanged(factorization, nodes):
    x, none = torch.randn(nodes, CHANNELS, dtype=torch.float64), torch.zeros(2, 0, dtype=torch.long)
    conv = layer(factorization=factorization, optimizer="adagrad")
    out = conv(x.requires_grad_(), none, none[0])
    assert_close(out, x)
    assert torch.autograd.grad(out.sum(), x)[0].isfinite().all()


def assert_a_stack_is_stable(num_nodes, edge_index, edge_type):
    """With the settings that docs/layers.md shows."""
    torch.manual_seed(0)
    start = torch.randn(num_nodes, 32)
    conv = ReFactorConv(32, int(edge_type.max()) + 1, step_size=0.1, optimizer="adagrad")
    x, weight = start, conv.requires_grad_(False).relation.weight
    for _ in range(8):
        x = conv(x, edge_index, edge_type)
    assert (x - start).abs().max() <= 8 * 0.1 + 1e-5
    sample = edge_index[:, ::8], edge_type[::8]
    before, after = (factorization_loss("distmult", s, weight, *sample, 0) for s in (start, x))
    assert after < before


def test_a_stack_is_stable_at_a_hub():
    tail = torch.arange(1, 1000)
    assert_a_stack_is_stable(1000, torch.stack([torch.zeros_like(tail), tail]), tail % 2)


def test_a_stack_is_stable_on_codex(real_data):
    data = read_facts(real_data / "transductive/CoDEx-S/train.txt").to_pyg()
    assert_a_stack_is_stable(data.num_nodes, data.edge_index, data.edge_type)


def test_the_cache_restarts_after_depth_passes():
    x, *edges = random_graph()
    conv, cache, outputs = layer(optimizer="adagrad"), StateCache(x, depth=2), []
    for _ in range(4):
        outputs.append(cache(conv, *edges))
        cache.end_pass()
    assert_close(outputs[2:], outputs[:2])
    assert not torch.allclose(outputs[0], outputs[1])
    assert outputs[1].requires_grad
    assert not cache.x.requires_grad
