"""What every message-passing layer must do. A new layer adds one line to LAYERS.

A layer gets those attributes of a `Data` that its `forward` names; `graph` makes them all.
"""

import copy
import inspect
import os

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, HeteroData
from torch_geometric.explain import (
    Explainer,
    ExplainerAlgorithm,
    GNNExplainer,
    GraphMaskExplainer,
    PGExplainer,
)
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import GCNConv, MessagePassing

from refactor_kg import nn
from refactor_kg.graph.interchange.pyg_data import HypergraphData
from refactor_kg.nn.explainers import ALGORITHMS, reach


def on_nodes(axiom):
    """Its bipartite graph as a plain one, in which each node is a relation and a fact."""

    class OnNodes(axiom):
        def forward(self, x, edge_index, relation_index, expected):
            return super().forward(x, expected, relation_index, edge_index)[:, None]

    return OnNodes()


ROWS, CHANNELS, TYPES = 6, 32, 3
FLOATS = "x", "query", "expected", "role_attr"
LAYERS = {
    "refactor": lambda: nn.ReFactorConv(CHANNELS, TYPES, n3=0.1),
    "complex": lambda: nn.ReFactorConv(CHANNELS, TYPES, 0.1, 0.1, "adagrad", "complex", 4),
    "conditional": lambda: nn.ConditionalConv(CHANNELS, TYPES),
    "role": lambda: nn.RoleConv(CHANNELS, 5),
    "relational": lambda: nn.RelationalHypergraphConv(CHANNELS, 5, TYPES, max_arity=4),
    "relational_sum": lambda: nn.RelationalHypergraphConv(CHANNELS, 5, TYPES, 4, "sum", False),
    "refactor_hypergraph": lambda: nn.ReFactorHypergraphConv(CHANNELS, TYPES, n3=0.1),
    "mean_field": lambda: nn.MeanFieldConv(TYPES, iterations=2),
    "domain": lambda: on_nodes(nn.DomainAxiom),
    "range": lambda: on_nodes(nn.RangeAxiom),
}
# With a unary fact, a repeated member and a repeated fact. Edges join the first and last members.
FACTS = [(0, [0, 1, 2]), (1, [3]), (2, [2, 2, 4, 0]), (0, [4, 1]), (1, [1, 3, 0]), (0, [4, 1])]
COMPILER = os.environ.get("REFACTOR_KG_COMPILER", "aot_eager")  # "inductor" takes minutes.
CLOSE = {"atol": 1e-4, "rtol": 1e-4}
PAIRS = [(0, [0, 1]), (1, [2, 0]), (2, [1, 3]), (0, [4, 5])]
REGRESSION = {"mode": "regression", "task_level": "node", "return_type": "raw"}
# These explainers need a state of a fixed width for each node, which the other layers don't give.
over_entities = pytest.mark.parametrize(
    "conv",
    [name for name in LAYERS if name not in ("mean_field", "domain", "range")],
    indirect=True,
)


@pytest.fixture(params=LAYERS)
def conv(request):
    torch.manual_seed(0)
    conv = LAYERS[request.param]()
    for parameter in conv.parameters():  # Some start at zero, which would hide their messages.
        parameter.data += 0.2 * torch.randn_like(parameter)
    return conv


def takes(conv):
    return list(inspect.signature(conv.forward).parameters)


def structure(conv):
    """The names of its index and of its types."""
    return takes(conv)[1:3]


def graph(conv, facts=FACTS, rows=ROWS):
    torch.manual_seed(rows)
    nodes_per_row = 2 if isinstance(conv, nn.MeanFieldConv) else 1  # An atom has two literals.
    kinds = torch.tensor([kind for kind, _ in facts], dtype=torch.long)
    members = [[nodes_per_row * row for row in fact] for _, fact in facts]
    ends = [(fact[0], fact[-1]) for fact in members]
    slots = [(node, edge) for edge, fact in enumerate(members) for node in fact]
    return HypergraphData(
        x=torch.randn(rows, CHANNELS) / 2,
        num_nodes=nodes_per_row * rows,
        edge_index=torch.tensor(ends, dtype=torch.long).view(-1, 2).t().contiguous(),
        edge_type=kinds,
        hyperedge_index=torch.tensor(slots, dtype=torch.long).view(-1, 2).t().contiguous(),
        hyperedge_type=kinds,
        query=torch.randn(1, CHANNELS),
        block_index=nodes_per_row * (torch.arange(rows) // 2),
        expected=torch.randn(rows, CHANNELS) / 2,
        relation_index=torch.arange(rows).flip(0),
        priority=-torch.arange(rows).float(),
        role_attr=torch.randn(1, TYPES, 2, 5),
    )


def arguments(conv, data):
    return {name: data[name] for name in takes(conv) if name in data}


def run(conv, data, **changes):
    return conv(**arguments(conv, data) | changes)


def with_gradients(conv, data, call=None):
    x = data.x.detach().requires_grad_()
    out = (conv if call is None else call)(**arguments(conv, data) | {"x": x})
    return out, *torch.autograd.grad(out.sin().sum(), [x, *conv.parameters()])


def fact_of_column(conv, data):
    return data.hyperedge_index[1] if "hyperedge_index" in takes(conv) else torch.arange(len(FACTS))


def test_every_layer_is_in_the_suite():
    public = [getattr(nn, name) for name in nn.__all__]
    layers = {kind for kind in public if inspect.isclass(kind) and issubclass(kind, MessagePassing)}
    assert layers <= {kind for make in LAYERS.values() for kind in type(make()).mro()}


def test_a_batch_equals_its_graphs_one_by_one(conv):
    graphs = [graph(conv), graph(conv, [], 2), graph(conv, [], 0), graph(conv, FACTS[2:], 5)]
    expected = torch.cat([run(conv, data) for data in graphs])
    assert_close(run(conv, Batch.from_data_list(graphs)), expected, **CLOSE)


@pytest.mark.parametrize("form", [EdgeIndex, torch.Tensor.int], ids=["EdgeIndex", "int32"])
def test_other_forms_of_the_index(conv, form):
    data, (index, kind) = graph(conv), structure(conv)
    expected = with_gradients(conv, data)
    data[index], data[kind] = form(data[index]), data[kind].to(form(data[index]).dtype)
    found = with_gradients(conv, data)
    assert_close(found, expected)
    assert type(found[0]) is torch.Tensor


def test_hetero_data(conv):
    """Edges come through `to_homogeneous`, and hyperedges are a node type of their own."""
    facts = [(0, [0, 4]), (0, [1, 5]), (1, [2, 0]), (2, [5, 3]), (2, [4, 3])]
    data, hetero = graph(conv, facts), HeteroData()
    if "edge_index" in takes(conv):
        hetero["person"].x, hetero["town"].x = data.x[:3], data.x[3:]
        hetero["person", "lives_in", "town"].edge_index = torch.tensor([[0, 1], [1, 2]])
        hetero["person", "knows", "person"].edge_index = torch.tensor([[2], [0]])
        hetero["town", "near", "town"].edge_index = torch.tensor([[2, 1], [0, 0]])
        given = arguments(conv, hetero.to_homogeneous())
    else:
        hetero["entity"].update({"x": data.x, "num_nodes": data.num_nodes})
        hetero["fact"].update({"kind": data.hyperedge_type, "num_nodes": len(facts)})
        hetero["entity", "in", "fact"].edge_index = data.hyperedge_index
        both = Batch.from_data_list([hetero, hetero])
        given = {"x": both["entity"].x, "hyperedge_type": both["fact"].kind}
        given["hyperedge_index"] = both["in"].edge_index
        data = Batch.from_data_list([data, data])
    assert_close(run(conv, data, **given), run(conv, data))


def test_bipartite_states_are_refused(conv):
    data = graph(conv)
    with pytest.raises(TypeError, match="to_homogeneous"):
        run(conv, data, x=(data.x, data.x))


def test_a_mask_of_zero_deletes_a_fact(conv):
    data = graph(conv)
    whole, mask = run(conv, data), (fact_of_column(conv, data) != 2).float()
    set_masks(conv, mask, data[structure(conv)[0]], apply_sigmoid=False)
    masked = run(conv, data)
    clear_masks(conv)
    if not isinstance(conv, nn.DomainAxiom):  # As in GATConv, a masked edge stays in the softmax.
        assert_close(masked, run(conv, graph(conv, FACTS[:2] + FACTS[3:])), **CLOSE)
    assert not torch.allclose(masked, whole, **CLOSE)
    assert_close(run(conv, data), whole)


def test_a_subclass_of_a_layer_in_use_is_masked_too():
    class Subclass(nn.ReFactorConv):
        pass

    nn.ReFactorConv(CHANNELS, TYPES)
    test_a_mask_of_zero_deletes_a_fact(Subclass(CHANNELS, TYPES))


def test_gnn_explainer_keeps_to_the_nodes_own_graph(conv):
    data = Batch.from_data_list([graph(conv), graph(conv, rows=5)])
    given, before = arguments(conv, data), run(conv, data)
    x, index = given.pop("x"), given.pop(structure(conv)[0])
    found = Explainer(conv, GNNExplainer(3), "model", REGRESSION, "attributes", "object")(
        x, index, index=0, **given
    )
    own, other = found.edge_mask.chunk(2)
    assert found.validate_masks()
    assert own.max() > 0
    assert other.max() == 0
    assert found.node_mask[:ROWS].max() > 0 == found.node_mask[ROWS:].max()
    assert_close(run(conv, data), before)


class Wrapped(torch.nn.Module):
    """PyG's explainers call a model's index `edge_index`."""

    def __init__(self, conv, data):
        super().__init__()
        self.conv, self.data = conv, data

    def forward(self, x, edge_index):
        return run(self.conv, self.data, **{"x": x, structure(self.conv)[0]: edge_index})


def trained_pg_mask(model, data, node):
    explainer = Explainer(model, PGExplainer(1), "phenomenon", REGRESSION, edge_mask_type="object")
    asked = {"target": model(data.x, data.edge_index).detach(), "index": node}
    explainer.algorithm.train(0, model, data.x, data.edge_index, **asked)
    return explainer(data.x, data.edge_index, **asked).edge_mask


@over_entities
@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
def test_pg_explainer_weighs_every_edge_that_changes_the_output(conv):
    data = graph(conv, PAIRS)
    mask, out = trained_pg_mask(Wrapped(conv, data), data, node=0), run(conv, data)[0]
    for edge in range(len(PAIRS)):
        without = run(conv, graph(conv, PAIRS[:edge] + PAIRS[edge + 1 :]))[0]
        matters = not torch.allclose(without, out, atol=1e-6)
        assert matters or edge > 1
        assert (mask[edge] > 0) == (matters or not conv.is_local)


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
def test_pg_explainer_is_unchanged_for_pygs_own_layers():
    model = GCNConv(CHANNELS, 2)
    mask = trained_pg_mask(model, graph(model, PAIRS), node=0)
    assert (mask > 0).tolist() == [False, True, False, False]


def test_pyg_still_has_the_private_method_that_is_overridden():
    advice = "PyG has changed its hard masks, so refactor_kg/nn/explainers.py must follow."
    own = getattr(ExplainerAlgorithm, "_get_hard_masks", None)
    assert getattr(own, "__module__", None) == ExplainerAlgorithm.__module__, advice
    assert [*inspect.signature(own).parameters] == [*inspect.signature(reach).parameters], advice
    for algorithm in ALGORITHMS:
        assert "self._get_hard_masks(" in inspect.getsource(algorithm), advice


@over_entities
def test_graph_mask_explainer_gates_facts_and_leaves_the_layer_as_it_was(conv):
    data = graph(conv)
    before, index = run(conv, data), data[structure(conv)[0]]
    algorithm = GraphMaskExplainer(1, epochs=2, log=False)
    explainer = Explainer(Wrapped(conv, data), algorithm, "model", REGRESSION, "object", "object")
    found = explainer(data.x, index, index=0)
    assert found.edge_mask.shape == index.shape[1:]
    assert found.node_mask[:3].min() > 0  # Node 0 sends an edge to node 2.
    assert_close(run(conv, data), before)
    conv.message_scale = (fact_of_column(conv, data) != 2).float()
    gated, conv.message_scale = run(conv, data), None
    assert_close(gated, run(conv, graph(conv, FACTS[:2] + FACTS[3:])), **CLOSE)
    test_a_mask_of_zero_deletes_a_fact(conv)


def test_it_compiles_as_one_graph_that_checks_its_indices(conv):
    torch.compiler.reset()
    compiled, data = torch.compile(conv, fullgraph=True, backend=COMPILER), graph(conv)
    assert_close(with_gradients(conv, data, compiled), with_gradients(conv, data), **CLOSE)
    data[structure(conv)[0]][0, 0] = 10**6
    with pytest.raises(IndexError, match="out of range"):
        with_gradients(conv, data, compiled)


def test_float64_agrees_and_has_the_right_gradient(conv):
    data = graph(conv)
    expected = run(conv, data)
    conv, data = conv.double(), data.apply(torch.Tensor.double, *FLOATS)
    assert_close(run(conv, data), expected.double(), **CLOSE)
    x = data.x.requires_grad_()
    assert torch.autograd.gradcheck(lambda x: run(conv, data, x=x), x, fast_mode=True)


@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16], ids=["first", "after_a_linear"])
def test_autocast(conv, given):
    data = graph(conv).apply(lambda tensor: tensor.bfloat16().float(), *FLOATS)
    expected = with_gradients(conv, data)

    def call(**tensors):
        with torch.autocast("cpu"):
            return conv(**tensors)

    found = with_gradients(conv, data.apply(lambda tensor: tensor.to(given), *FLOATS), call)
    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).norm() <= 0.05 * exact.norm()


def test_a_copy_is_equal_and_independent(conv):
    data = graph(conv)
    expected, twin = run(conv, data), copy.deepcopy(conv)
    assert_close(run(twin, data), expected)
    twin.reset_parameters()
    assert not any(map(torch.equal, twin.parameters(), conv.parameters()))
    assert_close(run(conv, data), expected)


@pytest.mark.parametrize("rows", [0, 5])
def test_a_graph_without_edges(conv, rows):
    out, *gradients = with_gradients(conv, graph(conv, [], rows))
    assert out.shape == (rows, run(conv, graph(conv)).size(1))
    assert all(tensor.isfinite().all() for tensor in (out, *gradients))


def test_an_isolated_node_gets_no_message(conv):
    out, *gradients = with_gradients(conv, graph(conv))
    assert all(tensor.isfinite().all() for tensor in (out, *gradients))
    if not isinstance(conv, nn.ReFactorConv):  # Its softmax reaches every node.
        assert_close(out[-1], run(conv, graph(conv, []))[-1])


def test_tensors_need_not_be_contiguous(conv):
    data = graph(conv)
    expected = with_gradients(conv, data)
    data.apply(lambda tensor: torch.stack([tensor, tensor], -1)[..., 0])
    assert not data.x.is_contiguous()
    assert_close(with_gradients(conv, data), expected, **CLOSE)


@pytest.mark.parametrize("form", [torch.clone, EdgeIndex], ids=["tensor", "EdgeIndex"])
def test_an_index_changed_in_place_is_read_again(conv, form):
    other = graph(conv, [((kind + 1) % TYPES, fact[::-1]) for kind, fact in FACTS])
    data, (index, kind) = graph(conv), structure(conv)
    expected, values = run(conv, other), data[index].clone().numpy()
    data[index] = (
        torch.from_numpy(values) if form is torch.clone else form(torch.from_numpy(values))
    )
    assert not torch.allclose(run(conv, data), expected)
    values[:] = other[index].numpy()  # Behind the back of torch's version counter.
    data[kind].copy_(other[kind])
    assert_close(run(conv, data), expected)


def test_its_inputs_are_left_alone(conv):
    data = graph(conv)
    with_gradients(conv, data)
    assert_close(arguments(conv, data), arguments(conv, graph(conv)), atol=0, rtol=0)


@pytest.mark.parametrize("row", [0, 1, None], ids=["first_row", "second_row", "type"])
def test_an_index_out_of_range_raises(conv, row):
    index, kind = structure(conv)
    sizes = graph(conv).num_nodes, len(FACTS) if index == "hyperedge_index" else ROWS
    num_types = ROWS if kind == "relation_index" else TYPES
    for bad in (-1, num_types if row is None else sizes[row], 2**32, 2**62):
        data = graph(conv)
        (data[kind] if row is None else data[index][row])[-1] = bad
        with pytest.raises(IndexError, match=f"{bad} is out of range"):
            run(conv, data)


def test_tensors_that_do_not_fit_are_refused(conv):
    data, (index, kind) = graph(conv), structure(conv)
    changes = [{index: data[index][0]}, {index: data[index].float()}, {kind: data[kind][1:]}]
    changes += [{"x": data.x[None]}, {kind: data[kind][:, None]}]
    for name in {"edge_weight", "hyperedge_weight", "batch"}.intersection(takes(conv)):
        changes += [{name: torch.zeros(size, dtype=torch.long)} for size in (1, 99)]
    for change in changes:
        with pytest.raises((ValueError, TypeError, IndexError), match=r"must|expected|range"):
            run(conv, data, **change)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_and_survives_a_bad_index(conv):
    data = Batch.from_data_list([graph(conv), graph(conv, rows=5)])
    expected = with_gradients(conv, data)
    conv, data = conv.cuda(), data.cuda()
    index = structure(conv)[0]
    with pytest.raises(IndexError):
        run(conv, data, **{index: data[index] + 99})
    assert_close(with_gradients(conv, data), expected, check_device=False, **CLOSE)
